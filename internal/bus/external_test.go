package bus_test

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/natstest"
)

// proxy can leave its connections open but silent.
type proxy struct {
	url    string
	silent atomic.Bool
}

func newProxy(t *testing.T, target string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, listener.Close()) })
	p := &proxy{url: "nats://" + listener.Addr().String()}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			if far, err := net.Dial("tcp", target); err == nil {
				go p.pipe(near, far)
				go p.pipe(far, near)
			}
		}
	}()
	return p
}

func (p *proxy) pipe(to, from net.Conn) {
	_, _ = io.Copy(lossy{to, &p.silent}, from)
	_ = to.Close()
}

type lossy struct {
	to     io.Writer
	silent *atomic.Bool
}

func (l lossy) Write(p []byte) (int, error) {
	if l.silent.Load() {
		return len(p), nil
	}
	return l.to.Write(p)
}

func behind(t *testing.T, c *natstest.Cluster) (*bus.Bus, *proxy) {
	p := newProxy(t, c.Addr(0))
	return open(t, &config.Config{NATS: config.NATS{URL: p.url}}), p
}

func TestBadStartsSayWhy(t *testing.T) {
	t.Parallel()
	c := natstest.Start(t, natstest.Options{TLS: true, Accounts: true})
	stopped := natstest.Start(t, natstest.Options{})
	stopped.Stop(0)
	for want, spoil := range map[string]func(*config.NATS){
		"refused the credential; check nats.user": func(n *config.NATS) { n.Password = "hunter2" },
		"set nats.tls.ca_file":                    func(n *config.NATS) { n.TLS = natstest.Certificate(t) },
		"cannot read a file for NATS":             func(n *config.NATS) { n.TLS.CAFile += ".missing" },
		"set nats.replicas":                       func(n *config.NATS) { n.Replicas = 3 },
		"lower nats.retention.max_bytes":          func(n *config.NATS) { n.Retention.MaxBytes = 1 << 40 },
		"cannot reach NATS at " + stopped.URL():   func(n *config.NATS) { n.URL = "nats://hub:hunter2@" + stopped.Addr(0) },
	} {
		cfg := hubConfig(c)
		spoil(&cfg.NATS)
		_, err := bus.Open(t.Context(), cfg, quiet)
		if assert.ErrorContains(t, err, want) {
			assert.NotRegexp(t, "hunter2|\n", err.Error())
		}
	}
}

func TestSilenceIsNoticedAndMadeUpFor(t *testing.T) {
	t.Parallel()
	c := natstest.Start(t, natstest.Options{})
	cut, p := behind(t, c)
	direct := open(t, &config.Config{NATS: c.Config("")})
	k := bus.NewBucket[int](direct, "a")
	put(t, k, "kept", 1, 0)
	changed, gone := put(t, k, "changed", 1, 0), put(t, k, "gone", 1, 0)
	seen := watching(t, bus.NewBucket[int](cut, "a"))
	for range 4 {
		receive(t, seen)
	}
	batches, verdicts, _ := following(t, follower(t, cut, "slack"))
	passing, passingVerdicts, _ := following(t, follower(t, cut, ""))

	p.silent.Store(true)
	put(t, k, "changed", 2, changed)
	require.NoError(t, k.Delete(t.Context(), "gone", gone))
	tell(t, direct, 1, 2)
	require.Eventually(t, func() bool { return cut.Healthy() != nil }, patience, tick)
	assert.ErrorContains(t, bus.News[int](cut).Append(t.Context(), "prod", 9), "disconnected from NATS at "+p.url)
	awaitExpiry(t, direct, "a.gone")

	p.silent.Store(false)
	assert.Equal(t, "changed=2", receive(t, seen))
	assert.Equal(t, "gone=nil", receive(t, seen), "though its marker has expired")
	expect(t, batches, verdicts, 1, 2)
	expect(t, passing, passingVerdicts, 1, 2)
}

func TestLeaseFailsOver(t *testing.T) {
	t.Parallel()
	c := natstest.Start(t, natstest.Options{})
	cut, p := behind(t, c)
	direct := open(t, &config.Config{NATS: c.Config("")})
	var alone sync.Mutex
	leaders := make(chan string, 100)
	compete := func(name string, b *bus.Bus) (stop func()) {
		return background(t, func(ctx context.Context) error {
			return b.Lead(ctx, "hub", func(ctx context.Context) error {
				if assert.True(t, alone.TryLock(), "%s leads beside another", name) {
					defer alone.Unlock()
				}
				leaders <- name
				<-ctx.Done()
				return ctx.Err()
			})
		})
	}
	stopCut := compete("cut", cut)
	require.Equal(t, "cut", receive(t, leaders))
	stopDirect := compete("direct", direct)
	p.silent.Store(true)
	require.Equal(t, "direct", receive(t, leaders))
	stopDirect()
	p.silent.Store(false)
	require.Equal(t, "cut", receive(t, leaders), "it competes again")

	stopCut()
	stream, err := direct.JetStream().Stream(t.Context(), "KV_rollcall_leases")
	require.NoError(t, err)
	last, err := stream.GetMsg(t.Context(), stream.CachedInfo().State.LastSeq)
	if err == nil { // else even the marker has expired
		assert.Equal(t, "DEL", last.Header.Get("KV-Operation"), "a clean stop gives the lease up")
	}
}

func TestClusterLosesANode(t *testing.T) {
	t.Parallel()
	c := natstest.Start(t, natstest.Options{Nodes: 3, Accounts: true, Agents: []string{"prod"}})
	hub, agent := open(t, hubConfig(c)), open(t, agentConfig(c, "prod"))
	stream, err := hub.JetStream().Stream(t.Context(), rollout.Stream)
	require.NoError(t, err)
	assert.Equal(t, 3, stream.CachedInfo().Config.Replicas)
	k := bus.NewBucket[int](agent, "workloads.prod")
	seen := watching(t, k)
	require.Equal(t, "caught up", receive(t, seen))
	batches, verdicts, _ := following(t, follower(t, hub, "slack"))

	node := c.Leader("KV_rollcall")
	require.NotEqual(t, -1, node)
	c.Stop(node)
	eventually(t, func() error {
		_, revision, _ := k.Get(t.Context(), "a")
		_, err := k.Put(t.Context(), "a", 1, revision)
		return err
	})
	assert.Equal(t, "a=1", receive(t, seen))
	eventually(t, func() error { return bus.News[int](agent).Append(t.Context(), "prod", 1) })
	assert.Equal(t, 1, receive(t, batches)[0])
	verdicts <- nil

	appendFirst := func() error {
		if _, _, err := hub.LastEvent(t.Context(), event("web", 1).Data.Workload); err == nil {
			return nil
		}
		_, err := agent.AppendEvent(t.Context(), event("web", 1), 0)
		return err
	}
	eventually(t, appendFirst)
	c.Restart(node)
	subscriber := connect(t, "nats://"+c.Addr(node), natstest.Subscriber, natstest.Password)
	eventually(t, func() error {
		consumer, err := subscriber.js.OrderedConsumer(t.Context(), rollout.Stream, jetstream.OrderedConsumerConfig{})
		if err == nil {
			_, err = consumer.Next()
		}
		return err
	})
}
