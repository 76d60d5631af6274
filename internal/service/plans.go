package service

import (
	"context"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/plan"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
	"github.com/rollcall/rollcall/watchers/tracker"
)

// startPlans runs plans, if there are any, and follows their runs as a cluster of their own.
func (h *hub) startPlans(s *stage) []*tracker.Tracker {
	if len(h.Config.Plans) == 0 {
		return nil
	}
	s.run(func(ctx context.Context) error { return h.bus.Lead(ctx, "plans", h.bot.RunPlans) })
	o, cfg := h.Options, *h.Config
	o.Config, cfg.Clusters = &cfg, []config.Cluster{{Name: rollout.PlansCluster}}
	return o.startTrackers(s, h.bus, h.freezes, []watchers.Platform{plan.Board{Bus: h.bus}})
}
