package e2e

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/test/rig"
	"github.com/rollcall/rollcall/test/slackstub"
)

func TestActionsThroughACrash(t *testing.T) {
	w := newLeastWorld(t)
	prod, edge := w.meddleWithKubernetes(), w.newMeddler(nomad.Address, http.DefaultTransport)
	edge.Start()
	w.Env = append(w.Env, w.slack.SocketEnv()...)
	configure := func(edgeSettings string) {
		clusters := strings.NewReplacer(nomad.Address, edge.URL, "name: edge,", "name: edge,"+edgeSettings).Replace(w.clusters())
		w.ok(w.Configure(clusters, w.slack.Section(), onCallMayAct))
	}
	configure("")
	w.start()
	w.ok(nomad.Run(w.ctx, unthreadedJob(nomadtest.Service(w.nomadNS, "payroll", 1, nomadtest.Healthy("v0")))))
	threaded := func(object kubetest.Object) kubetest.Object { return annotated(object, "rollcall/mute", "healthy") }
	workloads := w.deployFailing(
		threaded(kubetest.StatefulSet("landed", 1, "landed:v1")), threaded(kubetest.Deployment("lost", 1, "lost:v1")),
		threaded(kubetest.StatefulSet("kept", 1, "kept:v1")), unthreaded(kubetest.Deployment("aged", 1, "aged:v1")),
	)
	w.await("payroll", "0", rollout.Succeeded)
	previews := map[string]slackstub.Message{"payroll": w.ask(rig.OnCall, "restart payroll"), "barred": w.ask(rig.Second, "restart payroll")}
	for name := range workloads {
		previews[name] = w.ask(rig.OnCall, "rollback "+name, "from revision 2 to 1")
	}
	for _, name := range []string{"landed", "lost", "kept"} {
		w.thread(name + " is failing")
	}

	// Two writes reach their platform and get no answer, and one never arrives.
	writes := map[string]*trap{
		"landed":  prod.set(http.MethodPatch, "/landed", holdAnswer),
		"lost":    prod.set(http.MethodPatch, "/lost", holdRequest),
		"payroll": edge.set(http.MethodPut, "/v1/jobs", holdAnswer),
	}
	for name := range writes {
		_, err := w.slack.Click(w.ctx, rig.OnCall, previews[name], "Confirm")
		w.ok(err)
	}
	for _, write := range writes {
		w.awaitSprung(write)
	}
	w.Kill()
	w.expireStored(previews["aged"])
	configure(" read_only: true,")
	w.start()

	w.sideBySide(map[string]func(*world){
		"a write that landed is settled as applied": func(w *world) {
			w.confirmed(previews["landed"], "already decided")
			entry := w.awaitAttempt("landed", "applied")[0]
			require.Equal(w.t, rig.OnCall, entry.By.SlackID)
			w.shows(entry.What+entry.Detail, "from revision 2 to 1", "settled from the platform's state")
			// The crash came between the rollback and the deletion of its stuck pod.
			w.inThread("landed", "@oncall started a rollback", "rollcall was interrupted", "kubectl delete pod landed-0 -n "+w.kubeNS)
			w.ok(kube.Core.Pods(w.kubeNS).Delete(w.ctx, "landed-0", metav1.DeleteOptions{}))
			w.thread("landed is rolled back")
			w.ask(rig.Viewer, "audit landed", "applied", "refused", "oncall ("+rig.OnCall+")", "#deploys")
		},
		"on Nomad too": func(w *world) {
			w.awaitAttempt("payroll", "applied")
			require.EqualValues(w.t, 1, *w.liveJob("payroll").Version)
		},
		"an agent that has become read-only refuses a confirmed order": func(w *world) {
			w.press(rig.Second, previews["barred"], "Confirm", "Nothing was done", "cluster edge is read-only")
		},
		"a write that was lost is settled as not applied": func(w *world) {
			w.awaitAttempt("lost", "not applied")
			w.confirmed(previews["lost"], "it did not take effect")
			w.inThread("lost is failing", "The rollback that oncall confirmed was interrupted")
			w.runsTag(workloads["lost"], "v2-pull")
		},
		"a preview survives, and a pod that cannot be deleted is told of": func(w *world) {
			prod.set(http.MethodDelete, "/pods/kept-0", answerStatus(http.StatusInternalServerError))
			remedy := "kubectl delete pod kept-0 -n " + w.kubeNS
			w.confirmed(previews["kept"], "started a rollback", "the deletion failed", remedy)
			w.runsTag(workloads["kept"], "v1")
			w.inThread("kept", remedy)
			w.shows(w.awaitAttempt("kept", "applied")[0].Detail, remedy)
		},
		"a preview expires": func(w *world) {
			answer := w.confirmed(previews["aged"], "has expired")
			require.Equal(w.t, previews["aged"].TS, answer.TS, "its buttons stay")
			w.shows(w.awaitAttempt("aged", "refused")[0].Detail, "expired")
		},
		"Slack is answered while a cluster hangs": func(w *world) {
			read := prod.set(http.MethodGet, "metadata.name%3Daged", holdRequest)
			request, err := w.slack.Command(w.ctx, rig.OnCall, rig.Channel, "rollback aged")
			w.ok(err)
			w.awaitSprung(read)
			w.ask(rig.Viewer, "status aged", "is failing")
			answer, err := request.AnswerContaining(w.ctx, "cluster prod")
			w.ok(err)
			w.shows(request.Answers()[0].Visible(), "Working on it")
			w.shows(answer.Visible(), "did not answer in time")
		},
	})
	w.runsTag(workloads["aged"], "v2-pull")
	for name, write := range writes {
		require.EqualValues(t, 1, write.sprung.Load(), "the write to %s was repeated", name)
	}
}

// expireStored ends a preview's time in the store of a rollcall that is not running.
func (w *world) expireStored(preview slackstub.Message) {
	store, err := bus.Open(w.ctx, &config.Config{DataDir: w.DataDir(), NATS: config.NATS{Listen: w.NATS}}, slog.New(slog.DiscardHandler))
	w.ok(err)
	defer store.Close()
	previews, id := bus.NewBucket[map[string]json.RawMessage](store, "previews"), strings.TrimPrefix(preview.Buttons[0].Value, "confirm ")
	stored, revision, err := previews.Get(w.ctx, id)
	w.ok(err)
	stored["expires"], err = time.Now().MarshalJSON()
	w.ok(err)
	_, err = previews.Put(w.ctx, id, stored, revision)
	w.ok(err)
}
