package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/test/rig"
)

func TestKubernetesStoryOverSocketMode(t *testing.T) {
	w := newWorld(t)
	web := w.deploy(kubetest.Deployment("checkout", 10, "shop/checkout:v1"))
	w.serve(onCallMayAct)
	w.ask(rig.Viewer, "status checkout", "runs revision 1", "shop/checkout:v1")

	// A healthy rollout: one root, edited to its end, and one reply.
	w.ok(web.SetImage(w.ctx, "shop/checkout:v2-hold"))
	w.thread("checkout is rolling out", "revision 2", "v1 → v2-hold", "0 of 10 new pods ready")
	kube.Kubelet.Release(w.kubeNS, "shop/checkout:v2-hold")
	w.thread("checkout succeeded", "10 of 10 new pods ready")
	good := w.inThread("Revision 2 succeeded")
	require.Len(t, good.Replies, 1)
	require.Empty(t, broadcasts(good))

	// Scaling is no rollout.
	w.ok(web.Scale(w.ctx, 4))
	w.ok(web.WaitRolledOut(w.ctx))

	// A bad one: its first failure is broadcast with the cause.
	w.ok(web.SetImage(w.ctx, "shop/checkout:v3-hold"))
	w.thread("checkout is rolling out", "revision 3")
	kube.Kubelet.SetBehaviour(w.kubeNS, "shop/checkout:v3-hold", kubetest.OOM)
	bad := w.thread("checkout is failing", "OOMKilled", "256Mi", "[Roll back to 2]")
	w.ask(rig.Viewer, "status checkout", "is failing", "OOMKilled")
	w.ask(rig.Viewer, "list", "checkout is failing")
	w.ask(rig.Viewer, "", "1 rollout in flight", "/rollout help")
	w.ask(rig.Viewer, "help", "rollback TARGET")

	w.press(rig.Viewer, bad.Root, "Roll back", "not allowed rollback", rig.Viewer)
	preview := w.press(rig.OnCall, bad.Root, "Roll back", "from revision 3 to 2", "v3-hold → shop/checkout:v2-hold")
	w.press(rig.OnCall, preview, "Confirm", "started a rollback to revision 2")

	events := w.await("checkout", "4", rollout.Succeeded)
	require.Equal(t, []string{"2:succeeded", "3:failing", "3:failed", "4:succeeded"}, endings(events))
	require.Equal(t, events[2].ID, last(events).RollbackOf)
	w.thread("checkout is rolled back to revision 2", "4 of 4 new pods ready", "Revision 3 failed")
	end := w.inThread("@oncall started a rollback", "Rolled back to revision 2")
	require.Equal(t, bad.Root.TS, end.Root.TS)
	require.Len(t, broadcasts(end), 1)
	require.Len(t, w.slack.Threads(rig.Channel), 2)
	require.Empty(t, w.slack.Refused())
	w.ask(rig.Viewer, "history checkout", "4 succeeded", "3 failed", "2 succeeded", "1 succeeded")

	w.ok(web.WaitRolledOut(w.ctx))
	image, err := web.Image(w.ctx)
	w.ok(err)
	require.Equal(t, "shop/checkout:v2-hold", image)
}

func TestNomadStoryOverSignedHTTP(t *testing.T) {
	w := newWorld(t)
	job := w.runJob(nomadtest.Service(w.nomadNS, "billing", 2, nomadtest.Healthy("v0")))
	w.Env = append(w.Env, w.slack.HTTPEnv()...)
	w.slack.SetAppURL("http://" + w.HTTP)
	w.configure(onCallMayAct)
	w.ok(w.Start(w.ctx))

	nomadtest.SetScript(job, nomadtest.Healthy("v1"))
	w.runJob(job)
	w.thread("billing succeeded", "revision 1", "2 of 2 new allocations ready")

	nomadtest.SetScript(job, nomadtest.Crashing("v2"))
	w.ok(nomad.Run(w.ctx, job))
	bad := w.thread("billing is failing", "revision 2", "[Roll back to 1]")
	w.ask(rig.Viewer, "status billing", "is failing", "UNHEALTHY")
	preview := w.ask(rig.OnCall, "rollback billing", "from revision 2 to 1")
	w.press(rig.OnCall, preview, "Confirm", "started a rollback to revision 1")

	events := w.await("billing", "3", rollout.Succeeded)
	require.Equal(t, []string{"1:succeeded", "2:failing", "2:failed", "3:succeeded"}, endings(events))
	require.Equal(t, bad.Root.TS, w.thread("billing is rolled back to revision 1").Root.TS)
	require.Len(t, w.slack.Threads(rig.Channel), 2)
	require.Contains(t, fmt.Sprint(w.liveJob("billing").TaskGroups[0].Tasks[0].Config["args"]), string(nomadtest.Healthy("v1")))
	require.Empty(t, w.slack.Refused())
}

func TestWithNoSlackTheTerminalTellsTheStory(t *testing.T) {
	w := newWorld(t)
	web := w.deploy(kubetest.Deployment("web", 2, "shop/web:v1"))
	w.ok(w.Configure(w.clusters()))
	w.ok(w.Start(w.ctx))
	w.cli(0, "list", "No rollouts")

	w.ok(web.SetImage(w.ctx, "shop/web:v2-crash"))
	w.cli(1, "wait web --fail-fast", "web is failing")
	w.cli(1, "rollback web", "from revision 2 to 1", "not confirmed")
	w.cli(0, "rollback web --yes", "started a rollback to revision 1")
	w.cli(0, "wait web", "rolled back to revision 1")

	history := decode[[]rollout.Rollout](w, "history web")
	require.Equal(t, []string{"3:succeeded", "2:failed", "1:succeeded"}, course(history))
	require.Equal(t, history[0].ID, decode[rollout.Rollout](w, "status web").ID)
	require.Equal(t, history[0].ID, decode[[]rollout.Rollout](w, "list")[0].ID)
	w.eventually(func() error {
		if !strings.Contains(w.Log(), "web is rolled back") {
			return fmt.Errorf("the terminal shows:\n%s", w.Log())
		}
		return nil
	})
	w.shows(w.Log(), "SLACK_BOT_TOKEN", "web is failing", "v1 → v2-crash")
	require.NotContains(t, w.Log(), "web succeeded", "history was announced")
}

func TestFirstStartPicksUpOnlyWhatIsInFlight(t *testing.T) {
	w := newWorld(t)
	w.deploy(kubetest.Deployment("settled", 1, "shop/settled:v1"))
	w.runJob(nomadtest.Service(w.nomadNS, "quiet", 1, nomadtest.Healthy("v0")))
	moving := w.deploy(kubetest.Deployment("moving", 2, "shop/moving:v1"))
	w.ok(moving.SetImage(w.ctx, "shop/moving:v2-hold"))
	w.serve()

	thread := w.thread("moving is rolling out", "[Roll back to 1]")
	w.press(rig.OnCall, thread.Root, "Roll back", "not allowed rollback")

	// What ends while rollcall is down is told on its return, in the same thread.
	w.ok(w.Stop())
	kube.Kubelet.Release(w.kubeNS, "shop/moving:v2-hold")
	w.ok(moving.WaitRolledOut(w.ctx))
	w.start()
	require.Equal(t, thread.Root.TS, w.thread("moving succeeded").Root.TS)
	require.Equal(t, []string{"2:progressing", "2:succeeded"}, course(w.await("moving", "2", rollout.Succeeded)))
	all, err := rig.Replay(w.ctx, w.NATS)
	w.ok(err)
	require.Len(t, all, 2)
	require.Len(t, w.slack.Threads(rig.Channel), 1)
}
