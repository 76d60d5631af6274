package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/test/rig"
)

// Each example runs with rollcall killed at every boundary, is rolled back, and
// runs again undisturbed. Both runs must make the same writes and leave the same state.

// begin starts a run from Slack. The answer is not awaited, since it may be lost with the process.
func (p *planWorld) begin(line string, previewed ...string) {
	p.t.Helper()
	preview := p.ask(rig.OnCall, "plan run "+line, previewed...)
	require.Empty(p.t, p.written())
	p.set(func() { p.mortal = true })
	_, err := p.slack.Click(p.ctx, rig.OnCall, preview, "Confirm")
	p.ok(err)
}

// survived checks that a run made each write once, in one thread, through a death
// at each of so many boundaries and on either side of each write.
func (p *planWorld) survived(name string, deaths, boundaries int, writes []string) {
	p.t.Helper()
	p.set(func() { p.mortal = false })
	require.GreaterOrEqual(p.t, deaths, boundaries+2*len(writes))
	p.revive()
	p.ok(p.WaitReady(p.ctx))
	require.Equal(p.t, writes, p.written())
	p.await(name, "1", rollout.Succeeded)
	p.thread("Plan " + name + " succeeded")
	require.Len(p.t, p.slack.Threads(rig.Channel), 1, p.slack.Transcript())
	require.Empty(p.t, p.slack.Refused())
}

// writing checks the writes that are made during a function.
func (p *planWorld) writing(writes []string, during func()) {
	p.t.Helper()
	before := p.written()
	during()
	require.Equal(p.t, append(before, writes...), p.written())
}

func TestPlanUpgradesOpenSearch(t *testing.T) {
	p := newPlanWorld(t)
	const node, dashboards = "opensearchproject/opensearch:", "opensearchproject/opensearch-dashboards:"
	dataNode := func(i int) *appsv1.Deployment {
		d := kubetest.Deployment(fmt.Sprint("data-", i), 1, node+"2.18.0")
		d.Labels["search/surplus"] = fmt.Sprint(i > 2)
		return d
	}
	for i := range 4 {
		p.deploy(dataNode(i))
	}
	p.deploy(kubetest.Deployment("dashboards", 1, dashboards+"2.18.0"))
	// Each write turns the cluster yellow for two answers, and none may be made then.
	asked := map[int]int{}
	p.health = func() string {
		status := "green"
		if asked[len(p.writes)]++; asked[len(p.writes)] <= 2 {
			status = "yellow"
		}
		return fmt.Sprintf(`{"cluster_name":"logs","status":%q,"number_of_data_nodes":3}`, status)
	}
	p.serveExample("opensearch.yaml")

	const line = "search from=2.18.0 version=2.19.1"
	writes := []string{"PATCH data-0", "PATCH data-1", "PATCH data-2", "PATCH dashboards", "PATCH dashboards", "PATCH dashboards", "DELETE data-3"}
	at := func(version string, replicas int32) {
		for i := range 3 {
			p.runs(fmt.Sprint("data-", i), node+version, 1)
		}
		p.runs("dashboards", dashboards+version, replicas)
		_, err := kube.Apps.Deployments(p.kubeNS).Get(p.ctx, "data-3", metav1.GetOptions{})
		require.True(t, apierrors.IsNotFound(err), err)
	}
	p.begin(line, "set data-2 to "+node+"2.19.1", "remove data-3", "bypasses the gate", "changed at once")
	// What is labelled after the preview is not pruned.
	p.deploy(unthreaded(dataNode(4)))
	p.survived("search", p.through("search", rollout.Succeeded), 10, writes)
	at("2.19.1", 3)
	p.runs("data-4", node+"2.18.0", 1)
	require.Equal(t, last(p.await("search", "1", rollout.Succeeded)).ID, last(p.await("data-1", "2", rollout.Succeeded)).PartOf)

	p.cli(0, "plan rollback search --yes", "data-3 was removed, and is not brought back", "has rolled back run 1")
	at("2.18.0", 1)
	writes[len(writes)-1] = "DELETE data-4"
	p.writing(writes, func() { p.cli(0, "plan run "+line+" --yes", "succeeded") })
	at("2.19.1", 3)
	p.set(func() {
		for made := range len(p.writes) + 1 {
			require.Greater(t, asked[made], 2, "the gate was not green after %d writes", made)
		}
	})
}

func TestPlanUpgradesAJivaVolume(t *testing.T) {
	p := newPlanWorld(t)
	const version = "openebs.io/version"
	part := func(name string, count int32, at string) *appsv1.Deployment {
		d := kubetest.Deployment(name, count, "openebs/jiva:"+at)
		d.Labels[version], d.Spec.Template.Spec.Containers[0].Name = at, name+"-con"
		return d
	}
	p.deploy(part("maya-apiserver", 1, "2.12.2"))
	p.deploy(part("pvc-orders-rep", 3, "2.11.0"))
	p.deploy(part("pvc-orders-ctrl", 1, "2.11.0"))
	services := kube.Core.Services(p.kubeNS)
	_, err := services.Create(p.ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "pvc-orders-ctrl-svc", Labels: map[string]string{version: "2.11.0"}},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 9501}}},
	}, metav1.CreateOptions{})
	p.ok(err)
	asked := 0
	p.health = func() string {
		asked++
		return fmt.Sprintf(`{"data":[{"mode":"RW"},{"mode":"RW"},{"mode":%q}]}`, []string{"WO", "RW"}[min(asked/3, 1)])
	}
	p.serveExample("jiva.yaml")
	p.ask(rig.OnCall, "plan run jiva-orders from=2.10.0 version=2.12.2", "nothing was changed", "pvc-orders-rep is at 2.11.0, not 2.10.0 or 2.12.2")

	writes := []string{"PATCH pvc-orders-ctrl", "PATCH pvc-orders-rep", "PATCH pvc-orders-ctrl", "PATCH pvc-orders-ctrl", "PATCH pvc-orders-ctrl-svc"}
	p.begin("jiva-orders from=2.11.0 version=2.12.2", "scale pvc-orders-ctrl to 0", "patch service/pvc-orders-ctrl-svc")
	p.survived("jiva-orders", p.through("jiva-orders", rollout.Succeeded), 8, writes)
	at := func(want string) {
		require.Equal(t, want, p.runs("pvc-orders-rep", "openebs/jiva:"+want, 3).Labels[version])
		require.Equal(t, want, p.runs("pvc-orders-ctrl", "openebs/jiva:"+want, 1).Labels[version])
		service, err := services.Get(p.ctx, "pvc-orders-ctrl-svc", metav1.GetOptions{})
		p.ok(err)
		require.Equal(t, want, service.Labels[version])
	}
	at("2.12.2")
	p.set(func() { require.GreaterOrEqual(t, asked, 3) })

	p.cli(0, "plan rollback jiva-orders --yes", "has rolled back run 1")
	at("2.11.0")
	const again = "plan run jiva-orders from=2.11.0 version=2.12.2 --yes"
	p.writing(writes, func() { p.cli(0, again, "succeeded") })
	// A rerun causes no outage.
	p.writing(nil, func() { p.cli(0, again, "nothing is left to do while it is down", "succeeded") })
	at("2.12.2")
}

func TestPlanPromotesFromNomadToKubernetes(t *testing.T) {
	p := newPlanWorld(t)
	job := nomadtest.Service(p.nomadNS, "checkout", 1, nomadtest.Healthy("${NOMAD_META_version}"))
	job.SetMeta("version", "v1.41.0")
	p.runJob(job)
	p.deploy(kubetest.Deployment("checkout", 2, "shop/checkout:v1.41.0"))
	p.serveExample("promotion.yaml")

	writes := []string{"PUT jobs", "PATCH checkout"}
	at := func(staging, prod string) {
		require.Equal(t, staging, p.liveJob("checkout").Meta["version"])
		p.runs("checkout", "shop/checkout:"+prod, 2)
	}
	p.begin("promote version=v1.42.0", "staging: patch checkout", "sets Meta.version", "now shop/checkout:v1.41.0")
	deaths := p.through("promote", rollout.AwaitingPromotion)
	// Nothing is asked during a go-ahead, so this boundary needs a death of its own.
	p.set(func() { p.dying, p.finished = true, 1 })
	p.revive()
	p.ok(p.WaitReady(p.ctx))
	p.thread("Plan promote awaits a go-ahead", "✅ staging: patch checkout · revision 1", "[Go ahead]")
	at("v1.42.0", "v1.41.0")
	// Its answer may be lost with the process.
	p.shows(p.Run(p.ctx, "plan", "resume", "--yes").String(), "Give the go-ahead to run 1 of plan promote?")
	p.survived("promote", deaths+1+p.through("promote", rollout.Succeeded), 1, writes)
	at("v1.42.0", "v1.42.0")

	p.cli(0, "plan rollback promote --yes", "has rolled back run 1")
	at("v1.41.0", "v1.41.0")
	p.writing(writes, func() {
		p.cli(0, "plan run promote version=v1.42.0 --yes --detach")
		p.await("promote", "3", rollout.AwaitingPromotion)
		p.cli(0, "plan resume promote --yes")
		p.cli(0, "wait plan/promote", "succeeded")
	})
	at("v1.42.0", "v1.42.0")
}
