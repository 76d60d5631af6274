package e2e

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/natstest"
	"github.com/rollcall/rollcall/test/rig"
	"github.com/rollcall/rollcall/test/slackstub"
	"github.com/rollcall/rollcall/test/tools"
)

// slackValues are the keys under config that point at the stand-in, and let the on-call roll back.
func (w *world) slackValues() string {
	return fmt.Sprintf("slack: {channel: %s, api_url: %q}, access: [{users: [%s], allow: [rollback]}]", rig.Channel, w.slack.APIURL(), rig.OnCall)
}

// failAndRollBack ships a bad image, and undoes it from its thread.
func (w *world) failAndRollBack(web *kubetest.Workload) {
	w.t.Helper()
	w.ok(web.SetImage(w.ctx, "shop/web:v2-crash"))
	bad := w.thread("web is failing", "CrashLoopBackOff", "[Roll back to 1]")
	w.press(rig.OnCall, w.press(rig.OnCall, bad.Root, "Roll back", "from revision 2 to 1"), "Confirm", "started a rollback")
	w.thread("web is rolled back to revision 1")
}

func TestChartWithNoValuesOnlyWatches(t *testing.T) {
	w := newWorld(t)
	web := w.deploy(kubetest.Deployment("web", 1, "shop/web:v1"))
	release := w.installChart("")
	pod := release.launchPod()
	release.awaitProbes(pod)
	w.ok(pod.WaitReady(w.ctx))

	w.ok(web.SetImage(w.ctx, "shop/web:v2-crash"))
	target := "default/" + w.kubeNS + "/web"
	release.exec(pod, 1, "wait --fail-fast "+target, "web is failing", "CrashLoopBackOff")
	release.exec(pod, 1, "rollback --yes "+target, "read-only")
	assert.False(t, release.may("patch", "deployments", w.kubeNS))
	assert.False(t, release.may("list", "secrets", release.namespace))

	// Rules are reloaded in place, and any other setting takes a new pod.
	before := release.live.Spec.Template
	release.upgrade("config: {auto_rollback: [{after: 5m}]}")
	assert.Equal(t, before, release.live.Spec.Template)
	release.upgrade("config: {log: {level: debug}}")
	assert.NotEqual(t, before, release.live.Spec.Template)
}

func TestChartTakesSignedCommandsWhileAClusterIsAway(t *testing.T) {
	w := newWorld(t)
	web := w.deploy(kubetest.Deployment("web", 1, "shop/web:v1"))
	ports, err := tools.FreePorts(1)
	w.ok(err)
	release := w.installChart(fmt.Sprintf(`
cluster: {name: prod, namespaces: [%s], actions: true, resources: [{group: example.com, kind: Proxy, plural: proxies, done: self.status.up}]}
config: {%s, clusters: [{name: away, nomad: {address: "http://%s"}}]}
secrets: {SLACK_BOT_TOKEN: %q, SLACK_SIGNING_SECRET: %q, NATS_SUBSCRIBER_PASSWORD: chosen}
nats: {exposeTo: [subscriber]}
ingress: {enabled: true, host: rollcall.example.com, className: nginx, tlsSecret: tls}
networkPolicy:
  enabled: true
  httpFrom: [{podSelector: {matchLabels: {app: ingress}}}]
  natsFrom: [{podSelector: {matchLabels: {app: subscriber}}}]
`, w.kubeNS, w.slackValues(), tools.Loopback(ports[0]), slackstub.BotToken, slackstub.SigningSecret))
	pod := release.launchPod()
	w.slack.SetAppURL("http://" + pod.HTTP)
	w.eventually(func() error {
		if body, err := pod.Get(w.ctx, "/readyz"); !strings.HasPrefix(body, "cluster away: ") || strings.Count(body, "\n") != 1 {
			return errors.Join(err, errors.New("only the cluster that is away should be unready"))
		}
		return nil
	})
	release.awaitProbes(pod)
	w.failAndRollBack(web)
	assert.False(t, release.may("list", "deployments", "default"))
	assert.Contains(t, pod.Log(), "no kind Proxy in group example.com")

	subscriber, err := nats.Connect(pod.NATS, nats.UserInfo("subscriber", "chosen"))
	w.ok(err)
	subscriber.Close()
	assert.Equal(t, "/slack/commands /slack/interactions", release.kubectl("get", "ingress/rollcall", "-o=jsonpath={..path}"))
	assert.Equal(t, "http nats ingress subscriber", release.kubectl("get", "networkpolicy/rollcall", "-o=jsonpath={..port} {..from..app}"))
}

func TestChartAsHubsAndAnAgent(t *testing.T) {
	w := newWorld(t)
	web := w.deploy(kubetest.Deployment("web", 1, "shop/web:v1"))
	servers := natstest.Start(t, natstest.Options{Accounts: true, Agents: []string{"prod"}})

	hub := w.installChart(fmt.Sprintf("{mode: hub, existingSecret: mine, config: {%s, nats: {url: %q, user: %s}}}", w.slackValues(), servers.URL(), natstest.Hub))
	_, err := kube.Core.Secrets(hub.namespace).Create(w.ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "mine"},
		StringData: map[string]string{"SLACK_BOT_TOKEN": slackstub.BotToken, "SLACK_APP_TOKEN": slackstub.AppToken, "NATS_PASSWORD": natstest.Password},
	}, metav1.CreateOptions{})
	w.ok(err)
	require.EqualValues(t, 2, *hub.live.Spec.Replicas)
	first, second := hub.launchPod(), hub.launchPod()

	agent := w.installChart(fmt.Sprintf(`
mode: agent
cluster: {name: prod, namespaces: [%s], actions: true}
config: {nats: {url: %q, user: %s}}
secrets: {NATS_PASSWORD: %s}
`, w.kubeNS, servers.URL(), natstest.Agent("prod"), natstest.Password))
	agent.awaitProbes(agent.launchPod())
	// An upgrade keeps the old pod until the new one is ready, so one that stands by has to be.
	agent.awaitProbes(agent.launchPod())
	hub.awaitProbes(first)
	hub.awaitProbes(second)
	w.ok(w.slack.WaitForSocket(w.ctx))

	w.failAndRollBack(web)
	hub.exec(second, 0, "history web", "succeeded", "failed")
	assert.Len(t, w.slack.Threads(rig.Channel), 1)
	assert.False(t, hub.may("list", "deployments", w.kubeNS))
	assert.Empty(t, hub.kubectl("get", "persistentvolumeclaims", "-o=name"))
}

var documentedRole = regexp.MustCompile("(?s)metadata: \\{name: rollcall-([\\w-]+)\\}\n(rules:.*?)```")

func TestChartGrantsTheDocumentedRights(t *testing.T) {
	w := newWorld(t)
	documented := w.documentedRoles()
	documented["flux"] = []rbacv1.PolicyRule{{APIGroups: []string{"helm.toolkit.fluxcd.io"}, Resources: []string{"helmreleases"}, Verbs: []string{"list", "watch"}}}
	untried := maps.Clone(documented)
	for values, roles := range map[string][]string{
		"":                         {"watch", "watch-custom"},
		"cluster: {actions: true}": {"watch", "watch-custom", "act", "act-custom"},
		"cluster: {logs: true}":    {"watch", "watch-custom", "logs"},
		"cluster: {plans: true}":   {"watch", "watch-custom", "plans"},

		"{cluster: {actions: true}, rbac: {customKinds: false}}":                     {"watch", "act"},
		"cluster: {resources: [{group: helm.toolkit.fluxcd.io, kind: HelmRelease}]}": {"watch", "watch-custom", "flux"},
	} {
		var want []rbacv1.PolicyRule
		for _, name := range roles {
			want = append(want, documented[name]...)
			delete(untried, name)
		}
		rendered, err := w.helm(values, "template", "--show-only=templates/rbac.yaml")
		w.ok(err)
		var granted []rbacv1.PolicyRule
		for object := range strings.SplitSeq(rendered, "---\n") {
			var role rbacv1.ClusterRole
			w.ok(yaml.Unmarshal([]byte(object), &role))
			granted = append(granted, role.Rules...)
		}
		assert.ElementsMatch(t, want, granted, values)
		assert.NotRegexp(t, `secrets|\*`, rendered)
	}
	assert.Empty(t, untried, "the chart has no value for these roles")
}

func TestChartServiceMonitorSelectsTheService(t *testing.T) {
	w := newWorld(t)
	rendered, err := w.helm("serviceMonitor: {enabled: true, labels: {release: prometheus}}", "template",
		"--show-only=templates/service.yaml", "--show-only=templates/servicemonitor.yaml")
	w.ok(err)
	var service corev1.Service
	var monitor struct {
		Metadata metav1.ObjectMeta
		Spec     struct {
			JobLabel  string
			Selector  metav1.LabelSelector
			Endpoints []struct{ Port string }
		}
	}
	objects := yaml.NewYAMLToJSONDecoder(strings.NewReader(strings.TrimPrefix(rendered, "---\n")))
	w.ok(errors.Join(objects.Decode(&service), objects.Decode(&monitor)))
	assert.Equal(t, "prometheus", monitor.Metadata.Labels["release"])
	assert.Equal(t, service.Spec.Selector, monitor.Spec.Selector.MatchLabels)
	assert.Subset(t, service.Labels, monitor.Spec.Selector.MatchLabels)
	assert.Equal(t, "rollcall", service.Labels[monitor.Spec.JobLabel])
	assert.Equal(t, service.Spec.Ports[0].Name, monitor.Spec.Endpoints[0].Port)
}

func TestChartRefusesValuesThatCannotWork(t *testing.T) {
	w := newWorld(t)
	const external = "config: {nats: {url: 'nats://nats:4222'}}"
	for values, remedy := range map[string]string{
		"mode: hubs":                 "all-in-one",
		"cluster: {action: true}":    "'action' not allowed",
		"mode: hub":                  "set config.nats.url",
		"replicas: 2":                "cannot share the embedded",
		"mode: agent\n" + external:   "set cluster.name",
		"config: {data_dir: /data}":  "remove them from config",
		"ingress: {enabled: true}":   "set ingress.host",
		"nats: {exposeTo: [reader]}": "NATS_READER_PASSWORD",

		"{existingSecret: mine, secrets: {A: b}}":                           "remove one of them",
		"{networkPolicy: {enabled: true}, serviceMonitor: {enabled: true}}": "networkPolicy.httpFrom",
	} {
		_, err := w.helm(values, "template")
		assert.ErrorContains(t, err, remedy, values)
	}
}
