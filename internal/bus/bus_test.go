package bus_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/natstest"
	_ "github.com/rollcall/rollcall/test/seeded"
)

const (
	patience = time.Minute
	tick     = 10 * time.Millisecond
)

var quiet = slog.New(slog.DiscardHandler)

func embeddedConfig(t *testing.T) *config.Config {
	return &config.Config{DataDir: t.TempDir() + "/data", NATS: config.NATS{Listen: "127.0.0.1:0"}}
}

func hubConfig(c *natstest.Cluster) *config.Config {
	return &config.Config{NATS: c.Config(natstest.Hub)}
}

func agentConfig(c *natstest.Cluster, cluster string) *config.Config {
	return &config.Config{Agent: true, Clusters: []config.Cluster{{Name: cluster}}, NATS: c.Config(natstest.Agent(cluster))}
}

func open(t *testing.T, cfg *config.Config) *bus.Bus {
	t.Helper()
	b, err := bus.Open(t.Context(), cfg, quiet)
	require.NoError(t, err)
	t.Cleanup(b.Close)
	return b
}

func dial(t *testing.T, cfg *config.Config) *bus.Bus {
	t.Helper()
	b, err := bus.Dial(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(b.Close)
	return b
}

// background runs fn until the returned function is called, or the test ends.
func background(t *testing.T, fn func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- fn(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		require.NoError(t, receive(t, done))
	})
	t.Cleanup(stop)
	return stop
}

func receive[T any](t *testing.T, from <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-from:
	case <-time.After(patience):
		require.FailNow(t, "nothing came")
	}
	return v
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	err := try()
	for deadline := time.Now().Add(patience); err != nil && time.Now().Before(deadline); err = try() {
		time.Sleep(tick)
	}
	require.NoError(t, err)
}

func put[T any](t *testing.T, k bus.Bucket[T], key string, v T, revision uint64) uint64 {
	t.Helper()
	revision, err := k.Put(t.Context(), key, v, revision)
	require.NoError(t, err)
	return revision
}

func event(name string, transition int) rollout.Event {
	w := rollout.Workload{Cluster: "prod", Platform: "kubernetes", Namespace: "shop", Kind: "deployment", Name: name}
	at := time.Date(2027, 1, 4, 10, 0, transition, 0, time.UTC)
	return rollout.NewEvent(rollout.Rollout{
		ID: rollout.NewID(w), Workload: w, Transition: transition, State: rollout.States()[transition%4], StartedAt: at, ChangedAt: at,
	})
}

func appendEvent(t *testing.T, b *bus.Bus, e rollout.Event, after uint64) uint64 {
	t.Helper()
	sequence, err := b.AppendEvent(t.Context(), e, after)
	require.NoError(t, err)
	return sequence
}

// journal is a log that a test can read.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

func (j *journal) logger() *slog.Logger { return slog.New(slog.NewTextHandler(j, nil)) }
