package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/catalog"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/freeze"
	"github.com/rollcall/rollcall/internal/loop"
	"github.com/rollcall/rollcall/watchers/tracker"
)

// Direct is a private rollcall that lasts for one command, for when no serve
// runs. It uses the same watchers and the same bot, stores nothing on disk,
// listens nowhere and takes no action.
type Direct struct {
	// Bus reaches its bot, as a running serve's would.
	Bus     *bus.Bus
	stage   *stage
	catalog *catalog.Catalog
}

// StartDirect returns once each cluster that target could be in has been read or found out of view.
func StartDirect(ctx context.Context, o Options, target string) (*Direct, error) {
	clusters, namespace := narrow(o.Config.Clusters, o.Config.Kinds(o.Drivers), target)
	near, err := startDirect(ctx, o, clusters, namespace)
	if namespace == "" || err == nil && near.knows(ctx, target) {
		return near, err
	}
	// What looked like a namespace may be part of a name that holds slashes.
	wide, wideErr := startDirect(ctx, o, o.Config.Clusters, "")
	switch {
	case wideErr != nil:
		return near, err
	case !wide.knows(ctx, target):
		wide.Close()
		return near, err
	case err == nil:
		near.Close()
	}
	return wide, nil
}

func startDirect(ctx context.Context, o Options, clusters []config.Cluster, namespace string) (_ *Direct, err error) {
	cfg := *o.Config
	cfg.Clusters = slices.Clone(clusters)
	for i := range cfg.Clusters {
		cfg.Clusters[i].ReadOnly = true
	}
	if o.Config = &cfg; len(cfg.Clusters) == 0 {
		return nil, SetupError{errors.New("no rollcall serve is running, and there is no cluster to ask: set KUBECONFIG or NOMAD_ADDR, or pass --config")}
	}
	platforms, err := o.openPlatforms(namespace)
	if err != nil {
		return nil, err
	}
	b, err := bus.OpenMemory(ctx)
	if err != nil {
		return nil, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	d := &Direct{Bus: b, stage: newStage(ctx, fail)}
	defer func() {
		if err != nil {
			d.Close()
		}
	}()
	freezes := freeze.NewBoard(b)
	if err := firstSight(ctx, o.startTrackers(d.stage, b, freezes, platforms)); err != nil {
		return nil, err
	}
	answers := o.startBot(d.stage, b, freezes, func() []string { return nil })
	d.catalog = answers.Catalog
	if err := errors.Join(await(ctx, d.catalog.Ready()), answers.Serve(d.stage.ctx)); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *Direct) knows(ctx context.Context, target string) bool {
	matches, err := d.catalog.Resolve(ctx, target, func(*catalog.Entry) bool { return true })
	return err == nil && len(matches) > 0
}

// Close stops watching.
func (d *Direct) Close() {
	d.stage.stop()
	d.Bus.Close()
}

// narrow returns the clusters and the namespace that a target spells out, if it does.
func narrow(clusters []config.Cluster, kinds map[string]string, target string) (_ []config.Cluster, namespace string) {
	place := strings.Split(strings.ToLower(target), "/")
	place = place[:len(place)-1]
	if n := len(place); n > 0 && kinds[place[n-1]] != "" {
		place = place[:n-1]
	}
	named := func(parts []string) int {
		return slices.IndexFunc(clusters, func(c config.Cluster) bool { return strings.EqualFold(c.Name, strings.Join(parts, "/")) })
	}
	if len(place) == 0 || named(place) >= 0 {
		return clusters, ""
	}
	if i := named(place[:len(place)-1]); i >= 0 {
		clusters = clusters[i : i+1]
	}
	return clusters, place[len(place)-1]
}

// firstSight fails only if no cluster can be seen.
func firstSight(ctx context.Context, trackers []*tracker.Tracker) error {
	var faults []string
	for _, t := range trackers {
		health := t.Health()
		for ; !health.CaughtUp && health.Fault == ""; health = t.Health() {
			if loop.Sleep(ctx, 2*time.Millisecond); ctx.Err() != nil {
				return context.Cause(ctx)
			}
		}
		if health.Fault != "" {
			faults = append(faults, fmt.Sprintf("cannot see cluster %s: %s", t.Cluster, health.Fault))
		}
	}
	if len(faults) == len(trackers) {
		return errors.New(strings.Join(faults, "; "))
	}
	return nil
}
