package slack

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/slackstub"
)

var callOncall = config.Route{Mention: []string{oncall}}

func TestHealthyRolloutCostsTwoPosts(t *testing.T) {
	t.Parallel()
	w := newWorld(t, publishedLimits, routes(callOncall))
	c := w.change("checkout", 2).to(rollout.Progressing)
	w.settle()
	for n := range 10 {
		c.ready(n)
	}
	w.shows(deploys, "9 of 10")
	c.to(rollout.Succeeded)
	w.settle()

	thread := w.thread(deploys)
	assert.Contains(t, thread.Root.Visible(), "checkout succeeded")
	requireReplies(t, thread, "succeeded")
	assert.False(t, thread.Replies[0].Broadcast)
	assert.Empty(t, append(thread.Root.Pings, thread.Replies[0].Pings...))
	assert.Len(t, w.slack.Calls("chat.postMessage"), 2)
	assert.Empty(t, w.slack.Calls("conversations.history", "conversations.replies"))
	assert.Empty(t, w.slack.Refused())
}

// The story must read the same whatever befalls delivery at each of its steps.
func TestFailureAndRollback(t *testing.T) {
	t.Parallel()
	loseAnswer := func(fault slackstub.Fault) func(*world, func()) {
		return func(w *world, step func()) {
			fault.Method, fault.Times = "chat.postMessage", 1
			defer w.slack.Inject(fault)()
			step()
			w.settle()
		}
	}
	for name, around := range map[string]func(w *world, step func()){
		"undisturbed":         func(_ *world, step func()) { step() },
		"restarted at once":   func(w *world, step func()) { step(); w.restart() },
		"down meanwhile":      func(w *world, step func()) { w.stop(); step(); w.start() },
		"stored, then 503":    loseAnswer(slackstub.Fault{Store: true, Status: 503}),
		"stored, then cut":    loseAnswer(slackstub.Fault{Store: true, Drop: true}),
		"stored, then failed": loseAnswer(slackstub.Fault{Store: true, Code: "internal_error"}),
		"not stored":          loseAnswer(slackstub.Fault{Status: 500}),
		"throttled":           loseAnswer(slackstub.Fault{Status: 429}),
		"killed in the call": func(w *world, step func()) {
			before := len(w.slack.AllMessages(deploys))
			release := w.slack.Inject(slackstub.Fault{Method: "chat.postMessage", Store: true, Hang: true})
			step()
			w.eventually("the post", func() bool { return len(w.slack.AllMessages(deploys)) > before })
			w.stop()
			release()
			w.start()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, routes(callOncall))
			bad := w.change("checkout", 2)
			back := bad.undo(3)
			for _, step := range []func(){
				func() { bad.to(rollout.Progressing) },
				func() { bad.to(rollout.Failing) },
				func() { bad.rolledBack() },
				func() { bad.to(rollout.Failed); back.to(rollout.Progressing) },
				func() { back.to(rollout.Succeeded) },
			} {
				around(w, step)
				w.settle()
			}
			thread := w.thread(deploys)
			assert.Contains(t, thread.Root.Visible(), "checkout is rolled back to revision 1")
			requireReplies(t, thread, "checkout is failing", "rolled back to revision 1", "checkout failed", "Rolled back to")
			for i, reply := range thread.Replies {
				assert.Equal(t, i == 0, reply.Broadcast, "only the first bad news is broadcast")
				assert.Equal(t, i == 0, len(reply.Notified) == 1 && reply.Notified[0] == oncall)
			}
			assert.Empty(t, w.slack.Refused())
		})
	}
}

func TestRepeatedNewsChangesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.change("checkout", 2).to(rollout.Progressing)
	started := c.last
	w.settle()
	failing := c.to(rollout.Failing).last
	w.settle()
	w.feed(record.News{Update: &started})
	w.feed(record.News{Update: &failing})
	c.ready(1)
	w.settle()
	requireReplies(t, w.thread(deploys), "is failing")
}

func TestRollbackBySomeoneElseIsAnnounced(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.change("checkout", 2).to(rollout.Succeeded)
	w.settle()
	c.undo(3).to(rollout.Progressing)
	w.change("search", 2).undo(3).to(rollout.Progressing)
	w.settle()
	threads := w.slack.Threads(deploys)
	require.Len(t, threads, 2)
	requireReplies(t, threads[0], "Rolling back")
	assert.Contains(t, threads[1].Root.Visible(), "search is rolling back", "what it undoes had no thread")
}

func TestRelapseIsBroadcast(t *testing.T) {
	t.Parallel()
	w := newWorld(t, routes(callOncall))
	c := w.change("checkout", 2).to(rollout.Succeeded)
	w.settle()
	c.Relapse = &rollout.Cause{Reason: "Crashed", Message: "exit code 1"}
	c.send(false, &record.Note{Kind: record.Relapsed})
	w.settle()
	thread := w.thread(deploys)
	requireReplies(t, thread, "exit code 1")
	assert.True(t, thread.Replies[0].Broadcast)
	assert.Equal(t, []string{oncall}, thread.Replies[0].Notified)
}

func TestOlderThreadsLoseTheirButtons(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for revision := range 2 * keptThreads {
		w.change("checkout", 2+revision).to(rollout.Succeeded)
	}
	w.settle()
	w.change("checkout", 20).to(rollout.Progressing)
	w.settle()
	threads := w.slack.Threads(deploys)
	require.Len(t, threads, 2*keptThreads+1)
	for i, thread := range threads {
		assert.Equal(t, i == len(threads)-1, len(thread.Root.Buttons) > 0, thread.Visible())
	}
	require.NoError(t, w.delivery.store.Each(t.Context(), func(_ string, d document, _ uint64) error {
		assert.Len(t, d.Threads, keptThreads)
		return nil
	}))
}

func TestFailuresOnlyRouteStartsAtTheFailureAndFollowsToTheEnd(t *testing.T) {
	t.Parallel()
	w := newWorld(t, routes(config.Route{FailuresOnly: true, Channels: []string{"#alerts"}, Mention: []string{oncall}}))
	c := w.change("checkout", 2).to(rollout.Progressing)
	w.settle()
	require.Empty(t, w.slack.Threads(alerts))
	c.to(rollout.Failing)
	w.settle()
	c.to(rollout.Failed)
	w.settle()
	c.undo(3).to(rollout.Succeeded)
	w.settle()

	thread := w.thread(alerts)
	assert.Equal(t, []string{oncall}, thread.Root.Notified)
	requireReplies(t, thread, "failed", "Rolled back")
	assert.False(t, thread.Replies[0].Broadcast, "the root has raised the alarm")
	requireReplies(t, w.thread(deploys), "is failing", "failed", "Rolled back")
}

func TestOneChannelByNameAndByIDGetsOneThread(t *testing.T) {
	t.Parallel()
	w := newWorld(t, routes(config.Route{Channels: []string{"#Deploys", deploys}}, config.Route{Channels: []string{"deploys"}, Mention: []string{oncall}}))
	c := w.change("checkout", 2).to(rollout.Progressing)
	w.settle()
	c.to(rollout.Failing)
	w.settle()
	thread := w.thread(deploys)
	requireReplies(t, thread, "is failing")
	assert.Equal(t, []string{oncall}, thread.Replies[0].Notified)
}

func TestRolloutsOlderThanTheFeedGetOneThread(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	known := w.change("checkout", 2).to(rollout.Progressing)
	w.settle()
	w.stop()
	known.to(rollout.Failing)
	old := w.change("search", 2)
	old.State = rollout.Paused
	w.start(
		record.Update{Serial: known.last.Serial, At: time.Now(), Rollout: known.Rollout},
		record.Update{Serial: 7, At: time.Now(), Rollout: old.Rollout},
	)
	w.shows(deploys, "search is paused")
	w.settle()
	threads := w.slack.Threads(deploys)
	require.Len(t, threads, 2)
	requireReplies(t, threads[0], "is failing")
}

func TestSightIsToldOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, defaultChannel(""), routes(config.Route{Channels: []string{deploys, alerts}}))
	lost := record.Sight{Cluster: "prod", Fault: "connection refused", Since: time.Now()}
	w.feed(record.News{Sight: &lost})
	w.shows(deploys, "connection refused")
	w.restart()
	w.feed(record.News{Sight: &lost})
	w.feed(record.News{Sight: &record.Sight{Cluster: "prod", Since: time.Now()}})
	w.change("checkout", 2).to(rollout.Progressing)
	w.settle()
	for _, channel := range []string{deploys, alerts} {
		assert.Len(t, w.slack.Threads(channel), 3, w.visible(channel))
	}
}

func TestHugeTextIsShortenedAndPingsNobody(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	huge := strings.Repeat("<!channel> @here ", 5_000)
	for revision := range 12 {
		c := w.change("checkout", revision)
		c.Origin.Note, c.Progress.Note, c.Images, c.Labels = huge, huge, []string{huge}, map[string]string{"note": huge}
		c.Changes = []rollout.Change{{Field: "image", From: huge, To: huge}}
		c.to(rollout.Failed)
	}
	w.settle()
	require.Len(t, w.slack.Threads(deploys), 12)
	for _, m := range w.slack.AllMessages(deploys) {
		assert.Empty(t, m.Pings)
	}
	assert.Empty(t, w.slack.Refused())
}

func TestOldDocumentsExpire(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for name, state := range map[string]rollout.State{"ended": rollout.Succeeded, "waiting": rollout.Paused} {
		c := w.change(name, 2)
		c.age = retention + time.Hour
		c.to(state)
	}
	w.change("recent", 2).to(rollout.Succeeded)
	w.settle()
	w.stop()
	require.NoError(t, newSession(w.delivery, nil).expire(t.Context(), time.Now()))
	var kept []string
	require.NoError(t, w.delivery.store.Each(t.Context(), func(_ string, d document, _ uint64) error {
		kept = append(kept, d.Threads[0].current().Workload.Name)
		return nil
	}))
	assert.ElementsMatch(t, []string{"waiting", "recent"}, kept)
}

func TestConnect(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	log, cfg := slog.New(slog.DiscardHandler), w.cfg.Slack

	end := w.slack.Outage()
	client, err := Connect(t.Context(), cfg, log)
	require.NoError(t, err, "a Slack that is away is no error")
	end()
	identity, err := client.Identity(t.Context())
	require.NoError(t, err)
	assert.Equal(t, slackstub.TeamID, identity.TeamID)

	cfg.BotToken = "xoxb-wrong"
	_, err = Connect(t.Context(), cfg, log)
	require.ErrorContains(t, err, "SLACK_BOT_TOKEN")
	assert.NotContains(t, err.Error(), "xoxb-wrong")
}
