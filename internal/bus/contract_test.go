package bus_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/natstest"
)

// TestContract runs every case on every kind of bus. The agent is the hub itself,
// except on the cluster, where it has only the documented permissions.
func TestContract(t *testing.T) {
	t.Parallel()
	for kind, start := range map[string]func(*testing.T) (hub, agent *bus.Bus){
		"memory": func(t *testing.T) (_, _ *bus.Bus) {
			b, err := bus.OpenMemory(t.Context())
			require.NoError(t, err)
			t.Cleanup(b.Close)
			return b, b
		},
		"embedded": func(t *testing.T) (_, _ *bus.Bus) {
			b := open(t, embeddedConfig(t))
			return b, b
		},
		"cluster": func(t *testing.T) (_, _ *bus.Bus) {
			c := natstest.Start(t, natstest.Options{Nodes: 3, TLS: true, Accounts: true, Agents: []string{"prod"}})
			return open(t, hubConfig(c)), open(t, agentConfig(c, "prod"))
		},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			hub, agent := start(t)
			for name, test := range map[string]func(t *testing.T, hub, agent *bus.Bus){
				"compare and set": compareAndSet, "one winner": oneWinner, "fresh reads": freshReads, "each": each,
				"watch": watch, "markers expire": markersExpire, "newer format": newerFormat,
				"backward": backward, "follow": follow, "events": events, "endpoint": endpoint, "lead": lead,
			} {
				t.Run(name, func(t *testing.T) { test(t, hub, agent) })
			}
		})
	}
}

func compareAndSet(t *testing.T, _, agent *bus.Bus) {
	ctx, k := t.Context(), bus.NewBucket[string](agent, "workloads.prod.cas")
	_, _, err := k.Get(ctx, "a")
	require.ErrorIs(t, err, bus.ErrNotFound)
	first := put(t, k, "a", "one", 0)
	second := put(t, k, "a", "two", first)
	for _, stale := range []uint64{0, first} {
		_, err = k.Put(ctx, "a", "three", stale)
		require.ErrorIs(t, err, bus.ErrConflict)
	}
	require.ErrorIs(t, k.Delete(ctx, "a", first), bus.ErrConflict)
	v, revision, err := k.Get(ctx, "a")
	require.NoError(t, err)
	assert.Equal(t, "two", v)
	assert.Equal(t, second, revision)

	require.NoError(t, k.Delete(ctx, "a", second))
	_, _, err = k.Get(ctx, "a")
	require.ErrorIs(t, err, bus.ErrNotFound)
	put(t, k, "a", "again", 0)

	for _, key := range []string{"", "*", "a.>", "a b", strings.Repeat("a", 3000)} {
		_, _, err = k.Get(ctx, key)
		assert.ErrorContains(t, err, "is not a key")
	}
	put(t, k, bus.Key("a.b *", "", "é>"), "odd", 0)
}

func oneWinner(t *testing.T, _, agent *bus.Bus) {
	k := bus.NewBucket[int](agent, "workloads.prod.race")
	require.NoError(t, k.Delete(t.Context(), "a", put(t, k, "a", 0, 0)))
	var winners atomic.Int32
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			if _, err := k.Put(t.Context(), "a", i, 0); !errors.Is(err, bus.ErrConflict) && assert.NoError(t, err) {
				winners.Add(1)
			}
		})
	}
	wg.Wait()
	assert.EqualValues(t, 1, winners.Load())
}

func freshReads(t *testing.T, hub, agent *bus.Bus) {
	written, read := bus.NewBucket[int](hub, "freezes"), bus.NewBucket[int](agent, "freezes")
	var revision uint64
	for i := range 100 {
		revision = put(t, written, "a", i, revision)
		v, _, err := read.Get(t.Context(), "a")
		require.NoError(t, err)
		require.Equal(t, i, v)
		if i%3 == 0 {
			require.Equal(t, map[string]int{"a": i}, all(t, read))
		}
	}
}

func all[T any](t *testing.T, k bus.Bucket[T]) map[string]T {
	values := map[string]T{}
	require.NoError(t, k.Each(t.Context(), func(key string, v T, _ uint64) error {
		values[key] = v
		return nil
	}))
	return values
}

func each(t *testing.T, _, agent *bus.Bus) {
	k := bus.NewBucket[int](agent, "workloads.prod.each")
	require.Empty(t, all(t, k))
	const keys = 300 // more than a batch
	var last uint64
	for i := range keys {
		last = put(t, k, strconv.Itoa(i), i, 0)
	}
	require.NoError(t, k.Delete(t.Context(), "gone", put(t, k, "gone", 0, 0)))

	visits := map[string]int{}
	require.NoError(t, k.Each(t.Context(), func(key string, _ int, revision uint64) error {
		if visits[key]++; key == "0" {
			put(t, k, key, -1, revision)
			put(t, k, strconv.Itoa(keys-1), -1, last)
		}
		return nil
	}))
	require.Len(t, visits, keys)
	for key, n := range visits {
		assert.Equal(t, 1, n, key)
	}
	assert.ErrorIs(t, k.Each(t.Context(), func(string, int, uint64) error { return assert.AnError }), assert.AnError)
}

// watching gives each call as key=value, key=nil or "caught up".
func watching(t *testing.T, k bus.Bucket[int]) <-chan string {
	seen := make(chan string, 100)
	background(t, func(ctx context.Context) error {
		return k.Watch(ctx, func(key string, v *int) {
			if v == nil {
				seen <- key + "=nil"
			} else {
				seen <- fmt.Sprint(key, "=", *v)
			}
		}, func() { seen <- "caught up" })
	})
	return seen
}

func watch(t *testing.T, _, agent *bus.Bus) {
	k := bus.NewBucket[int](agent, "workloads.prod.watch")
	revision := put(t, k, "a.b", 1, 0)
	seen := watching(t, k)
	require.Equal(t, "a.b=1", receive(t, seen))
	require.Equal(t, "caught up", receive(t, seen))
	revision = put(t, k, "a.b", 2, revision)
	require.Equal(t, "a.b=2", receive(t, seen))
	require.NoError(t, k.Delete(t.Context(), "a.b", revision))
	require.Equal(t, "a.b=nil", receive(t, seen))
}

func markersExpire(t *testing.T, hub, _ *bus.Bus) {
	k := bus.NewBucket[int](hub, "markers")
	require.NoError(t, k.Delete(t.Context(), "a", put(t, k, "a", 1, 0)))
	awaitExpiry(t, hub, "markers.a")
	put(t, k, "a", 2, 0)

	// The bucket is also one to the client library, and so to the nats CLI.
	kv, err := hub.JetStream().KeyValue(t.Context(), "rollcall")
	require.NoError(t, err)
	eventually(t, func() error {
		_, err := kv.Get(t.Context(), "markers.a")
		return err
	})
}

func awaitExpiry(t *testing.T, b *bus.Bus, key string) {
	stream, err := b.JetStream().Stream(t.Context(), "KV_rollcall")
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		info, err := stream.Info(t.Context(), jetstream.WithSubjectFilter("$KV.rollcall."+key))
		return err == nil && len(info.State.Subjects) == 0
	}, patience, 5*tick)
}

func newerFormat(t *testing.T, hub, _ *bus.Bus) {
	ctx, k := t.Context(), bus.NewBucket[int](hub, "future")
	_, err := hub.JetStream().PublishMsg(ctx, &nats.Msg{Subject: "$KV.rollcall.future.a", Data: []byte("1"), Header: nats.Header{"Rollcall-Format": {"2"}}})
	require.NoError(t, err)
	_, _, err = k.Get(ctx, "a")
	assert.ErrorContains(t, err, "upgrade rollcall")
	assert.ErrorIs(t, k.Each(ctx, func(string, int, uint64) error { return nil }), bus.ErrNewerFormat)
	assert.ErrorIs(t, k.Watch(ctx, func(string, *int) {}, func() {}), bus.ErrNewerFormat)
}

func backward(t *testing.T, hub, _ *bus.Bus) {
	read := func(limit int) (got []int) {
		require.NoError(t, bus.Audit[int](hub).Backward(t.Context(), func(v int) bool {
			got = append(got, v)
			return len(got) < limit
		}))
		return got
	}
	require.Empty(t, read(9))
	require.NoError(t, bus.Audit[int](hub).Append(t.Context(), "", 1))
	require.NoError(t, bus.Audit[int](hub).Append(t.Context(), "prod", 2))
	require.NoError(t, bus.Audit[int](hub).Append(t.Context(), "a.b *", 3))
	assert.Equal(t, []int{3, 2, 1}, read(9))
	assert.Equal(t, []int{3, 2}, read(2))
}

// following runs a follower whose every batch waits for a verdict.
func following(t *testing.T, f *bus.Follower[int]) (batches chan []int, verdicts chan error, stop func()) {
	batches, verdicts = make(chan []int, 1), make(chan error)
	return batches, verdicts, background(t, func(ctx context.Context) error {
		return f.Run(ctx, func(ctx context.Context, batch []int) error {
			batches <- batch
			select {
			case err := <-verdicts:
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
}

func follower(t *testing.T, b *bus.Bus, durable string) *bus.Follower[int] {
	f, err := bus.News[int](b).Follow(t.Context(), durable)
	require.NoError(t, err)
	return f
}

func tell(t *testing.T, b *bus.Bus, values ...int) {
	for _, v := range values {
		require.NoError(t, bus.News[int](b).Append(t.Context(), "prod", v))
	}
}

// expect accepts batches until they have given exactly want.
func expect(t *testing.T, batches chan []int, verdicts chan error, want ...int) {
	t.Helper()
	var got []int
	for len(got) < len(want) {
		batch := receive(t, batches)
		require.LessOrEqual(t, len(batch), 256)
		got = append(got, batch...)
		verdicts <- nil
	}
	require.Equal(t, want, got)
}

func follow(t *testing.T, hub, agent *bus.Bus) {
	tell(t, agent, -1)
	durable, temporary := follower(t, hub, "webhook a.b"), follower(t, hub, "")
	tell(t, agent, 0)
	batches, verdicts, stop := following(t, durable)
	require.Equal(t, []int{0}, receive(t, batches))
	backlog := make([]int, 300)
	for i := range backlog {
		backlog[i] = i
	}
	tell(t, agent, backlog[1:]...)
	verdicts <- assert.AnError
	require.Equal(t, []int{0}, receive(t, batches), "the same batch is tried again")
	stop()

	batches, verdicts, stop = following(t, follower(t, hub, "webhook a.b"))
	expect(t, batches, verdicts, backlog...)
	stop()
	tell(t, agent, 300)
	batches, verdicts, _ = following(t, follower(t, hub, "webhook a.b"))
	expect(t, batches, verdicts, 300)

	batches, verdicts, _ = following(t, temporary)
	expect(t, batches, verdicts, append(backlog, 300)...)
}

func events(t *testing.T, hub, agent *bus.Bus) {
	ctx, w := t.Context(), event("api.v2", 0).Data.Workload
	_, _, err := agent.LastEvent(ctx, w)
	require.ErrorIs(t, err, bus.ErrNotFound)
	first := appendEvent(t, agent, event("api.v2", 1), 0)
	appendEvent(t, agent, event("other", 1), 0)
	second := appendEvent(t, agent, event("api.v2", 2), first)
	for _, b := range []*bus.Bus{hub, agent} {
		for transition, after := range map[int]uint64{1: 0, 2: first, 3: first} {
			_, err = b.AppendEvent(ctx, event("api.v2", transition), after)
			require.ErrorIs(t, err, bus.ErrConflict, "transition %d", transition)
		}
	}
	third := appendEvent(t, agent, event("api.v2", 3), second)

	for _, b := range []*bus.Bus{hub, agent} {
		last, sequence, err := b.LastEvent(ctx, w)
		require.NoError(t, err)
		assert.Equal(t, event("api.v2", 3), last)
		assert.Equal(t, third, sequence)
		var history []int
		require.NoError(t, b.EventsBackward(ctx, w, func(e rollout.Event) bool {
			history = append(history, e.Data.Transition)
			return true
		}))
		assert.Equal(t, []int{3, 2, 1}, history)
	}

	stream, err := hub.JetStream().Stream(ctx, rollout.Stream)
	require.NoError(t, err)
	assert.EqualValues(t, 4, stream.CachedInfo().State.Msgs)
	stored, err := stream.GetMsg(ctx, first)
	require.NoError(t, err)
	assert.Equal(t, "rollouts.prod.shop.deployment.api%2Ev2.paused", stored.Subject)
	assert.Equal(t, rollout.ContentType, stored.Header.Get("Content-Type"))
	assert.Equal(t, event("api.v2", 1).ID, stored.Header.Get("Nats-Msg-Id"))
	assert.NoError(t, natstest.EventChecker(t)(stored.Data))
}

func endpoint(t *testing.T, hub, agent *bus.Bus) {
	e := bus.Endpoint[string, string]{Subject: "rollcall.agent.prod.test"}
	_, err := e.Call(t.Context(), hub, "")
	require.ErrorIs(t, err, bus.ErrNoResponder)

	var together sync.WaitGroup
	require.NoError(t, e.Serve(t.Context(), agent, func(ctx context.Context, q string) (string, error) {
		switch q {
		case "fail":
			return "", errors.New("two\nlines")
		case "huge":
			return strings.Repeat("x", 9<<20), nil
		case "meet":
			together.Done()
			together.Wait()
		}
		deadline, _ := ctx.Deadline()
		return time.Until(deadline).Round(time.Hour).String(), nil
	}))
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Hour)
	defer cancel()
	var answer string
	eventually(t, func() (err error) { // the subscription has to cross the cluster
		answer, err = e.Call(ctx, hub, "")
		return err
	})
	assert.Equal(t, "3h0m0s", answer)
	_, err = e.Call(ctx, hub, "fail")
	assert.Equal(t, &bus.RemoteError{Message: "two\nlines"}, err)
	_, err = e.Call(ctx, hub, "huge")
	assert.ErrorContains(t, err, "ask for less")

	var callers sync.WaitGroup
	together.Add(50)
	for range 50 {
		callers.Go(func() {
			_, err := e.Call(t.Context(), hub, "meet")
			assert.NoError(t, err)
		})
	}
	callers.Wait()
}

func lead(t *testing.T, _, agent *bus.Bus) {
	name := bus.Key("cluster", "prod")
	require.ErrorIs(t, agent.Lead(t.Context(), name, func(context.Context) error { return assert.AnError }), assert.AnError)
	ctx, cancel := context.WithCancel(t.Context())
	require.NoError(t, agent.Lead(ctx, name, func(ctx context.Context) error {
		cancel()
		return ctx.Err()
	}))
}

func TestKeysAreValidAndDistinct(t *testing.T) {
	part := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"", "=", ".", "=2E", "%2E", "_"}))
	rapid.Check(t, func(t *rapid.T) {
		a, b := part.Draw(t, "a"), part.Draw(t, "b")
		require.Regexp(t, `^[\w=-]+\.[\w=-]+$`, bus.Key(a, b))
		require.Equal(t, a == b, bus.Key(a) == bus.Key(b))
	})
}
