package main

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/rollout"
)

type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestFollowsAndResumes(t *testing.T) {
	cfg := &config.Config{DataDir: t.TempDir(), NATS: config.NATS{Listen: "127.0.0.1:0"}}
	b, err := bus.Open(t.Context(), cfg, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	defer b.Close()

	last := map[string]uint64{}
	for i, state := range []rollout.State{rollout.Progressing, rollout.Succeeded} {
		for _, cluster := range []string{"staging", "prod"} {
			w := rollout.Workload{Cluster: cluster, Namespace: "shop", Kind: "deployment", Name: "checkout"}
			event := rollout.NewEvent(rollout.Rollout{ID: rollout.NewID(w), Workload: w, Revision: "14", State: state, Transition: i + 1})
			last[cluster], err = b.AppendEvent(t.Context(), event, last[cluster])
			require.NoError(t, err)
		}

		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		out, done := make(lines, 4), make(chan error, 1)
		go func() { done <- follow(ctx, b.Addr(), "example", rollout.Filter{Cluster: "prod"}, out) }()
		select {
		case line := <-out:
			require.Equal(t, `"prod/shop/deployment/checkout" revision 14: `+string(state)+"\n", line)
		case err := <-done:
			require.FailNow(t, "it printed nothing", err)
		}
		stop()
		require.NoError(t, <-done)
	}
}
