package e2e

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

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
	workloads := map[string]*kubetest.Workload{}
	for _, name := range []string{"landed", "lost", "kept", "aged", "hung"} {
		workloads[name] = w.deploy(unthreaded(kubetest.Deployment(name, 1, name+":v1")))
	}
	w.ok(workloads["landed"].Patch(w.ctx, `{"metadata":{"annotations":{"rollcall/mute":null}}}`))
	w.runJob(nomadtest.Service(w.nomadNS, "payroll", 1, nomadtest.Healthy("v0")))
	w.Env = append(w.Env, w.slack.SocketEnv()...)
	w.ok(w.Configure(strings.Replace(w.clusters(), nomad.Address, edge.URL, 1), w.slack.Section(), onCallMayAct))
	w.start()
	previews := map[string]slackstub.Message{"payroll": w.ask(rig.OnCall, "restart payroll")}
	for name, workload := range workloads {
		w.rollTo(workload, "v2-pull", "2", rollout.Failing)
		previews[name] = w.ask(rig.OnCall, "rollback "+name, "from revision 2 to 1")
	}
	w.thread("landed is failing")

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
	w.start()

	w.sideBySide(map[string]func(*world){
		"a write that landed is settled as applied": func(w *world) {
			w.confirmed(previews["landed"], "already decided")
			entry := w.awaitAttempt("landed", "applied")[0]
			require.Equal(w.t, rig.OnCall, entry.By.SlackID)
			w.shows(entry.What+entry.Detail, "from revision 2 to 1", "settled from the platform's state")
			w.inThread("landed is rolled back", "@oncall started a rollback")
			w.ask(rig.Viewer, "audit landed", "applied", "refused", "oncall ("+rig.OnCall+")", rig.Channel)
		},
		"on Nomad too": func(w *world) {
			w.awaitAttempt("payroll", "applied")
			require.EqualValues(w.t, 1, *w.liveJob("payroll").Version)
		},
		"a write that was lost is settled as not applied": func(w *world) {
			w.awaitAttempt("lost", "not applied")
			w.confirmed(previews["lost"], "(not applied)")
			w.runsTag(workloads["lost"], "v2-pull")
		},
		"a preview survives": func(w *world) {
			w.confirmed(previews["kept"], "started a rollback")
			w.await("kept", "3", rollout.Succeeded)
		},
		"a preview expires": func(w *world) {
			answer := w.confirmed(previews["aged"], "has expired")
			require.Equal(w.t, previews["aged"].TS, answer.TS, "its buttons stay")
			w.shows(w.awaitAttempt("aged", "refused")[0].Detail, "expired")
			w.runsTag(workloads["aged"], "v2-pull")
		},
		"Slack is answered while a cluster hangs": func(w *world) {
			read := prod.set(http.MethodGet, "metadata.name%3Dhung", holdRequest)
			request, err := w.slack.Command(w.ctx, rig.OnCall, rig.Channel, "rollback hung")
			w.ok(err)
			w.awaitSprung(read)
			w.ask(rig.Viewer, "status hung", "is failing")
			answer, err := request.AnswerContaining(w.ctx, "cluster prod")
			w.ok(err)
			w.shows(request.Answers()[0].Visible(), "Working on it")
			w.shows(answer.Visible(), "did not answer in time")
		},
	})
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
