package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/watchers/tracker"
)

func listen(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, SetupError{fmt.Errorf("cannot listen for HTTP on %s: %w; stop what is using that port, or set http.listen to another", address, cmp.Or(errors.Unwrap(err), err))}
	}
	return listener, nil
}

// serveHTTP serves until ctx ends, and then lets the requests under way finish.
func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler) error {
	const patience = 10 * time.Second
	server := &http.Server{Handler: handler, ReadTimeout: patience, WriteTimeout: 3 * patience, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	return server.Shutdown(ctx)
}

// readiness answers the probes. hub is nil in an agent.
type readiness struct {
	bus      *bus.Bus
	hub      *hub
	trackers []*tracker.Tracker
}

func (r readiness) mount(mux *http.ServeMux) {
	mux.Handle("GET /metrics", promhttp.Handler())
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if reasons := r.unready(); reasons != nil {
			http.Error(w, strings.Join(reasons, "\n"), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
}

func (r readiness) unready() (reasons []string) {
	if err := r.bus.Healthy(); err != nil {
		return []string{err.Error()}
	}
	for _, t := range r.trackers {
		// The roster's word counts too, so that no answer is marked stale once this is ready.
		if h := t.Health(); !h.CaughtUp || r.hub != nil && !r.hub.bot.Roster.All()[t.Cluster].CaughtUp {
			reasons = append(reasons, fmt.Sprintf("cluster %s: %s", t.Cluster, cmp.Or(h.Fault, "catching up")))
		}
	}
	if r.hub != nil {
		select {
		case <-r.hub.bot.Catalog.Ready():
		default:
			reasons = append(reasons, "reading the stored workloads")
		}
	}
	return reasons
}
