// Package loop repeats a chore.
package loop

import (
	"context"
	"time"
)

// Every calls do at once and then at each multiple of interval, until ctx ends.
// Chores therefore run together, and an idle process wakes less often.
func Every(ctx context.Context, interval time.Duration, do func()) {
	for do(); ; do() {
		if Sleep(ctx, time.Until(time.Now().Truncate(interval).Add(interval))); ctx.Err() != nil {
			return
		}
	}
}

// Sleep returns after d, or sooner if ctx ends.
func Sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
