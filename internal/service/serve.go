// Package service puts rollcall's parts together into a running process.
package service

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/freeze"
)

// Terminal is where the story goes when there is no Slack.
type Terminal struct {
	Out    io.Writer
	Colour bool
}

// Serve runs until ctx ends, and then drains: commands, then watchers, then delivery.
func Serve(ctx context.Context, o Options, terminal Terminal) (err error) {
	cfg := o.Config
	if err := cfg.ReadSecrets(); err != nil {
		return SetupError{err}
	}
	if err := cfg.HasWork(); err != nil {
		return SetupError{err}
	}
	platforms, err := o.openPlatforms("")
	if err != nil {
		return err
	}

	asked := ctx
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer func() {
		if asked.Err() != nil {
			err = nil
		}
	}()
	b, err := bus.Open(ctx, cfg, o.Log)
	if err != nil {
		return err
	}
	defer b.Close()
	listener, err := listen(cfg.HTTP.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()

	base := newStage(ctx, fail)
	defer base.stop()
	base.run(keepSmall)
	freezes := freeze.NewBoard(b)
	base.run(freezes.Run)
	var h *hub
	if !cfg.Agent {
		// The hub's consumers exist before any tracker publishes.
		if h, err = o.startHub(ctx, base, b, freezes, terminal); err != nil {
			return err
		}
	}
	if err := await(ctx, freezes.Ready()); err != nil {
		return err
	}

	watching := newStage(ctx, fail)
	defer watching.stop()
	probes := readiness{bus: b, hub: h, trackers: o.startTrackers(watching, b, freezes, platforms)}
	if h != nil {
		probes.trackers = append(probes.trackers, h.startPlans(watching)...)
	}

	inbound := newStage(ctx, fail)
	defer inbound.stop()
	mux := http.NewServeMux()
	probes.mount(mux)
	if h != nil {
		if err := h.takeCommands(inbound, mux); err != nil {
			return fmt.Errorf("cannot take commands over NATS: %w", err)
		}
	}
	inbound.run(func(ctx context.Context) error { return serveHTTP(ctx, listener, mux) })
	o.Log.Info("rollcall is running", "clusters", len(platforms), "nats", b.Addr(), "http", listener.Addr().String(), "config", cmp.Or(cfg.File, "none"))

	<-ctx.Done()
	if asked.Err() != nil {
		o.Log.Info("stopping")
	}
	return context.Cause(ctx)
}
