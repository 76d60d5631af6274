package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/test/rig"
	"github.com/rollcall/rollcall/watchers"
)

func TestQueriesInSlackAndTheTerminal(t *testing.T) {
	w := newWorld(t)
	slashed := nomadtest.Service(w.nomadNS, "team/api", 1, nomadtest.Healthy("v0"))
	w.ok(nomad.Run(w.ctx, slashed))
	w.ok(nomad.Run(w.ctx, nomadtest.Service(w.nomadNS, "twin", 1, nomadtest.Healthy("v0"))))
	w.deploy(kubetest.Deployment("twin", 1, "shop/twin:v1"))
	w.deploy(kubetest.StatefulSet("twin", 2, "shop/twin-db:v1"))
	checkout := w.deploy(unthreaded(kubetest.Deployment("checkout", 1, "shop/checkout:v1")))
	search := w.deploy(unthreaded(kubetest.Deployment("search", 1, "shop/search:v1")))
	for _, id := range []string{"team/api", "twin"} {
		_, err := nomad.WaitDeployment(w.ctx, &api.Job{ID: &id, Namespace: &w.nomadNS}, api.DeploymentStatusSuccessful)
		w.ok(err)
	}
	w.serve()

	// From oldest to newest: a failing rollout, one in flight, and one that succeeded.
	w.ok(checkout.SetImage(w.ctx, "shop/checkout:v2"))
	earlier := last(w.await("checkout", "2", rollout.Succeeded))
	w.ok(checkout.SetImage(w.ctx, "shop/checkout:v3-pull"))
	failing := last(w.await("checkout", "3", rollout.Failing))
	w.ok(search.SetImage(w.ctx, "shop/search:v2-hold"))
	w.await("search", "2", rollout.Progressing)
	nomadtest.SetScript(slashed, nomadtest.Healthy("v1"))
	w.runJob(slashed)
	job := last(w.await("team/api", "1", rollout.Succeeded))
	allocations, _, err := nomad.Client.Deployments().Allocations(job.PlatformID, &api.QueryOptions{Namespace: w.nomadNS})
	w.ok(err)
	pods, err := search.Pods(w.ctx)
	w.ok(err)
	var newPod string
	for _, pod := range pods {
		if pod.Spec.Containers[0].Image == "shop/search:v2-hold" {
			newPod = pod.Name
		}
	}

	names := `--template {{range.}}{{.workload.name}},{{end}}`
	for _, q := range []struct {
		line   string
		status int
		// shows and omits are patterns that fit the answer in both places.
		shows, omits string
	}{
		{"list", 0, `3 rollouts: 1 progressing, 1 failing, 1 succeeded.*checkout.*search.*team/api`, `twin`},
		{"list --all", 0, `6 workloads.*twin`, ``},
		{"list --cluster edge", 0, `team/api`, `checkout|search`},
		{"list --namespace " + w.kubeNS, 0, `checkout.*search`, `team/api`},
		{"list --state failing,succeeded", 0, `checkout.*team/api`, `search`},
		{"list --state paused", 0, `No rollouts match`, `--all`},
		{"list --cluster prd", 0, `No rollouts match.*edge, prod`, ``},
		{"list --state broken", 2, `broken.*failing`, ``},
		{"list --limit 2", 0, `checkout.*search.*--page 2`, `team/api`},
		{"list --limit 2 --page 2", 0, `team/api`, `checkout|--page`},
		{"list --page 9", 0, `past the end of 3 rollouts`, ``},
		{"list " + names, 0, `team/api,search,checkout,`, ``},

		{"status checkout", 0, `checkout is failing.*v2 → v3-pull.*id ` + failing.ID.Short(), `GROUP|` + string(failing.ID)},
		{"status Checkout", 0, `checkout is failing`, ``},
		{"status prod/" + w.kubeNS + "/deploy/checkout", 0, `checkout is failing`, ``},
		{"status " + earlier.ID.Short(), 0, `checkout succeeded.*Revision 3 has replaced it`, `Roll back`},
		{"status " + string(failing.ID[:rollout.WorkloadDigits]), 1, `ambiguous.*` + failing.ID.Short() + `.*` + earlier.ID.Short(), ``},
		{"status twin", 1, `ambiguous: it matches 3.*job/twin.*deployment/twin.*statefulset/twin`, ``},
		{"status sts/twin", 0, `twin runs revision 1.*shop/twin-db:v1.*2 of 2 pods ready`, `new pods`},
		{"status edge/twin", 0, `twin runs revision 0`, ``},
		{"status chekout", 1, `did you mean prod/` + w.kubeNS + `/deployment/checkout\?`, ``},
		{"status nothing-like-it", 1, `No workload or rollout matches.*list --all`, `did you mean`},
		{"status team/api", 0, `team/api succeeded.*GROUP +DESIRED +PLACED +HEALTHY +UNHEALTHY\n *web +1 +1 +1 +0`, `AUTO REVERT|PROMOTED|CANARIES`},
		{"status " + w.nomadNS + "/team/api", 0, `team/api succeeded`, ``},
		{"status " + job.PlatformID[:8], 0, `team/api succeeded.*nomad id ` + job.PlatformID[:8], job.PlatformID},
		{"status " + job.PlatformID + " --verbose", 0, allocations[0].ID + `.*` + string(job.ID) + `.*` + job.PlatformID, ``},
		{"status search -v", 0, newPod + ` +ContainerCreating +no`, `GROUP`},
		{"status checkout --template {{.state}}/{{.revision}}", 0, `failing/3`, ``},
		{"status checkout --template {{.state", 2, `template`, ``},
		{"status checkout --json", 0, `"state": "failing"`, ``},
		{"status", 2, `TARGET`, ``},

		{"history checkout", 0, `3 +failing.*2 +succeeded.*v1 → v2.*1 +succeeded`, `--page`},
		{"history checkout --limit 1 --page 2", 0, `2 +succeeded.*--page 3`, `failing`},
		{"history checkout --page 2", 0, `past the end of its 3 rollouts`, ``},
		{"diff checkout", 0, `revision 3.*shop/checkout:v2 → shop/checkout:v3-pull`, ``},
		{"diff " + earlier.ID.Short(), 0, `revision 2.*shop/checkout:v1 → shop/checkout:v2`, ``},
		{"diff team/api", 0, `args changed`, `sleep`},
		{"diff job/twin", 0, `no earlier revision`, `It runs`},
	} {
		for _, answer := range []string{w.ask(rig.Viewer, q.line).Visible(), w.cli(q.status, q.line).String()} {
			assert.Regexp(t, "(?s)"+q.shows, answer, q.line)
			if q.omits != "" {
				assert.NotRegexp(t, q.omits, answer, q.line)
			}
		}
	}

	// Only data goes to standard output, and only complaints to standard error.
	require.Equal(t, "failing\n", w.cli(0, "status checkout --template {{.state}}").Stdout)
	require.Empty(t, w.cli(1, "status twin --json").Stdout)
	require.Equal(t, "[]", strings.TrimSpace(w.cli(0, "list --state paused --json").Stdout))
	require.Equal(t, []string{"3:failing", "2:succeeded", "1:succeeded"}, course(decode[[]rollout.Rollout](w, "history checkout")))
	require.Equal(t, failing.Changes, decode[[]rollout.Change](w, "diff checkout"))
	var instances []watchers.Instance
	w.ok(json.Unmarshal(decode[map[string]json.RawMessage](w, "status search --verbose")["instances"], &instances))
	require.Equal(t, newPod, instances[0].ID)
	require.Empty(t, w.slack.Refused())
}
