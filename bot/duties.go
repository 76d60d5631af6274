package bot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/internal/agent"
	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/catalog"
	"github.com/rollcall/rollcall/internal/loop"
)

const (
	// keepSpent is how long a preview outlives its use, so that a late click is told what became of it.
	keepSpent = time.Hour
	// settleFor is how long a platform is asked about an interrupted change. It may be gone for good.
	settleFor = 24 * time.Hour
)

// Duties does what nobody asks for, until ctx ends: it settles interrupted
// changes, clears away old previews, and rolls back automatically. One process
// runs it at a time.
func (b *Bot) Duties(ctx context.Context) error {
	var mu sync.Mutex
	// due is when each preview next needs attention.
	due := map[string]time.Time{}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return b.previews.Watch(ctx, func(id string, p *preview) {
			mu.Lock()
			defer mu.Unlock()
			if delete(due, id); p != nil {
				due[id] = p.due()
			}
		}, func() {})
	})
	group.Go(func() error {
		loop.Every(ctx, time.Second, func() {
			mu.Lock()
			all := maps.Clone(due)
			mu.Unlock()
			var tending sync.WaitGroup
			for id, at := range all {
				if time.Now().After(at) {
					tending.Go(func() { b.tend(ctx, id) })
				}
			}
			tending.Wait()
		})
		return nil
	})
	group.Go(func() error {
		b.rollBackAutomatically(ctx)
		return nil
	})
	return group.Wait()
}

func (p preview) due() time.Time {
	switch {
	case p.Stage == started:
		return p.Expires
	case p.Entry.By.Automatic:
		// Its presence is what stops a second try.
		return p.Expires.Add(automaticWindow + keepSpent)
	}
	return p.Expires.Add(keepSpent)
}

func (b *Bot) tend(ctx context.Context, id string) {
	p, revision, err := b.previews.Get(ctx, id)
	switch {
	case err != nil || time.Now().Before(p.due()):
	case p.Stage == started:
		err = b.settle(ctx, p, revision)
	default:
		err = b.previews.Delete(ctx, id, revision)
	}
	if err != nil && !errors.Is(err, bus.ErrNotFound) {
		b.Log.Debug("a preview is left for later", "preview", id, "error", err)
	}
}

func (b *Bot) settle(ctx context.Context, p preview, revision uint64) error {
	result, err := p.change().settle(ctx, b, p.Entry)
	switch {
	case err != nil && time.Since(p.Expires) < settleFor:
		return err
	case err != nil:
		result = agent.Result{Outcome: agent.Unsure, Detail: "for a day, the platform could not be asked: " + err.Error()}
	case result.Detail == "":
		result.Detail = "settled from the platform's state after an interruption"
	}
	if err := b.conclude(ctx, p, revision, result); err != nil || p.Action == nil || result.Outcome != agent.NotApplied || p.Entry.By.Automatic {
		return err
	}
	// Whoever confirmed has had no answer, and may be waiting for the effect.
	return b.remark(ctx, &catalog.Entry{Workload: p.Action.Action.Workload, ID: p.Action.Rollout},
		fmt.Sprintf("⚠️ The %s that %s confirmed was interrupted, and did not take effect. If it is still wanted, ask again.", p.Action.Action.Verb, p.Entry.By.Name))
}
