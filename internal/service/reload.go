package service

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/rollcall/rollcall/internal/config"
)

// followConfig reloads the rules on SIGHUP, and when the file has changed and
// then stood still for a moment, so that a half-written file is not applied.
// It polls, since a ConfigMap or an editor replaces the file behind a watch.
func (h *hub) followConfig(ctx context.Context) error {
	hangUp := make(chan os.Signal, 1)
	signal.Notify(hangUp, syscall.SIGHUP)
	defer signal.Stop(hangUp)
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	applied := stampOf(h.Config.File)
	for seen := applied; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-hangUp:
		case <-tick.C:
			before := seen
			if seen = stampOf(h.Config.File); seen == applied || seen != before {
				continue
			}
		}
		applied = seen
		if err := h.reload(ctx); err != nil {
			fault := "the changed configuration is not in force, and the old rules still are: " + err.Error()
			h.badConfig.Store(&fault)
			h.Log.Error(fault)
		} else {
			h.badConfig.Store(nil)
			h.Log.Info("reloaded routes, access, freezes, auto_rollback, digests and plans; other keys take a restart")
		}
	}
}

// stamp changes when a file does. It is zero for one that cannot be read.
type stamp struct{ modified, size int64 }

func stampOf(path string) stamp {
	info, err := os.Stat(path)
	if err != nil {
		return stamp{}
	}
	return stamp{info.ModTime().UnixNano(), info.Size()}
}

func (h *hub) reload(ctx context.Context) error {
	cfg, err := config.Load(h.Config.File, h.Drivers)
	if err != nil {
		return err
	}
	if err := cfg.ReadSecrets(); err != nil {
		return err
	}
	for _, hook := range cfg.Webhooks {
		if !slices.ContainsFunc(h.Config.Webhooks, func(running config.Webhook) bool { return running.Name == hook.Name }) {
			return fmt.Errorf("webhook %s is new; restart rollcall to add it", hook.Name)
		}
	}
	if len(cfg.Plans) > 0 && !h.runsPlans {
		return errors.New("these are the first plans; restart rollcall to add them")
	}
	if err := h.shareWindows(ctx, cfg); err != nil {
		return err
	}
	h.router.Reload(cfg)
	h.bot.Reload(cfg)
	return nil
}
