package slack

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/slackstub"
)

var loseOneAnswer = slackstub.Fault{Method: "chat.postMessage", Times: 1, Store: true, Drop: true}

func TestAfterAnOutageItPostsWhereThingsStand(t *testing.T) {
	t.Parallel()
	w := newWorld(t, routes(callOncall))
	before := w.change("before", 2).to(rollout.Progressing)
	w.settle()

	end := w.slack.Outage()
	during := w.change("during", 2)
	before.age, during.age = time.Hour, time.Hour
	before.to(rollout.Paused).to(rollout.Progressing).to(rollout.Failing).to(rollout.Failed)
	during.to(rollout.Progressing).to(rollout.Failing).to(rollout.Failed)
	w.eventually("the fault", func() bool { return len(w.delivery.Faults()) == 1 && w.stored(false) })
	assert.Contains(t, w.delivery.Faults()[0], "Slack does not answer")
	end()
	w.settle()

	threads := w.slack.Threads(deploys)
	require.Len(t, threads, 2)
	requireReplies(t, threads[0], "before failed")
	assert.True(t, threads[0].Replies[0].Broadcast)
	requireReplies(t, threads[1])
	assert.Contains(t, threads[1].Root.Visible(), "during failed")
	assert.Equal(t, []string{oncall}, threads[1].Root.Notified)
	assert.Empty(t, w.delivery.Faults())
}

func TestUnansweredEditIsMadeAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.change("checkout", 2).to(rollout.Progressing)
	w.settle()
	release := w.slack.Inject(slackstub.Fault{Method: "chat.update", Store: true, Hang: true})
	c.ready(5)
	w.shows(deploys, "5 of 10")
	c.ready(0) // what the root showed before
	w.eventually("the update", func() bool { return w.stored(false) })
	w.stop()
	release()
	w.start()
	w.settle()
	assert.Contains(t, w.visible(deploys), "0 of 10")
}

func TestUnansweredPostByNameIsFound(t *testing.T) {
	t.Parallel()
	unlisted := func(w *world) { w.slack.Inject(slackstub.Fault{Method: "users.conversations", Code: "missing_scope"}) }
	for name, test := range map[string]struct {
		prepare   func(*world)
		greetings int
	}{"channels can be listed": {func(*world) {}, 0}, "they cannot": {unlisted, 1}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, defaultChannel("#deploys"))
			test.prepare(w)
			w.slack.Inject(loseOneAnswer)
			c := w.change("checkout", 2).to(rollout.Progressing)
			w.settle()
			c.to(rollout.Succeeded)
			w.settle()
			threads := w.slack.Threads(deploys)
			require.Len(t, threads, 1+test.greetings, w.visible(deploys))
			requireReplies(t, threads[0], "succeeded")
		})
	}
}

func TestAnotherAppsTagIsNotTakenForOurs(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.change("checkout", 2)
	_, err := w.slack.PostAsOtherApp(deploys, "lookalike", slackstub.Metadata{
		EventType: eventType, EventPayload: fmt.Appendf(nil, `{"thread":%q,"serial":"1","version":"1"}`, c.ID),
	})
	require.NoError(t, err)
	w.slack.Inject(slackstub.Fault{Method: "chat.postMessage", Times: 1, Status: 502})
	c.to(rollout.Progressing)
	w.settle()
	assert.Contains(t, w.visible(deploys), "checkout")
}

func TestUnreadableHistoryNamesTheScope(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(_ *world, o *slackstub.Options) { o.Scopes = []string{"chat:write"} })
	w.slack.Inject(slackstub.Fault{Method: "chat.postMessage", Times: 1, Status: 502})
	w.change("checkout", 2).to(rollout.Failing)
	w.shows(deploys, "checkout is failing")
	w.shows(deploys, "channels:history")
	assert.Contains(t, strings.Join(w.delivery.Faults(), "\n"), "channels:history")
}

func TestDeletedRootIsPostedAnew(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		step func(*change)
		root string
	}{
		"found by an edit": {func(c *change) { c.ready(3) }, "3 of 10"},
		"found by a reply": {func(c *change) { c.to(rollout.Failing) }, "checkout is failing"},
		"found by an unanswered reply": {func(c *change) {
			c.w.slack.Inject(loseOneAnswer)
			c.to(rollout.Failing)
		}, "checkout is failing"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			c := w.change("checkout", 2).to(rollout.Progressing)
			w.settle()
			require.NoError(t, w.slack.DeleteMessage(deploys, w.thread(deploys).Root.TS))
			test.step(c)
			w.settle()
			root := w.thread(deploys).Root
			assert.Contains(t, root.Visible(), test.root)
			assert.NotEmpty(t, root.Buttons)
			c.to(rollout.Succeeded)
			w.settle()
			requireReplies(t, w.thread(deploys), "succeeded")
		})
	}
}

func TestBrokenChannelIsReportedOnceAndHeals(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		broken slackstub.Channel
		fix    string
	}{
		"archived":    {slackstub.Channel{Name: "team", Archived: true}, "Unarchive"},
		"not invited": {slackstub.Channel{Name: "team", BotAbsent: true}, "/invite"},
		"unknown":     {slackstub.Channel{Name: "team", BotAbsent: true, Private: true}, "no such channel"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, routes(config.Route{Channels: []string{"C0TEAM", alerts}}))
			test.broken.ID = "C0TEAM"
			w.slack.AddChannel(test.broken)
			c := w.change("checkout", 2).to(rollout.Progressing)
			w.shows(deploys, test.fix)
			w.restart()
			c.to(rollout.Succeeded)
			w.shows(alerts, "checkout succeeded")
			w.eventually("the fault", func() bool { return len(w.delivery.Faults()) == 1 })
			assert.Contains(t, w.delivery.Faults()[0], test.fix)

			require.NoError(t, w.slack.ChangeChannel("team", func(c *slackstub.Channel) { c.Archived, c.BotAbsent = false, false }))
			w.settle()
			assert.Contains(t, w.thread("team").Root.Visible(), "checkout succeeded")
			assert.Contains(t, w.thread(deploys).Root.Visible(), "cannot post in C0TEAM")
			assert.Empty(t, w.delivery.Faults())
		})
	}
}

func TestBrokenDefaultChannelIsReportedElsewhere(t *testing.T) {
	t.Parallel()
	w := newWorld(t, routes(config.Route{FailuresOnly: true, Channels: []string{alerts}}))
	require.NoError(t, w.slack.RemoveBot(deploys))
	w.change("checkout", 2).to(rollout.Progressing)
	w.shows(alerts, "/invite")
}

func TestCorrectingARouteMovesWhatWaits(t *testing.T) {
	t.Parallel()
	w := newWorld(t, routes(config.Route{Channels: []string{"#alrets"}}))
	w.change("checkout", 2).to(rollout.Succeeded)
	w.shows(deploys, "cannot post in #alrets")
	corrected := w.cfg
	corrected.Routes = []config.Route{{Channels: []string{"#alerts"}}}
	w.router.Reload(&corrected)
	w.settle()
	assert.Contains(t, w.thread(alerts).Root.Visible(), "checkout succeeded")
	assert.Empty(t, w.delivery.Faults())
}

func TestHungChannelHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	w := newWorld(t, routes(config.Route{Channels: []string{alerts, deploys}}))
	release := w.slack.Inject(slackstub.Fault{Channel: alerts, Hang: true})
	c := w.change("checkout", 2).to(rollout.Progressing)
	w.shows(deploys, "checkout")
	c.to(rollout.Succeeded)
	w.shows(deploys, "Revision 2 succeeded")
	release()
	w.settle()
	assert.Contains(t, w.thread(alerts).Root.Visible(), "checkout succeeded")
}

func TestRefusedBlocksGoAsText(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.slack.Inject(slackstub.Fault{Method: "chat.postMessage", Times: 1, Code: "invalid_blocks"})
	w.change("checkout", 2).to(rollout.Failing)
	w.settle()
	root := w.thread(deploys).Root
	assert.Empty(t, root.Blocks)
	assert.Contains(t, root.Visible(), "checkout is failing")
}

func TestAConflictingWriteStartsAgainFromTheStore(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	release := w.slack.Inject(slackstub.Fault{Method: "chat.postMessage", Store: true, Hang: true})
	c := w.change("checkout", 2).to(rollout.Progressing)
	w.shows(deploys, "checkout")
	key := workloadPrefix + c.Workload.Digest()
	d, revision, err := w.delivery.store.Get(t.Context(), key)
	require.NoError(t, err)
	_, err = w.delivery.store.Put(t.Context(), key, d, revision)
	require.NoError(t, err)
	c.to(rollout.Succeeded)
	release()
	w.settle()
	requireReplies(t, w.thread(deploys), "succeeded")
}
