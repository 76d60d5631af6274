package bus_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/natstest"
)

var (
	query = bus.Endpoint[int, int]{Subject: bus.QuerySubject}
	act   = bus.Endpoint[int, int]{Subject: bus.ActSubject}
)

func double(_ context.Context, q int) (int, error) { return 2 * q, nil }

// client is a connection whose refusals by the server come on a channel.
type client struct {
	*nats.Conn
	js       jetstream.JetStream
	refusals chan error
}

func connect(t *testing.T, url, user string, password config.Secret) client {
	c := client{refusals: make(chan error, 100)}
	var err error
	c.Conn, err = nats.Connect(url, nats.UserInfo(user, string(password)), nats.Timeout(patience),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { c.refusals <- err }))
	require.NoError(t, err)
	t.Cleanup(c.Close)
	c.js, err = jetstream.New(c.Conn, jetstream.WithDefaultTimeout(patience))
	require.NoError(t, err)
	return c
}

// refused checks that a request is forbidden, or leads nowhere.
func (c client) refused(t *testing.T, subject, body string) {
	t.Helper()
	go func() {
		answer, err := c.Request(subject, []byte(body), patience)
		if err == nil {
			err = errors.New("answered: " + string(answer.Data))
		}
		if !errors.Is(err, nats.ErrConnectionClosed) {
			c.refusals <- err
		}
	}()
	err := receive(t, c.refusals)
	assert.True(t, errors.Is(err, nats.ErrPermissionViolation) || errors.Is(err, nats.ErrNoResponders), "%s: %v", subject, err)
}

func password(t *testing.T, cfg *config.Config, user string) config.Secret {
	text, err := os.ReadFile(filepath.Join(cfg.DataDir, user+".password"))
	require.NoError(t, err)
	return config.Secret(strings.TrimSpace(string(text)))
}

func TestRights(t *testing.T) {
	t.Parallel()
	// A setup returns the settings of a subscriber and a reader.
	for kind, setup := range map[string]func(*testing.T) (hub *bus.Bus, subscriber, reader config.NATS){
		"embedded": func(t *testing.T) (_ *bus.Bus, _, _ config.NATS) {
			cfg := embeddedConfig(t)
			b := open(t, cfg)
			return b, config.NATS{URL: b.Addr()}, config.NATS{URL: b.Addr(), User: "reader", Password: password(t, cfg, "reader")}
		},
		"external": func(t *testing.T) (_ *bus.Bus, _, _ config.NATS) {
			c := natstest.Start(t, natstest.Options{Accounts: true})
			return open(t, hubConfig(c)), c.Config(natstest.Subscriber), c.Config(natstest.Reader)
		},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			hub, subscriber, reader := setup(t)
			require.NoError(t, query.Serve(t.Context(), hub, double))
			require.NoError(t, act.Serve(t.Context(), hub, double))
			follower(t, hub, "slack")
			c := connect(t, subscriber.URL, subscriber.User, subscriber.Password)
			t.Run("a subscriber reads", func(t *testing.T) { subscriberReads(t, hub, c) })
			t.Run("and does nothing else", func(t *testing.T) { subscriberOnlyReads(t, c) })
			t.Run("nor by its replies", func(t *testing.T) { repliesStayOut(t, hub, c, connect(t, reader.URL, reader.User, reader.Password)) })
			t.Run("a reader asks but cannot act", func(t *testing.T) {
				asReader := dial(t, &config.Config{NATS: reader})
				answer, err := query.Call(t.Context(), asReader, 2)
				require.NoError(t, err)
				assert.Equal(t, 4, answer)
				_, err = act.Call(t.Context(), asReader, 2)
				assert.ErrorIs(t, err, bus.ErrDenied)
				_, err = query.Call(t.Context(), dial(t, &config.Config{NATS: subscriber}), 2)
				assert.ErrorIs(t, err, bus.ErrDenied)
			})
		})
	}
}

func subscriberReads(t *testing.T, hub *bus.Bus, c client) {
	ctx := t.Context()
	live, err := c.SubscribeSync(rollout.AllSubjects)
	require.NoError(t, err)
	require.NoError(t, c.Flush())
	first := appendEvent(t, hub, event("web", 1), 0)
	_, err = hub.AppendEvent(ctx, event("web", 3), 0)
	require.ErrorIs(t, err, bus.ErrConflict)
	appendEvent(t, hub, event("web", 2), first)
	is := func(transition int, subject string, payload []byte) {
		t.Helper()
		e, err := rollout.ParseEvent(payload)
		require.NoError(t, err)
		assert.Equal(t, event("web", transition), e)
		assert.Equal(t, rollout.Subject(e.Data.Workload, e.Data.State), subject)
	}
	for transition := 1; transition <= 2; transition++ { // and not the refused write between them
		msg, err := live.NextMsg(patience)
		require.NoError(t, err)
		is(transition, msg.Subject, msg.Data)
	}

	stream, err := c.js.Stream(ctx, rollout.Stream)
	require.NoError(t, err)
	durable, err := stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{Durable: "mine", FilterSubject: rollout.AllSubjects})
	require.NoError(t, err)
	ephemeral, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{FilterSubject: rollout.Filter{Name: "web"}.Subject()})
	require.NoError(t, err)
	ordered, err := stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{})
	require.NoError(t, err)
	for _, consumer := range []jetstream.Consumer{durable, ephemeral, ordered} {
		batch, err := consumer.Fetch(2, jetstream.FetchMaxWait(patience))
		require.NoError(t, err)
		for transition := 1; transition <= 2; transition++ {
			msg := receive(t, batch.Messages())
			require.NotNil(t, msg, batch.Error())
			is(transition, msg.Subject(), msg.Data())
			if consumer != ordered {
				require.NoError(t, msg.DoubleAck(ctx))
			}
		}
	}
	info, err := durable.Info(ctx)
	require.NoError(t, err)
	assert.EqualValues(t, 2, info.AckFloor.Stream)
	require.NoError(t, stream.DeleteConsumer(ctx, "mine"))

	older, err := c.JetStream(nats.MaxWait(patience))
	require.NoError(t, err)
	for _, name := range []string{"older", ""} {
		subscription, err := older.PullSubscribe("rollouts.prod.>", name)
		require.NoError(t, err)
		msgs, err := subscription.Fetch(1)
		require.NoError(t, err)
		is(1, msgs[0].Subject, msgs[0].Data)
		require.NoError(t, msgs[0].AckSync())
	}

	var listed []string
	for name := range c.js.StreamNames(ctx).Name() {
		listed = append(listed, name)
	}
	for info := range c.js.ListStreams(ctx).Info() {
		listed = append(listed, info.Config.Name)
	}
	assert.Equal(t, []string{rollout.Stream, rollout.Stream}, listed)
	_, err = c.js.StreamNameBySubject(ctx, "rollcall.news.prod")
	assert.ErrorIs(t, err, jetstream.ErrStreamNotFound)
}

func subscriberOnlyReads(t *testing.T, c client) {
	for _, subject := range []string{
		bus.ActSubject, bus.QuerySubject, "rollcall.agent.prod.apply", "rollcall.news.prod", "$KV.rollcall.freezes.a",
		"rollouts.prod.shop.deployment.web.failed", "rollcall.stored.rollouts.prod", "_INBOX.other",
		"$JS.API.STREAM.PURGE.ROLLOUTS", "$JS.API.STREAM.DELETE.ROLLOUTS", "$JS.API.STREAM.UPDATE.ROLLOUTS",
		"$JS.API.STREAM.MSG.DELETE.ROLLOUTS", "$JS.API.STREAM.CREATE.MINE", "rollcall.gate.STREAM.PURGE.ROLLOUTS",
		"$JS.API.STREAM.INFO.KV_rollcall", "$JS.API.STREAM.MSG.GET.ROLLCALL_AUDIT", "$JS.API.DIRECT.GET.KV_rollcall",
		"$JS.API.CONSUMER.CREATE.ROLLCALL_NEWS.mine", "$JS.API.CONSUMER.DELETE.ROLLCALL_NEWS.slack",
		"$JS.API.CONSUMER.MSG.NEXT.ROLLCALL_NEWS.slack", "$JS.ACK.ROLLCALL_NEWS.slack.1.1.1.1.1",
	} {
		c.refused(t, subject, "")
	}
	for _, subject := range []string{">", "rollcall.>", "rollcall.inbox.hub.>", "$KV.>", "$JS.>"} {
		_, err := c.SubscribeSync(subject)
		require.NoError(t, err)
		assert.ErrorIs(t, receive(t, c.refusals), nats.ErrPermissionViolation, subject)
	}
	for _, subject := range []string{"CREATE.ROLLOUTS", "CREATE.ROLLOUTS.push", "DURABLE.CREATE.ROLLOUTS.push"} {
		answer, err := c.Request("$JS.API.CONSUMER."+subject, []byte(`{"stream_name":"ROLLOUTS","config":{"deliver_subject":"rollcall.cli.act"}}`), patience)
		require.NoError(t, err)
		assert.Contains(t, string(answer.Data), "only pull consumers")
	}
}

func repliesStayOut(t *testing.T, hub *bus.Bus, subscriber, reader client) {
	targets := []string{bus.ActSubject, "rollouts.prod.shop.deployment.web.failed", "rollcall.news.prod", "$KV.rollcall.freezes.a"}
	var arrived atomic.Int32
	listen := func(conn *nats.Conn, subject string) {
		subscription, err := conn.Subscribe(subject, func(*nats.Msg) { arrived.Add(1) })
		require.NoError(t, err)
		require.NoError(t, conn.Flush())
		t.Cleanup(func() { assert.NoError(t, subscription.Unsubscribe()) })
	}
	listen(subscriber.Conn, rollout.AllSubjects)
	consumer, err := subscriber.js.CreateConsumer(t.Context(), rollout.Stream, jetstream.ConsumerConfig{Durable: "replies"})
	require.NoError(t, err)
	for _, target := range targets {
		listen(hub.Conn(), target)
		require.NoError(t, subscriber.PublishRequest("$JS.API.STREAM.INFO.ROLLOUTS", target, nil))
		require.NoError(t, subscriber.PublishRequest("$JS.API.CONSUMER.MSG.NEXT.ROLLOUTS.replies", target, []byte(`{"batch":1,"no_wait":true}`)))
		require.NoError(t, subscriber.PublishMsg(&nats.Msg{Subject: "$JS.API.INFO", Header: nats.Header{"Nats-Trace-Dest": {target}}}))
		require.NoError(t, reader.PublishRequest(bus.QuerySubject, target, nil))
	}
	// Each path is gone round once more, behind those requests.
	require.NoError(t, reader.Flush())
	_, err = query.Call(t.Context(), hub, 1)
	require.NoError(t, err)
	_, err = consumer.FetchNoWait(1)
	require.NoError(t, err)
	stream, err := subscriber.js.Stream(t.Context(), rollout.Stream)
	require.NoError(t, err)
	require.NoError(t, hub.Conn().Flush())
	assert.Zero(t, arrived.Load())
	assert.EqualValues(t, 2, stream.CachedInfo().State.Msgs)
}

func TestAgentIsConfined(t *testing.T) {
	t.Parallel()
	c := natstest.Start(t, natstest.Options{Accounts: true, Agents: []string{"edge"}})
	var log journal
	opened := make(chan *bus.Bus)
	go func() {
		b, err := bus.Open(t.Context(), agentConfig(c, "edge"), log.logger())
		assert.NoError(t, err)
		opened <- b
	}()
	require.Eventually(t, func() bool { return strings.Contains(log.String(), "waiting for a hub") }, patience, tick)
	appendEvent(t, open(t, hubConfig(c)), event("web", 1), 0)
	agent := receive(t, opened)
	defer agent.Close()

	ctx := t.Context()
	put(t, bus.NewBucket[int](agent, "clusters"), "edge", 1, 0)
	for _, prefix := range []string{"workloads.prod", "clusters", "freezes", "previews"} {
		_, err := bus.NewBucket[int](agent, prefix).Put(ctx, "prod", 1, 0)
		assert.ErrorIs(t, err, bus.ErrDenied, prefix)
	}
	_, err := agent.AppendEvent(ctx, event("web", 1), 0)
	assert.ErrorIs(t, err, bus.ErrDenied)
	assert.ErrorIs(t, bus.News[int](agent).Append(ctx, "prod", 1), bus.ErrDenied)
	assert.ErrorIs(t, bus.Audit[int](agent).Append(ctx, "edge", 1), bus.ErrDenied)
	_, err = act.Call(ctx, agent, 1)
	assert.ErrorIs(t, err, bus.ErrDenied)
	assert.ErrorIs(t, agent.Lead(ctx, "hub", nil), bus.ErrDenied)
	_, _, err = agent.LastEvent(ctx, event("web", 1).Data.Workload)
	assert.ErrorIs(t, err, bus.ErrDenied)

	_, err = agent.JetStream().PublishMsg(ctx, &nats.Msg{Subject: "$KV.rollcall.clusters.edge", Header: nats.Header{"Nats-Rollup": {"all"}}})
	assert.ErrorContains(t, err, "rollup not permitted")

	_, err = bus.Open(ctx, &config.Config{NATS: c.Config(natstest.Agent("edge"))}, quiet)
	assert.ErrorContains(t, err, "set agent: true")
}
