package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/test/rig"
)

func TestActionsOnNomad(t *testing.T) {
	w := newLeastWorld(t).serve(onCallMayAct, "watch: {remind_after: 1s}")
	w.sideBySide(map[string]func(*world){
		"rollback keeps counts, and restart": nomadRollbackAndRestart,
		"promote one group, then the rest":   nomadPromote,
		"pause, resume and abort":            nomadSteer,
	})
	require.Empty(t, w.slack.Refused())
}

// submitVersion registers a job with a script, and waits for that version's state.
func (w *world) submitVersion(job *api.Job, script nomadtest.Script, revision string, state rollout.State) {
	w.t.Helper()
	for _, group := range job.TaskGroups {
		nomadtest.SetScript(&api.Job{TaskGroups: []*api.TaskGroup{group}}, script)
	}
	w.ok(nomad.Run(w.ctx, job))
	w.await(*job.ID, revision, state)
}

func nomadRollbackAndRestart(w *world) {
	job := nomadtest.Service(w.nomadNS, "ledger", 1, "")
	job.SetMeta("rollcall_mute", "true")
	w.submitVersion(job, nomadtest.Healthy("v0"), "0", rollout.Succeeded)
	job.TaskGroups[0].Count = new(2)
	w.runJob(job)
	w.submitVersion(job, nomadtest.Crashing("v2"), "2", rollout.Failing)
	stale := w.ask(rig.OnCall, "rollback ledger", "from revision 2 to 0")
	w.submitVersion(job, nomadtest.Crashing("v3"), "3", rollout.Failing)
	w.ask(rig.OnCall, "rollback ledger --to 1", "only changed counts", "--to 0")
	w.ask(rig.OnCall, "rollback ledger --to 2", "Revision 2 failed")
	w.eventually(func() error {
		if answer := w.ask(rig.OnCall, "logs ledger").Visible(); !strings.Contains(answer, nomadtest.CrashLogLine) {
			return fmt.Errorf("the logs are: %s", answer)
		}
		return nil
	})

	fresh := w.confirmed(stale, "changed since the preview", "from revision 3 to 0", "Keeps today's counts: web 2")
	w.confirmed(fresh, "started a rollback to revision 0")
	w.await("ledger", "4", rollout.Succeeded)
	group := w.liveJob("ledger").TaskGroups[0]
	require.Equal(w.t, 2, *group.Count)
	w.shows(fmt.Sprint(group.Tasks[0].Config), "starting v0")
	submission, _, err := nomad.Client.Jobs().Submission("ledger", 4, &api.QueryOptions{Namespace: w.nomadNS})
	w.ok(err)
	w.shows(fmt.Sprint(submission.VariableFlags), "oncall ("+rig.OnCall+")")

	w.ask(rig.OnCall, "promote ledger", "no deployment in progress")
	w.confirmed(w.ask(rig.OnCall, "restart ledger", "Replaces every allocation"), "restarted revision 4")
	w.await("ledger", "5", rollout.Succeeded)
}

// canaried builds a job whose groups each stop at one canary.
func (w *world) canaried(id string, groups ...string) *api.Job {
	job := nomadtest.Service(w.nomadNS, id, 1, "")
	job.TaskGroups = nil
	for _, name := range groups {
		group := nomadtest.Service(w.nomadNS, id, 1, "").TaskGroups[0]
		group.Name, group.Update.Canary = &name, new(1)
		job.AddTaskGroup(group)
	}
	return job
}

func nomadPromote(w *world) {
	job := w.canaried("search", "api", "index")
	w.submitVersion(job, nomadtest.Healthy("v0"), "0", rollout.Succeeded)
	w.submitVersion(job, nomadtest.Healthy("v1"), "1", rollout.AwaitingPromotion)
	root := w.inThread("search", "[Promote]", "Reminder: revision 1").Root
	w.ask(rig.OnCall, "rollback search", "will stop at canaries")
	w.ask(rig.OnCall, "promote search --group cache", `no group "cache"`)

	both := w.press(rig.OnCall, root, "Promote", "group api", "group index", "args changed")
	w.confirmed(w.ask(rig.OnCall, "promote search --group api"), "promoted group api of revision 1")
	deployment, err := nomad.WaitDeployment(w.ctx, job, api.DeploymentStatusRunning)
	w.ok(err)
	require.True(w.t, deployment.TaskGroups["api"].Promoted)
	require.False(w.t, deployment.TaskGroups["index"].Promoted)

	rest := w.confirmed(both, "changed since the preview", "group index")
	w.hides(rest.Visible(), "group api")
	w.confirmed(rest, "promoted revision 1")
	w.inThread("search succeeded", "@oncall promoted group api", "@oncall promoted revision 1")
}

func nomadSteer(w *world) {
	job := w.canaried("queue", "web")
	w.submitVersion(job, nomadtest.Healthy("v0"), "0", rollout.Succeeded)
	w.submitVersion(job, nomadtest.Healthy("v1"), "1", rollout.AwaitingPromotion)
	w.confirmed(w.ask(rig.OnCall, "pause queue", "progress deadline still runs"), "paused revision 1")
	w.await("queue", "1", rollout.Paused)
	w.cli(0, "resume queue --yes", "resumed revision 1")
	w.await("queue", "1", rollout.AwaitingPromotion)

	root := w.thread("queue", "[Abort]").Root
	w.confirmed(w.press(rig.OnCall, root, "Abort", "Nothing is reverted"), "aborted revision 1")
	w.await("queue", "1", rollout.Cancelled)
	w.press(rig.OnCall, root, "Abort", "no deployment in progress")
}
