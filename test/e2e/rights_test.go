package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/bot"
	"github.com/rollcall/rollcall/bot/command"
	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/test/rig"
	"github.com/rollcall/rollcall/test/slackstub"
)

const (
	warRoom    = "C0WARROOM01"
	responders = "S0RESPOND01"
	// The people whom the rules below give one thing each.
	byGroup   = "U0BYGROUP01"
	byLabel   = "U0BYLABEL01"
	byPlace   = "U0BYPLACE01"
	byChannel = "U0BYCHANNEL"
)

func TestRights(t *testing.T) {
	w := newLeastWorld(t)
	w.slack.AddChannel(slackstub.Channel{ID: warRoom, Name: "war-room"})
	for _, id := range []string{byGroup, byLabel, byPlace, byChannel} {
		w.slack.AddUser(slackstub.User{ID: id, Name: strings.ToLower(id)})
	}
	w.slack.SetGroup(responders, byGroup)
	labelled := kubetest.Deployment("web", 1, "web:v1")
	labelled.Labels = map[string]string{"team": "shop"}
	web, vault := w.deploy(labelled), w.deploy(unthreaded(kubetest.Deployment("vault", 1, "vault:v1")))
	job := nomadtest.Service(w.nomadNS, "vault", 1, nomadtest.Healthy("v0"))
	w.runJob(job)

	write := func(rules ...string) {
		clusters := strings.Replace(w.clusters(), "name: edge,", "name: edge, read_only: true,", 1)
		w.ok(w.Configure(clusters, w.slack.Section(), "access:\n  - "+strings.Join(rules, "\n  - ")))
	}
	allow := func(rules ...string) { w.reloaded(func() { write(rules...) }) }
	w.Env = append(w.Env, w.slack.HTTPEnv()...)
	w.slack.SetAppURL("http://" + w.HTTP)
	write(
		"{users: ["+rig.OnCall+"], allow: [rollback, restart, freeze, logs]}",
		`{users: ["*"], allow: [pause], match: {name: "we*"}}`,
		"{groups: ["+responders+"], allow: [restart], match: {cluster: prod}}",
		"{users: ["+byLabel+"], allow: [restart], match: {labels: {team: shop}}}",
		"{users: ["+byPlace+"], allow: [restart, freeze], match: {cluster: prod, namespace: "+w.kubeNS+"}}",
		"{users: ["+byChannel+"], channels: ["+warRoom+"], allow: [restart]}",
	)
	w.ok(w.Start(w.ctx))
	w.ok(web.SetImage(w.ctx, "web:v2-crash"))
	hidden := w.rollTo(vault, "v2-pull", "2", rollout.Failing)
	root := w.thread("web is failing", "[Logs]", "[Pause]").Root

	w.scene("rules", func(w *world) {
		const allowed, denied = "[Confirm", "You are not allowed"
		for _, c := range []struct{ user, line, want string }{
			{rig.Viewer, "pause web", allowed},
			{rig.Viewer, "pause prod/vault", denied},
			{rig.Viewer, "restart web", "users: [" + rig.Viewer + "] and allow: [restart]"},
			{byGroup, "restart prod/vault", allowed},
			{byGroup, "restart edge/vault", denied},
			{byGroup, "rollback web", denied},
			{byLabel, "restart web", allowed},
			{byLabel, "restart prod/vault", denied},
			{byPlace, "restart web", allowed},
			{byPlace, "freeze prod/" + w.kubeNS + " --for 1h why", allowed},
			{byPlace, "freeze prod/another --for 1h why", denied},
			{byPlace, "freeze prod --for 1h why", denied},
			{byChannel, "restart web", "holds only in #war-room"},
			{rig.OnCall, "restart vault", "is ambiguous"},
			{rig.OnCall, "restart edge/vault", "cluster edge is read-only"},
		} {
			w.ask(c.user, c.line, c.want)
		}
		request, err := w.slack.Command(w.ctx, byChannel, warRoom, "restart web")
		w.ok(err)
		_, err = request.AnswerContaining(w.ctx, allowed)
		w.ok(err)
		w.cli(1, "restart edge/vault --yes", "read-only")
		w.ask(rig.Viewer, "audit edge/vault", "refused", byGroup, "read-only")
	})
	w.scene("logs", func(w *world) {
		w.hides(w.press(rig.Viewer, root, "Logs", "not allowed logs").Visible(), kubetest.CrashLogLine)
		require.True(w.t, w.press(rig.OnCall, root, "Logs", kubetest.CrashLogLine).Ephemeral())
		require.Equal(w.t, rig.OnCall, w.awaitAttempt("web", "shown")[0].By.SlackID)
	})
	w.scene("outsiders", func(w *world) {
		for _, label := range []string{"Pause", "Details"} {
			require.Empty(w.t, w.press(rig.Outsider, root, label, "only people in the workspace").Buttons)
		}
		w.ask(rig.OnCall, "audit", "refused · pause", rig.Outsider, "from another workspace")
	})
	w.scene("requests that Slack did not send", forgedRequests)
	w.scene("a reader's credential", readerCannotAct)

	w.scene("at the click, labels and rules are as they are then", func(w *world) {
		relabelled, revoked := w.ask(byLabel, "restart web"), w.ask(byPlace, "restart web")
		w.ok(web.Patch(w.ctx, `{"metadata":{"labels":{"team":"mail"}}}`))
		w.eventually(func() error {
			if team := decode[rollout.Rollout](w, "status web").Labels["team"]; team != "mail" {
				return fmt.Errorf("the team is %s", team)
			}
			return nil
		})
		w.press(byLabel, relabelled, "Confirm", "not allowed restart")
		allow(
			"{users: ["+rig.OnCall+"], allow: [read, audit, freeze]}",
			"{users: ["+rig.Viewer+"], allow: [read, audit, freeze], match: {cluster: prod, name: web}}",
		)
		w.press(byPlace, revoked, "Confirm", "not allowed restart")
	})

	w.scene("scoped reading", func(w *world) {
		w.confirmed(w.ask(rig.OnCall, "freeze prod/"+w.kubeNS+"/vault --for 1h rotating keys"))
		w.confirmed(w.ask(rig.OnCall, "freeze prod --for 1h a sale"))
		w.ok(os.WriteFile(w.ConfigFile(), []byte("vault: true\n"), 0o600))
		w.eventually(func() error {
			if answer := w.ask(rig.OnCall, "").Visible(); !strings.Contains(answer, `"vault"`) {
				return fmt.Errorf("the overview has no fault: %s", answer)
			}
			return nil
		})
		for line, want := range map[string]string{
			"": "needs attention", "list --all": "web is failing", "list --json": "web", "audit --limit 200": "restart", "audit --limit 200 --json": "restart",
			"freeze": "a sale", "freeze --json": "a sale", "unfreeze web": "a sale", "status vaul": "No workload", "status " + hidden.ID.Short(): "No workload",
		} {
			w.hides(w.ask(rig.Viewer, line, want).Visible(), "vault", "rotating keys")
		}
		for _, verb := range []string{"status", "history", "diff", "logs", "audit", "rollback"} {
			w.hides(w.ask(rig.Viewer, verb+" vault", "No workload or rollout matches").Visible(), w.kubeNS, w.nomadNS)
		}
		w.ask(rig.OnCall, "status vaul", "did you mean")
		w.press(rig.Second, root, "Details", "No workload")
		w.ask(rig.Second, "audit", "not allowed audit")
		w.ask(rig.Second, "freeze", "0 freezes")
	})

	w.scene("approvals", func(w *world) {
		const needsTwo = "{groups: [" + responders + "], users: [" + rig.Second + "], allow: [rollback], approval: true}"
		allow(needsTwo, "{users: ["+rig.OnCall+"], allow: [rollback], approval: true}")
		seek := func(user, target string) slackstub.Message {
			preview := w.ask(user, "rollback "+target, "A second person has to approve", "everyone in it")
			request := w.press(user, preview, "Confirm", "needs a second person's approval", "[Confirm and approve]")
			require.False(w.t, request.Ephemeral())
			require.False(w.t, slices.ContainsFunc(w.slack.Ephemerals(user, rig.Channel), func(m slackstub.Message) bool { return m.TS == preview.TS }), "the private preview stays")
			return request
		}
		ends := func(request, answer slackstub.Message) {
			require.Equal(w.t, request.TS, answer.TS)
			require.Empty(w.t, answer.Buttons)
		}
		revoked, request, overtaken := seek(rig.OnCall, "web"), seek(byGroup, "web"), seek(byGroup, "web")
		allow(needsTwo)
		w.press(rig.Second, revoked, "Confirm", "oncall asked for this and is no longer allowed")
		ends(revoked, w.press(rig.Second, revoked, "Cancel", "Cancelled by second"))
		w.shows(w.awaitAttempt("web", "cancelled")[0].Detail, rig.OnCall)

		for user, want := range map[string]string{byGroup: "a second person has to approve", rig.Viewer: "not allowed", rig.Outsider: "only people in the workspace"} {
			require.True(w.t, w.press(user, request, "Confirm", want).Ephemeral())
		}
		w.press(rig.Viewer, request, "Cancel", "not allowed")
		w.runsTag(web, "v2-crash")

		ends(request, w.press(rig.Second, request, "Confirm", "started a rollback to revision 1", "approved by second"))
		w.inThread("web is rolled back", "approved by second")
		ends(overtaken, w.press(rig.Second, overtaken, "Confirm", "Nothing was done", "For a fresh preview"))
		entry := w.awaitAttempt("web", "applied")[0]
		require.Equal(w.t, []string{byGroup, rig.Second}, []string{entry.By.SlackID, entry.Approver.SlackID})
	})
}

func forgedRequests(w *world) {
	post := func(secret string, at time.Time, reason, padding string) int {
		body := url.Values{
			"command": {"/rollout"}, "text": {"restart web --reason " + reason}, "padding": {padding},
			"team_id": {slackstub.TeamID}, "user_id": {rig.OnCall}, "channel_id": {rig.Channel},
		}.Encode()
		request, err := http.NewRequestWithContext(w.ctx, http.MethodPost, "http://"+w.HTTP+"/slack/commands", strings.NewReader(body))
		w.ok(err)
		request.Header = slackstub.SignedHeader(secret, at, body)
		response, err := http.DefaultClient.Do(request)
		w.ok(err)
		w.ok(response.Body.Close())
		return response.StatusCode
	}
	require.Equal(w.t, http.StatusUnauthorized, post("another secret", time.Now(), "forged", ""))
	require.Equal(w.t, http.StatusUnauthorized, post(slackstub.SigningSecret, time.Now().Add(-10*time.Minute), "stale", ""))
	require.Equal(w.t, http.StatusRequestEntityTooLarge, post(slackstub.SigningSecret, time.Now(), "oversized", strings.Repeat("x", 257<<10)))
	require.Equal(w.t, http.StatusOK, post(slackstub.SigningSecret, time.Now(), "genuine", ""))
	w.eventually(func() error {
		record := w.cli(0, "audit web --limit 200").Stdout
		w.hides(record, "forged", "stale", "oversized")
		if !strings.Contains(record, "genuine") {
			return fmt.Errorf("the signed request is not on record: %s", record)
		}
		return nil
	})
}

func readerCannotAct(w *world) {
	file := filepath.Join(w.t.TempDir(), "reader.yaml")
	w.ok(os.WriteFile(file, fmt.Appendf(nil, "data_dir: %s\nnats: {url: nats://%s, user: reader, password_file: %s/reader.password}\n", w.t.TempDir(), w.NATS, w.DataDir()), 0o600))
	id := strings.TrimPrefix(w.ask(rig.OnCall, "restart web").Buttons[0].Value, "confirm ")
	w.cli(0, "check --frozen web --config "+file)
	for _, line := range []string{"rollback web --yes", "freeze prod --for 1h why --yes", "logs web", "confirm " + id} {
		w.cli(1, line+" --config "+file, "needs the operator's credential")
	}

	// Nor does an order pass for a query.
	cfg, err := config.Load(file, nil)
	w.ok(err)
	reader, err := bus.Dial(w.ctx, cfg)
	w.ok(err)
	defer reader.Close()
	queries := bus.Endpoint[bot.Remote, bot.Reply]{Subject: bus.QuerySubject}
	reply, err := queries.Call(w.ctx, reader, bot.Remote{Request: command.Request{Name: command.Confirm, Target: id}})
	w.ok(err)
	w.shows(reply.Message.Title.String(), "needs the operator's credential")
}
