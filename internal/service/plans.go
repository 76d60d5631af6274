package service

import (
	"context"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/plan"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
	"github.com/rollcall/rollcall/watchers/tracker"
)

// hasPlans counts a run that is under way too, so that taking its plan out of the configuration does not strand it.
func (o Options) hasPlans(ctx context.Context, b *bus.Bus) (has bool, err error) {
	if len(o.Config.Plans) > 0 {
		return true, nil
	}
	err = plan.Runs(b).Each(ctx, func(_ string, r plan.Run, _ uint64) error {
		has = has || r.Live()
		return nil
	})
	return has, err
}

// startPlans runs plans, if there are any, and follows their runs as a cluster of their own.
func (h *hub) startPlans(s *stage) []*tracker.Tracker {
	if !h.runsPlans {
		return nil
	}
	s.run(func(ctx context.Context) error { return h.bus.Lead(ctx, "plans", h.bot.RunPlans) })
	o, cfg := h.Options, *h.Config
	o.Config, cfg.Clusters = &cfg, []config.Cluster{{Name: rollout.PlansCluster}}
	return o.startTrackers(s, h.bus, h.freezes, []watchers.Platform{plan.Board{Bus: h.bus}})
}
