// Package tracker turns one cluster's verdicts into state changes, publishes
// each exactly once, and answers the hub's requests about that cluster.
package tracker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/rollcall/rollcall/internal/agent"
	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/freeze"
	"github.com/rollcall/rollcall/internal/loop"
	"github.com/rollcall/rollcall/watchers"
)

// Options is what a Tracker needs.
type Options struct {
	Cluster  string
	Platform watchers.Platform
	// ReadOnly refuses every action, whatever the hub asks.
	ReadOnly bool
	Timing   Timing
	// Relist is a cron schedule.
	Relist string
	// ForgetAfter is how long a deleted workload's record is kept.
	ForgetAfter time.Duration
	Bus         *bus.Bus
	Freezes     *freeze.Board
	Log         *slog.Logger
}

// Tracker follows one cluster. Of several with the same name, one leads and the others stand by.
type Tracker struct {
	Options
	term atomic.Pointer[term]
	// stoodIn is true while another process is heard to lead the same cluster, and to have caught up.
	stoodIn atomic.Bool
}

// New returns a tracker that does nothing until Run.
func New(o Options) *Tracker {
	o.Log = o.Log.With("cluster", o.Cluster)
	return &Tracker{Options: o}
}

// Run follows the cluster until ctx ends. It fails only if another process
// holds the cluster's name for a different cluster, or on a bad schedule.
func (t *Tracker) Run(ctx context.Context) error {
	schedule, err := cron.ParseStandard(t.Relist)
	if err != nil {
		return fmt.Errorf("watch.relist: %w", err)
	}
	ctx, stop := context.WithCancelCause(ctx)
	var checks sync.WaitGroup
	defer checks.Wait()
	defer stop(nil)
	if !t.Bus.Embedded() {
		checks.Go(func() { t.standBy(ctx, stop) })
	}
	err = t.Bus.Lead(ctx, bus.Key("cluster", t.Cluster), func(ctx context.Context) error {
		loop.Every(ctx, time.Second, func() {
			if err := t.lead(ctx, schedule); err != nil && ctx.Err() == nil {
				t.Log.Warn("cannot start to follow the cluster yet", "error", err)
			}
		})
		return nil
	})
	if cause := context.Cause(ctx); errors.Is(cause, ErrNameTaken) {
		return cause
	}
	return err
}

// ErrNameTaken means that two processes give one name to different clusters.
var ErrNameTaken = errors.New("another rollcall process already watches a different cluster under that name; give each cluster a name of its own")

// standBy asks after the leader whenever another process is that, until ctx
// ends. It calls refuse if the two do not see the same cluster.
func (t *Tracker) standBy(ctx context.Context, refuse context.CancelCauseFunc) {
	var matched bool
	var mismatches int
	loop.Every(ctx, time.Second, func() {
		if t.term.Load() != nil {
			t.stoodIn.Store(false)
			return
		}
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		leader, err := agent.Of(t.Cluster).Health.Call(ctx, t.Bus, struct{}{})
		if matched = matched && err == nil; !matched && leader.CaughtUp {
			// An identity can change between the two questions, so one mismatch is not enough.
			if matched, err = t.seesLeadersCluster(ctx); matched {
				mismatches = 0
			} else if err == nil {
				mismatches++
			}
		}
		t.stoodIn.Store(matched && leader.CaughtUp)
		if mismatches > 1 {
			refuse(fmt.Errorf("cluster %s: %w", t.Cluster, ErrNameTaken))
		}
	})
}

func (t *Tracker) serveIdentity(ctx context.Context) error {
	return agent.Of(t.Cluster).Identity.Serve(ctx, t.Bus, func(ctx context.Context, _ struct{}) (string, error) { return t.Platform.Identity(ctx) })
}

// seesLeadersCluster is true unless both identities are known, and differ.
func (t *Tracker) seesLeadersCluster(ctx context.Context) (bool, error) {
	own, err := t.Platform.Identity(ctx)
	if err != nil {
		return false, err
	}
	leaders, err := agent.Of(t.Cluster).Identity.Call(ctx, t.Bus, struct{}{})
	return err == nil && (own == "" || leaders == "" || own == leaders), err
}

// Health says how well the cluster is seen, by this process or by the one that leads.
func (t *Tracker) Health() agent.Health {
	if term := t.term.Load(); term != nil {
		return term.census.health()
	}
	return agent.Health{CaughtUp: t.stoodIn.Load()}
}
