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
	identity atomic.Pointer[string]
	term     atomic.Pointer[term]
	// stoodIn is true once another process has been heard to lead.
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
		checks.Go(func() {
			loop.Every(ctx, time.Second, func() {
				if err := t.checkLeader(ctx); err != nil {
					stop(err)
				}
			})
		})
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

// checkLeader learns the cluster's identity and, on standby, compares it with the leader's.
func (t *Tracker) checkLeader(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if t.identity.Load() == nil {
		if identity, err := t.Platform.Identity(ctx); err == nil {
			t.identity.Store(&identity)
		}
	}
	if t.term.Load() != nil {
		return nil
	}
	leader, err := agent.Of(t.Cluster).Health.Call(ctx, t.Bus, struct{}{})
	t.stoodIn.Store(err == nil && leader.CaughtUp)
	if own := t.identity.Load(); own != nil && *own != "" && leader.Identity != "" && *own != leader.Identity {
		return fmt.Errorf("cluster %s: %w", t.Cluster, ErrNameTaken)
	}
	return nil
}

// Health says how well the cluster is seen, by this process or by the one that leads.
func (t *Tracker) Health() agent.Health {
	term := t.term.Load()
	if term == nil {
		return agent.Health{CaughtUp: t.stoodIn.Load()}
	}
	health := term.census.health()
	if identity := t.identity.Load(); identity != nil {
		health.Identity = *identity
	}
	return health
}
