package service

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/rollcall/rollcall/bot"
	"github.com/rollcall/rollcall/internal/agent"
	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/catalog"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/freeze"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
	"github.com/rollcall/rollcall/watchers/tracker"
)

// Options is what a process is made from.
type Options struct {
	Config  *config.Config
	Drivers []watchers.Driver
	Log     *slog.Logger

	// runsPlans is settled when a hub starts.
	runsPlans bool
}

// SetupError is a fault in the configuration, or in a file or variable that it relies on.
type SetupError struct{ Err error }

func (e SetupError) Error() string { return e.Err.Error() }
func (e SetupError) Unwrap() error { return e.Err }

// openPlatforms opens each cluster, in the configuration's order.
func (o Options) openPlatforms(namespace string) ([]watchers.Platform, error) {
	platforms := make([]watchers.Platform, len(o.Config.Clusters))
	for i, c := range o.Config.Clusters {
		var err error
		platforms[i], err = c.Settings.Open(watchers.Options{Cluster: c.Name, Namespace: namespace, Path: o.Config.Path, Log: o.Log.With("cluster", c.Name)})
		if err != nil {
			return nil, SetupError{fmt.Errorf("cluster %s: %w", c.Name, err)}
		}
	}
	return platforms, nil
}

func (o Options) startTrackers(s *stage, b *bus.Bus, freezes *freeze.Board, platforms []watchers.Platform) []*tracker.Tracker {
	cfg := o.Config
	trackers := make([]*tracker.Tracker, len(platforms))
	for i, c := range cfg.Clusters {
		trackers[i] = tracker.New(tracker.Options{
			Cluster: c.Name, Platform: platforms[i], ReadOnly: c.ReadOnly, Bus: b, Freezes: freezes, Log: o.Log,
			Timing: tracker.Timing{StallAfter: time.Duration(cfg.Watch.StallAfter), RemindAfter: time.Duration(cfg.Watch.RemindAfter)},
			Relist: cfg.Watch.Relist, ForgetAfter: time.Duration(cfg.NATS.Retention.MaxAge),
		})
		s.run(trackers[i].Run)
	}
	return trackers
}

// startBot starts a bot with all that it reads from. It does not yet take commands over NATS.
func (o Options) startBot(s *stage, b *bus.Bus, freezes *freeze.Board, faults func() []string) *bot.Bot {
	// On the embedded server nothing else can be watching a cluster that has left the configuration.
	wanted := func(cluster string) bool {
		if cluster == rollout.PlansCluster {
			return o.runsPlans
		}
		return !b.Embedded() || slices.ContainsFunc(o.Config.Clusters, func(c config.Cluster) bool { return c.Name == cluster })
	}
	index, roster := catalog.New(b, wanted, o.Config.Kinds(o.Drivers)), agent.NewRoster(b, wanted)
	s.run(index.Run)
	s.run(roster.Run)
	return bot.New(bot.Options{Bus: b, Catalog: index, Roster: roster, Freezes: freezes, Faults: faults, Log: o.Log}, o.Config)
}

// await waits for ready, and returns why ctx ended if that comes first.
func await(ctx context.Context, ready <-chan struct{}) error {
	select {
	case <-ready:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
