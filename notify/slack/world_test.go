package slack

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/notify"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/slackstub"
	"github.com/rollcall/rollcall/watchers"
)

const (
	deploys  = "C0DEPLOYS"
	alerts   = "C0ALERTS"
	oncall   = "S0ONCALL"
	deadline = 2 * time.Minute
)

// TestMain runs more tests at once than there are cores, since they mostly wait.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "12")
	m.Run()
}

// world is a feed, a Slack, and a delivery between them that can be stopped and started.
type world struct {
	t      testing.TB
	slack  *slackstub.Server
	bus    *bus.Bus
	cfg    config.Config
	router *notify.Router
	speed  float64

	delivery *Delivery
	stop     func()
	serial   uint64
	// serials holds the last serial sent for each workload.
	serials map[rollout.Workload]uint64
}

type option func(*world, *slackstub.Options)

func publishedLimits(w *world, o *slackstub.Options) { w.speed, o.NoRateLimits = 1, false }

func routes(routes ...config.Route) option {
	return func(w *world, _ *slackstub.Options) { w.cfg.Routes = routes }
}

func defaultChannel(channel string) option {
	return func(w *world, _ *slackstub.Options) { w.cfg.Slack.Channel = channel }
}

func newWorld(t testing.TB, options ...option) *world {
	w := &world{t: t, speed: 20, serials: map[rollout.Workload]uint64{}}
	w.cfg.Slack = config.Slack{Channel: deploys, BotToken: slackstub.BotToken}
	stub := slackstub.Options{NoRateLimits: true, Channels: []slackstub.Channel{{ID: deploys, Name: "deploys"}, {ID: alerts, Name: "alerts"}}}
	for _, apply := range options {
		apply(w, &stub)
	}
	var err error
	w.slack, err = slackstub.Start(stub)
	require.NoError(t, err)
	t.Cleanup(w.slack.Close)
	w.bus, err = bus.OpenMemory(t.Context())
	require.NoError(t, err)
	t.Cleanup(w.bus.Close)
	w.cfg.Slack.APIURL = w.slack.APIURL()
	w.router = notify.NewRouter(&w.cfg)
	w.start()
	t.Cleanup(func() { w.stop() })
	return w
}

// start begins a new process, as far as delivery can tell.
func (w *world) start(inFlight ...record.Update) {
	log := slog.New(slog.DiscardHandler)
	ctx, cancel := context.WithCancel(context.Background())
	client, err := Connect(ctx, w.cfg.Slack, log)
	require.NoError(w.t, err)
	delivery, err := NewDelivery(ctx, client, w.bus, w.router, log)
	require.NoError(w.t, err)
	delivery.speed = w.speed
	done := make(chan error)
	go func() { done <- delivery.Run(ctx, inFlight) }()
	w.delivery, w.stop = delivery, sync.OnceFunc(func() {
		cancel()
		require.NoError(w.t, <-done)
	})
}

func (w *world) restart() {
	w.stop()
	w.start()
}

// change is a rollout that a test moves along.
type change struct {
	w *world
	rollout.Rollout
	// age backdates its news.
	age  time.Duration
	last record.Update
}

func (w *world) change(name string, revision int) *change {
	workload := rollout.Workload{Cluster: "prod", Platform: "test", Namespace: "shop", Kind: "deployment", Name: name}
	return &change{w: w, Rollout: rollout.Rollout{
		ID: rollout.NewID(workload, strconv.Itoa(revision)), Workload: workload, Revision: strconv.Itoa(revision),
		Images: []string{fmt.Sprintf("app:v%d", revision)}, Progress: rollout.Progress{Unit: "pod", Desired: 10}, StartedAt: time.Now(),
	}}
}

func (c *change) undo(revision int) *change {
	back := c.w.change(c.Workload.Name, revision)
	back.RollbackOf, back.Restores = c.ID, "1"
	return back
}

func (c *change) to(state rollout.State) *change {
	c.PreviousState, c.State, c.ChangedAt, c.Cause = c.State, state, time.Now(), nil
	if c.Transition++; state.Bad() {
		c.Cause = &rollout.Cause{Reason: "OOMKilled", Message: "container app exceeded 256Mi"}
	}
	if state.Final() {
		c.EndedAt = c.ChangedAt
	}
	if state == rollout.Succeeded {
		c.Progress.Ready = c.Progress.Desired
	}
	return c.send(true, nil)
}

func (c *change) ready(n int) *change {
	c.Progress.Ready = n
	return c.send(false, nil)
}

func (c *change) rolledBack() *change {
	return c.send(false, &record.Note{Kind: record.Acted, Verb: watchers.Rollback, By: &record.Person{Name: "oncall"}, Text: "rolled back to revision 1"})
}

func (c *change) send(stateChanged bool, note *record.Note) *change {
	c.w.serial++
	c.w.serials[c.Workload] = c.w.serial
	c.last = record.Update{
		Serial: c.w.serial, At: time.Now().Add(-c.age), Rollout: c.Rollout, Offer: record.Offer{RollbackTo: "1"},
		StateChanged: stateChanged, Note: note,
	}
	c.w.feed(record.News{Update: &c.last})
	return c
}

func (w *world) feed(news record.News) {
	require.NoError(w.t, bus.News[record.News](w.bus).Append(w.t.Context(), "prod", news))
}

// settle waits until the store has taken all that was sent, and owes Slack nothing.
func (w *world) settle() {
	w.t.Helper()
	w.eventually("delivery to settle", func() bool { return w.stored(true) })
}

func (w *world) stored(settled bool) bool {
	ok, serials := true, map[string]uint64{}
	err := w.delivery.store.Each(w.t.Context(), func(key string, d document, _ uint64) error {
		ok, serials[key] = ok && (!settled || d.settled()), d.Serial
		return nil
	})
	for workload, serial := range w.serials {
		ok = ok && serials[workloadPrefix+workload.Digest()] == serial
	}
	return ok && err == nil
}

func (w *world) eventually(what string, cond func() bool) {
	w.t.Helper()
	for giveUp := time.Now().Add(deadline); !cond(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(giveUp) {
			require.FailNow(w.t, "gave up waiting for "+what, "%s\nrefused: %v", w.visible(deploys), w.slack.Refused())
		}
	}
}

func (w *world) shows(channel, text string) {
	w.t.Helper()
	w.eventually(text, func() bool { return strings.Contains(w.visible(channel), text) })
}

func (w *world) visible(channel string) string {
	var all []string
	for _, thread := range w.slack.Threads(channel) {
		all = append(all, thread.Visible())
	}
	return strings.Join(all, "\n\n")
}

// thread returns the only thread of a channel.
func (w *world) thread(channel string) slackstub.Thread {
	w.t.Helper()
	threads := w.slack.Threads(channel)
	require.Len(w.t, threads, 1, w.visible(channel))
	return threads[0]
}

// requireReplies checks that the replies are these, in order.
func requireReplies(t testing.TB, thread slackstub.Thread, texts ...string) {
	t.Helper()
	require.Len(t, thread.Replies, len(texts), thread.Visible())
	for i, text := range texts {
		require.Contains(t, thread.Replies[i].Visible(), text)
	}
}
