package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/config/apiv1/configpb"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/test/infrastub"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/natstest"
	"github.com/rollcall/rollcall/test/rig"
)

func TestASpareHubRestoresWhatAPlanLeftAtZero(t *testing.T) {
	f := newFleet(t)
	web := f.deploy(kubetest.Deployment("web", 2, "web:v1"))
	var open atomic.Bool
	gate := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		if !open.Load() {
			out.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(gate.Close)
	plans := fmt.Sprintf(`plans:
  - name: web
    steps:
      - {targets: [web], scale: 0}
      - {targets: [web], image: "web:v2", gate: {url: %q, every: 100ms}}
      - {targets: [web], scale: restore}
      - {gate: {url: "%[1]s", expect: body == "never"}, timeout: 1s}`, gate.URL)
	hub := f.ready(f.launch(natstest.Hub, onCallMayPlan, plans))
	f.ready(f.agent())
	f.slack.SetAppURL("http://" + hub.HTTP)
	f.confirmed(f.ask(rig.OnCall, "plan run web", "asked from prod"))
	held := f.thread("Plan web is held", "503 Service Unavailable", "At zero: web, down from 2")
	f.ready(f.launch(natstest.Hub, onCallMayPlan, plans))

	hub.Kill()
	open.Store(true)
	ended := f.thread("Plan web failed", "TimedOut", "took more than 1 s", "✅ restore the count of web", "Changed: web.")
	require.Equal(t, held.Root.TS, ended.Root.TS)
	require.Len(t, f.slack.Threads(rig.Channel), 1)
	f.runsTag(web, "v2")
}

func TestAPlanCreatesAndUpdatesAnInfrastructureManagerDeployment(t *testing.T) {
	w := newWorld(t)
	google, err := infrastub.Start()
	w.ok(err)
	t.Cleanup(google.Close)
	name := infrastub.Name("us-central1", "network")
	w.ok(w.Configure(fmt.Sprintf(`clusters:
  - {name: infra, inframanager: {project: %s, locations: [us-central1], endpoint: %q, poll: '@every 1s', poll_in_flight: 1s}}
plans:
  - name: network
    params: {generation: {pattern: '\d+'}}
    steps:
      - targets: [infra/us-central1/deployment/network]
        apply: {serviceAccount: %s, terraformBlueprint: {gcsSource: "gs://blueprints/network.zip#${generation}"}}`, infrastub.Project, google.Addr, infrastub.ServiceAccount)))
	w.ok(w.Start(w.ctx))
	applying := func(revisions int, generation string) {
		w.eventually(func() error {
			d, have := google.Deployment(name)
			return lacks(fmt.Sprint(have, " ", d.GetTerraformBlueprint().GetGcsSource()), fmt.Sprint(revisions, " gs://blueprints/network.zip#", generation))
		})
	}

	w.cli(0, "plan run network generation=1 --yes --detach", "to be created")
	applying(1, "1")
	w.Kill()
	google.Succeed(name)
	w.ok(w.Start(w.ctx))
	w.cli(0, "wait plan/network", "Plan network succeeded")
	w.cli(1, "plan rollback network --yes", "nothing that can be rolled back")
	w.cli(0, "plan run network generation=1 --yes", "already done")

	w.cli(0, "plan run network generation=2 --yes --detach")
	applying(2, "2")
	google.Fail(name, &configpb.TerraformError{ResourceAddress: "google_compute_network.main", ErrorDescription: "quota exceeded"})
	w.cli(1, "wait plan/network", "Plan network failed", "quota exceeded")
	w.cli(0, "plan rollback network --yes --detach", "undo the change to network")
	applying(3, "1")
	google.Succeed(name)
	w.cli(0, "wait plan/network", "has rolled back run 3")
	require.Equal(t, []int{1, 2}, []int{google.Calls("CreateDeployment"), google.Calls("UpdateDeployment")})
}
