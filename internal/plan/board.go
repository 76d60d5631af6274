package plan

import (
	"context"
	"errors"
	"time"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/loop"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// Board is the stored runs as a watchers.Platform. A tracker that follows it gives
// each run what a rollout has: events, a thread, reminders, history and metrics.
type Board struct{ Bus *bus.Bus }

// Watch implements watchers.Platform.
func (b Board) Watch(ctx context.Context, sink watchers.Sink) {
	loop.Every(ctx, time.Second, func() {
		// No run is ever history or gone, so the list is empty and each is a change.
		sink.Listed(watchers.Scope{Kind: rollout.PlanKind}, nil)
		err := Runs(b.Bus).Watch(ctx, func(name string, _ *Run) { sink.Changed(rollout.Plan(name)) }, func() { sink.Sight(nil) })
		if err != nil && ctx.Err() == nil {
			sink.Sight(err)
		}
	})
}

// Relist implements watchers.Platform. The store's watch misses nothing.
func (Board) Relist() {}

// Identity implements watchers.Platform.
func (Board) Identity(context.Context) (string, error) { return "", nil }

// Head implements watchers.Platform.
func (b Board) Head(ctx context.Context, w rollout.Workload) (watchers.Version, error) {
	o, err := b.Observe(ctx, w, watchers.Known{})
	if o.Gone {
		err = watchers.ErrNotFound
	}
	return o.Version, err
}

// Observe implements watchers.Platform.
func (b Board) Observe(ctx context.Context, w rollout.Workload, _ watchers.Known) (o watchers.Observation, err error) {
	r, _, err := Runs(b.Bus).Get(ctx, w.Name)
	if errors.Is(err, bus.ErrNotFound) {
		return watchers.Observation{Gone: true}, nil
	}
	if err != nil {
		return o, err
	}
	o.Version, o.Preferences.AutoRollback = watchers.Version{Life: life, Generation: uint64(r.Number)}, "off"
	if r.Previous != nil {
		o.Verdicts = append(o.Verdicts, *r.Previous)
	}
	o.Verdicts = append(o.Verdicts, r.Verdict())
	return o, nil
}
