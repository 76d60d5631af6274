package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/natstest"
	"github.com/rollcall/rollcall/test/rig"
	"github.com/rollcall/rollcall/test/slackstub"
	"github.com/rollcall/rollcall/test/tools"
)

const reportLostSoon = "watch: {report_lost_after: 1s}"

func TestALostClusterIsReportedOnceThroughARestart(t *testing.T) {
	w := newWorld(t)
	web := w.deploy(kubetest.Deployment("web", 1, "shop/web:v1"))
	ports, err := tools.FreePorts(1)
	w.ok(err)
	proxy := toxiproxy.NewProxy(toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop()), "prod", tools.Loopback(ports[0]), kube.Address)
	w.ok(proxy.Start())
	t.Cleanup(proxy.Stop)
	w.kubeconfig, err = kube.KubeconfigVia(proxy.Listen)
	w.ok(err)
	w.serve(reportLostSoon)

	proxy.Stop()
	w.thread("cannot see cluster prod")
	w.ask(rig.Viewer, "status web", "Stale:", "cannot see cluster prod")
	w.pageShows(w.Rollcall, "/readyz", "cluster prod: ")
	w.pageShows(w.Rollcall, "/metrics", `rollcall_watcher_up{cluster="prod"} 0`, `rollcall_watcher_up{cluster="edge"} 1`)

	w.Kill()
	w.ok(web.SetImage(w.ctx, "shop/web:v2"))
	w.ok(w.Launch())
	w.eventually(func() error { return lacks(w.Run(w.ctx, "status", "web").String(), "Stale:") })
	w.ok(proxy.Start())
	w.thread("Cluster prod is back")
	w.thread("web succeeded")
	require.NotContains(t, w.cli(0, "status web").Stdout, "Stale")
	require.Equal(t, 1, strings.Count(w.slack.Transcript(), "cannot see cluster prod"))
	require.Equal(t, 1, strings.Count(w.slack.Transcript(), "Cluster prod is back"))
}

// fleet is processes that meet on an external NATS server.
type fleet struct {
	*world
	server *natstest.Cluster
}

func newFleet(t *testing.T) fleet {
	return fleet{newWorld(t), natstest.Start(t, natstest.Options{Accounts: true, Agents: []string{"prod"}})}
}

// launch starts a process, which takes Slack's requests over HTTP if it is a hub.
func (f fleet) launch(user string, sections ...string) *rig.Rollcall {
	r, err := rig.New(binary, f.t.TempDir())
	f.ok(err)
	r.Env = append(r.Env, "NATS_PASSWORD="+natstest.Password, "NOMAD_TOKEN="+nomad.Token)
	if user == natstest.Hub {
		r.Env, sections = append(r.Env, f.slack.HTTPEnv()...), append(sections, f.slack.Section())
	}
	f.ok(r.Configure(append(sections, "log: {level: debug}", fmt.Sprintf("nats: {url: %q, user: %s}", f.server.URL(), user))...))
	f.ok(r.Launch())
	f.t.Cleanup(func() {
		assert.NoError(f.t, r.Stop())
		f.keepsSecrets(r.Log(), natstest.Password)
	})
	return r
}

func (f fleet) agent() *rig.Rollcall {
	return f.launch(natstest.Agent("prod"), "agent: true",
		fmt.Sprintf("clusters: [{name: prod, kubernetes: {kubeconfig: %q, namespaces: [%s]}}]", f.kubeconfig, f.kubeNS))
}

func (f fleet) ready(r *rig.Rollcall) *rig.Rollcall {
	f.t.Helper()
	f.ok(r.WaitReady(f.ctx))
	return r
}

func TestReplicasTakeOverAndAnyTakesACommand(t *testing.T) {
	f := newFleet(t)
	web := f.deploy(kubetest.Deployment("web", 1, "shop/web:v1"))
	hub, agent := f.ready(f.launch(natstest.Hub, onCallMayAct)), f.ready(f.agent())
	f.pageShows(hub, "/metrics", "rollcall_hub_leading 1")
	spareHub, spareAgent := f.launch(natstest.Hub, onCallMayAct), f.agent()
	f.ready(spareHub)
	f.ready(spareAgent)

	f.ok(web.SetImage(f.ctx, "shop/web:v2-crash"))
	bad := f.thread("web is failing")
	f.slack.SetAppURL("http://" + spareHub.HTTP)
	f.ask(rig.Viewer, "status web", "is failing")
	f.slack.SetAppURL("http://" + hub.HTTP)
	preview := f.press(rig.OnCall, bad.Root, "Roll back", "from revision 2 to 1")

	hub.Kill()
	agent.Kill()
	f.pageShows(spareAgent, "/metrics", `rollcall_watcher_up{cluster="prod"} 1`)
	f.slack.SetAppURL("http://" + spareHub.HTTP)
	f.press(rig.OnCall, preview, "Confirm", "started a rollback to revision 1")
	require.Equal(t, bad.Root.TS, f.thread("web is rolled back to revision 1").Root.TS)
	require.Equal(t, 1, strings.Count(f.inThread("Rolled back to revision 1").Visible(), "started a rollback"))
}

func TestAQuietAgentIsReportedAndItsNameIsItsOwn(t *testing.T) {
	f := newFleet(t)
	f.deploy(kubetest.Deployment("web", 1, "shop/web:v1"))
	hub, agent := f.ready(f.launch(natstest.Hub, "watch: {report_lost_after: 5s}")), f.ready(f.agent())
	f.slack.SetAppURL("http://" + hub.HTTP)

	other := f.launch(natstest.Agent("prod"), "agent: true", fmt.Sprintf("clusters: [{name: prod, nomad: {address: %q}}]", nomad.Address))
	select {
	case <-other.Process.Exited():
	case <-f.ctx.Done():
	}
	require.ErrorContains(t, other.Stop(), "cluster prod: another rollcall process already watches a different cluster")
	f.ask(rig.Viewer, "status web", "runs revision 1")

	f.ok(agent.Stop())
	f.thread("cannot see cluster prod", "its agent does not answer")
	f.ask(rig.Viewer, "status web", "Stale:", "its agent does not answer")
	f.ok(agent.Start(f.ctx))
	f.thread("Cluster prod is back")
	require.NotContains(t, f.ask(rig.Viewer, "status web").Visible(), "Stale")
	require.Len(t, f.slack.Threads(rig.Channel), 2)

	// A hub that is cut off still answers from memory, and says so.
	f.server.Stop(0)
	f.pageShows(hub, "/readyz", "disconnected from NATS")
	f.eventually(func() error { return lacks(f.ask(rig.Viewer, "list").Visible(), "Stale:", "disconnected from NATS") })
}

func TestRoutesReloadAndLeaveNoSecretInTheLog(t *testing.T) {
	const secret = "whsec_YSBzZWNyZXQgZm9yIHRoZSBlbmQtdG8tZW5kIHRlc3Qu"
	w := newWorld(t)
	for _, name := range []string{"shop", "incidents", "team-search", "later"} {
		w.slack.AddChannel(slackstub.Channel{Name: name})
	}
	hookURL, hooked := startWebhook(t, secret)
	configure := func(routes string) {
		w.ok(w.Configure(w.clusters(), w.slack.Section(), `  team_channels: ["#team-*"]`, "log: {level: debug}", onCallMayAct,
			fmt.Sprintf("webhooks: [{name: pager, url: %q, secret_env: PAGER_SECRET}]", hookURL), "routes:", routes))
	}
	configure(`  - {match: {name: "cart*"}, channels: ["#shop"]}
  - {failures_only: true, channels: ["#incidents"], mention: [` + rig.OnCall + `], webhooks: [pager]}`)
	w.Env = slices.Concat(w.Env, w.slack.SocketEnv(), []string{"PAGER_SECRET=" + secret})
	w.cli(0, "check --route prod/shop/deployment/cart", "#shop", "#incidents (calling "+rig.OnCall+")", "pager")
	w.start()

	create := func(name, image string, annotations map[string]string) {
		deployment := kubetest.Deployment(name, 1, image)
		deployment.Annotations = annotations
		_, err := kube.Create(w.ctx, w.kubeNS, deployment)
		w.ok(err)
	}
	create("muted", "shop/muted:v1-crash", map[string]string{"rollcall/mute": "true"})
	require.Equal(t, "muted", w.next(hooked).Workload.Name, "muting is for Slack alone")
	create("cart", "shop/cart:v1-crash", nil)
	create("search", "shop/search:v1", map[string]string{"rollcall/channel": "#team-search"})
	create("stray", "shop/stray:v1", map[string]string{"rollcall/channel": "#incidents"})
	require.Equal(t, rollout.Failing, w.next(hooked).State)
	w.onlyThread("shop", "cart is failing")
	require.Equal(t, []string{rig.OnCall}, w.onlyThread("incidents", "cart is failing").Root.Notified)
	w.onlyThread("team-search", "search succeeded")
	w.onlyThread("deploys", "stray succeeded")

	configure(`  - {channels: ["#later"]}`)
	w.eventually(func() error { return lacks(w.Log(), "reloaded routes") })
	configure(`  - {chanels: ["#shop"]}`)
	w.eventually(func() error { return lacks(w.Log(), "the old rules still are", "chanels") })
	w.ask(rig.Viewer, "", "the old rules still are", "chanels")
	create("cart-two", "shop/cart:v1", nil)
	w.onlyThread("later", "cart-two succeeded")
	w.onlyThread("shop", "cart is failing")

	w.press(rig.OnCall, w.ask(rig.OnCall, "pause muted"), "Confirm", "paused")
	w.slack.Inject(slackstub.Fault{Method: "chat.postMessage", Times: 1, Status: http.StatusTooManyRequests})
	create("last", "shop/last:v1", nil)
	w.pageShows(w.Rollcall, "/metrics",
		`rollcall_rollouts{cluster="prod",state="failing"} 2`, `rollcall_state_changes_total{cluster="prod",state="succeeded"} 4`,
		`rollcall_rollout_duration_seconds_count{cluster="prod",state="succeeded"} 4`, "rollcall_slack_delivery_lag_seconds_count",
		`rollcall_slack_calls_total{method="chat.postMessage",outcome="ok"}`, "rollcall_slack_refusals_total{",
		`rollcall_webhook_deliveries_total{outcome="delivered",webhook="pager"} 2`, `rollcall_actions_total{outcome="applied",verb="pause"} 1`)
	metrics, err := w.Get(w.ctx, "/metrics")
	w.ok(err)
	require.NotContains(t, metrics, "cart", "no label grows with the workloads")
	require.NotContains(t, metrics, w.kubeNS+`"`)

	w.ok(w.Stop())
	w.shows(w.Log(), "level=DEBUG")
	w.keepsSecrets(w.Log(), secret, hookURL)
}

// startWebhook returns a URL, and the rollouts that are sent to it with a good signature.
func startWebhook(t *testing.T, secret string) (string, <-chan rollout.Rollout) {
	verifier, err := standardwebhooks.NewWebhook(secret)
	require.NoError(t, err)
	received := make(chan rollout.Rollout, 100)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, readErr := io.ReadAll(r.Body)
		event, parseErr := rollout.ParseEvent(body)
		if assert.NoError(t, errors.Join(readErr, parseErr, verifier.Verify(body, r.Header))) {
			received <- event.Data
		}
	}))
	t.Cleanup(server.Close)
	return server.URL + "/a-secret-path", received
}

func (w *world) next(rollouts <-chan rollout.Rollout) (r rollout.Rollout) {
	w.t.Helper()
	select {
	case r = <-rollouts:
	case <-w.ctx.Done():
		w.ok(context.Cause(w.ctx))
	}
	return r
}

// onlyThread waits until a channel has one thread, whose root shows the text.
func (w *world) onlyThread(channel, text string) (thread slackstub.Thread) {
	w.t.Helper()
	w.eventually(func() error {
		threads := w.slack.Threads(channel)
		if len(threads) != 1 {
			return fmt.Errorf("#%s has %d threads", channel, len(threads))
		}
		thread = threads[0]
		return lacks(thread.Root.Visible(), text)
	})
	return thread
}

// pageShows waits until one of a process's pages shows all the texts, with any status.
func (w *world) pageShows(r *rig.Rollcall, path string, texts ...string) {
	w.t.Helper()
	w.eventually(func() error {
		page, _ := r.Get(w.ctx, path)
		return lacks(page, texts...)
	})
}

func (w *world) keepsSecrets(log string, others ...string) {
	w.t.Helper()
	for _, secret := range append(others, slackstub.BotToken, slackstub.AppToken, slackstub.SigningSecret, nomad.Token, kube.Config.BearerToken) {
		assert.NotContains(w.t, log, secret)
	}
}

// lacks returns an error unless text has all the parts.
func lacks(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is not in:\n%s", part, text)
		}
	}
	return nil
}
