package e2e

import (
	"fmt"
	"strings"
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

// bothWays runs an example undisturbed, and again with rollcall killed at every
// boundary. The same checks of the end state follow both.
func bothWays(t *testing.T, story func(p *planWorld, mortal bool)) {
	t.Parallel()
	for name, mortal := range map[string]bool{"undisturbed": false, "killed at every boundary": true} {
		t.Run(name, func(t *testing.T) { story(newPlanWorld(newWorld(t)), mortal) })
	}
}

// begin starts a run from Slack. The answer is not awaited, since it may be lost with the process.
func (p *planWorld) begin(line string, mortal bool, previewed ...string) {
	p.t.Helper()
	preview := p.ask(rig.OnCall, "plan run "+line, previewed...)
	require.Empty(p.t, p.written())
	p.set(func() { p.mortal = mortal })
	_, err := p.slack.Click(p.ctx, rig.OnCall, preview, "Confirm")
	p.ok(err)
}

// ended checks that a run made each write once, in one thread, through at least so many deaths.
func (p *planWorld) ended(name string, deaths, boundaries int, writes ...string) {
	p.t.Helper()
	p.set(func() {
		if p.mortal {
			require.GreaterOrEqual(p.t, deaths, boundaries+2*len(writes))
		}
		p.mortal = false
	})
	if p.revive() {
		deaths++
	}
	p.t.Logf("killed %d times", deaths)
	p.ok(p.WaitReady(p.ctx))
	require.Equal(p.t, writes, p.written())
	p.await(name, "1", rollout.Succeeded)
	p.thread("Plan " + name + " succeeded")
	require.Len(p.t, p.slack.Threads(rig.Channel), 1, p.slack.Transcript())
	require.Empty(p.t, p.slack.Refused())
}

func TestPlanUpgradesOpenSearch(t *testing.T) {
	bothWays(t, func(p *planWorld, mortal bool) {
		const node, dashboards = "opensearchproject/opensearch:", "opensearchproject/opensearch-dashboards:"
		for i := range 4 {
			d := kubetest.Deployment(fmt.Sprint("data-", i), 1, node+"2.18.0")
			d.Labels["search/surplus"] = fmt.Sprint(i == 3)
			p.deploy(d)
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

		p.begin("search from=2.18.0 version=2.19.1", mortal, "set data-2 to "+node+"2.19.1", "remove data-3", "bypasses the gate", "changed at once")
		p.ended("search", p.through("search", rollout.Succeeded), 10,
			"PATCH data-0", "PATCH data-1", "PATCH data-2", "PATCH dashboards", "PATCH dashboards", "PATCH dashboards", "DELETE data-3")
		for i := range 3 {
			p.runs(fmt.Sprint("data-", i), node+"2.19.1", 1)
		}
		p.runs("dashboards", dashboards+"2.19.1", 3)
		_, err := kube.Apps.Deployments(p.kubeNS).Get(p.ctx, "data-3", metav1.GetOptions{})
		require.True(p.t, apierrors.IsNotFound(err), err)
		p.set(func() {
			for writes := range 8 {
				require.Greater(p.t, asked[writes], 2, "the gate was not green after %d writes", writes)
			}
		})
		require.Equal(p.t, last(p.await("search", "1", rollout.Succeeded)).ID, last(p.await("data-1", "2", rollout.Succeeded)).PartOf)
	})
}

func TestPlanUpgradesAJivaVolume(t *testing.T) {
	bothWays(t, func(p *planWorld, mortal bool) {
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
		p.begin("jiva-orders from=2.11.0 version=2.12.2", mortal, "scale pvc-orders-ctrl to 0", "patch service/pvc-orders-ctrl-svc")
		p.ended("jiva-orders", p.through("jiva-orders", rollout.Succeeded), 8, writes...)
		at := func(want string) {
			require.Equal(p.t, want, p.runs("pvc-orders-rep", "openebs/jiva:"+want, 3).Labels[version])
			require.Equal(p.t, want, p.runs("pvc-orders-ctrl", "openebs/jiva:"+want, 1).Labels[version])
			service, err := services.Get(p.ctx, "pvc-orders-ctrl-svc", metav1.GetOptions{})
			p.ok(err)
			require.Equal(p.t, want, service.Labels[version])
		}
		at("2.12.2")
		p.set(func() { require.GreaterOrEqual(p.t, asked, 3) })
		if mortal {
			return
		}

		p.cli(0, "plan rollback jiva-orders --yes", "has rolled back run 1")
		at("2.11.0")
		p.cli(0, "plan run jiva-orders from=2.11.0 version=2.12.2 --yes", "succeeded")
		// A rerun causes no outage.
		before := p.written()
		p.cli(0, "plan run jiva-orders from=2.11.0 version=2.12.2 --yes", "nothing is left to do while it is down", "succeeded")
		require.Equal(p.t, before, p.written())
		at("2.12.2")
	})
}

func TestPlanPromotesFromNomadToKubernetes(t *testing.T) {
	bothWays(t, func(p *planWorld, mortal bool) {
		job := nomadtest.Service(p.nomadNS, "checkout", 1, nomadtest.Healthy("${NOMAD_META_version}"))
		job.SetMeta("version", "v1.41.0")
		p.runJob(job)
		p.deploy(kubetest.Deployment("checkout", 2, "shop/checkout:v1.41.0"))
		p.serveExample("promotion.yaml")

		p.begin("promote version=v1.42.0", mortal, "staging: patch checkout", "sets Meta.version", "now shop/checkout:v1.41.0")
		deaths := p.through("promote", rollout.AwaitingPromotion)
		if mortal {
			// Nothing is asked during a go-ahead, so this boundary needs a death of its own.
			p.set(func() { p.dying, p.finished = true, 1 })
			p.revive()
			deaths++
		}
		require.Equal(p.t, "v1.42.0", p.liveJob("checkout").Meta["version"])
		p.runs("checkout", "shop/checkout:v1.41.0", 2)
		p.ok(p.WaitReady(p.ctx))
		p.thread("Plan promote awaits a go-ahead", "✅ staging: patch checkout · revision 1", "[Go ahead]")
		// Its answer may be lost with the process.
		result := p.Run(p.ctx, strings.Fields("plan resume --yes")...)
		p.shows(result.String(), "Give the go-ahead to run 1 of plan promote?")

		p.ended("promote", deaths+p.through("promote", rollout.Succeeded), 1, "PUT jobs", "PATCH checkout")
		p.runs("checkout", "shop/checkout:v1.42.0", 2)
		require.EqualValues(p.t, 1, *p.liveJob("checkout").Version)
		if !mortal {
			p.cli(0, "plan rollback promote --yes", "has rolled back run 1")
			require.Equal(p.t, "v1.41.0", p.liveJob("checkout").Meta["version"])
			p.runs("checkout", "shop/checkout:v1.41.0", 2)
		}
	})
}
