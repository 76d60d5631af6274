package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
)

func TestAutomaticRollback(t *testing.T) {
	w := newLeastWorld(t)
	api := w.meddleWithKubernetes()
	w.serve(`auto_rollback: [{match: {name: "ruled-*"}, after: 1s}]`)
	preferring := func(name, patience string) kubetest.Object {
		return annotated(kubetest.Deployment(name, 1, name+":v1"), "rollcall/auto-rollback", patience, "rollcall/mute", "true")
	}
	// These begin to fail first, so they are overdue by the time that any other is rolled back.
	untouched := w.deployFailing(unthreaded(kubetest.Deployment("unruled", 1, "unruled:v1")), preferring("ruled-off", "off"), preferring("ruled-patient", "1h"))

	w.sideBySide(map[string]func(*world){
		"by annotation, and never in a loop": func(w *world) {
			web := w.deploySeen(annotated(kubetest.Deployment("opted", 1, "opted:v1"), "rollcall/auto-rollback", "1s", "rollcall/mute", "healthy"))
			w.ok(web.SetImage(w.ctx, "opted:v2-pull"))
			require.True(w.t, last(w.await("opted", "3", rollout.Succeeded)).Automatic)
			w.inThread("opted is rolled back to revision 1", "it had been failing for 1 s")
			require.Equal(w.t, "automatic", w.awaitAttempt("opted", "applied")[0].Where)

			w.rollTo(web, "v2-pull", "4", rollout.Failing)
			w.inThread("opted", "No automatic rollback", "never rolls back in a loop")
			w.runsTag(web, "v2-pull")
			require.Len(w.t, w.awaitAttempt("opted", "applied"), 1)
		},
		"not against a GitOps owner": func(w *world) {
			object := unthreaded(kubetest.Deployment("ruled-flux", 1, "ruled-flux:v1"))
			object.SetLabels(map[string]string{"kustomize.toolkit.fluxcd.io/name": "apps"})
			web := w.deploySeen(object)
			w.rollTo(web, "v2-pull", "2", rollout.Failing)
			w.shows(w.awaitAttempt("ruled-flux", "refused")[0].Detail, "Flux", "would undo it")
			w.runsTag(web, "v2-pull")
		},
		"not against a person's pause": func(w *world) {
			web := w.deploySeen(unthreaded(kubetest.Deployment("ruled-held", 1, "ruled-held:v1")))
			w.rollTo(web, "v2-hold", "2", rollout.Progressing)
			w.ok(web.Patch(w.ctx, `{"spec":{"paused":true}}`))
			w.await("ruled-held", "2", rollout.Paused)
			kube.Kubelet.SetBehaviour(w.kubeNS, "ruled-held:v2-hold", kubetest.OOM)
			w.shows(w.awaitAttempt("ruled-held", "refused")[0].Detail, "paused")
			w.runsTag(web, "v2-hold")
		},
		"by rule, after a read that failed": func(w *world) {
			web := w.deploySeen(unthreaded(kubetest.Deployment("ruled-read", 1, "ruled-read:v1")))
			w.rollTo(web, "v2-hold", "2", rollout.Progressing)
			outage := api.set(http.MethodGet, "metadata.name%3Druled-read", answerStatus(http.StatusInternalServerError))
			kube.Kubelet.SetBehaviour(w.kubeNS, "ruled-read:v2-hold", kubetest.OOM)
			w.awaitAttempt("ruled-read", "not applied")
			outage.lifted.Store(true)
			w.await("ruled-read", "3", rollout.Succeeded)
			w.runsTag(web, "v1")
		},
		"by rule, after a write that was turned away": func(w *world) {
			web := w.deploySeen(unthreaded(kubetest.Deployment("ruled-write", 1, "ruled-write:v1")))
			overload := api.set(http.MethodPatch, "/ruled-write", answerStatus(http.StatusTooManyRequests))
			w.ok(web.SetImage(w.ctx, "ruled-write:v2-pull"))
			w.awaitSprung(overload)
			overload.lifted.Store(true)
			w.await("ruled-write", "3", rollout.Succeeded)
			w.runsTag(web, "v1")
		},
	})
	for _, workload := range untouched {
		w.runsTag(workload, "v2-pull")
	}
}
