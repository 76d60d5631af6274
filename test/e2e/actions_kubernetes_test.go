package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/rig"
)

func TestActionsOnKubernetes(t *testing.T) {
	w := newLeastWorld(t).serve(onCallMayAct, "watch: {remind_after: 1s}")
	w.sideBySide(map[string]func(*world){
		"the default target after good, bad, bad":      goodBadBad,
		"a stuck StatefulSet is freed":                 stuckStatefulSet,
		"a DaemonSet, by two people at once":           twoAtOnce,
		"a chosen target, and a workload that moves":   chosenTargetAndMoving,
		"an owner puts the bad revision back":          ownerReapplies,
		"pause, resume and restart":                    pauseResumeRestart,
		"a paused Deployment, asked as people type it": pausedAndTyped,
	})
	require.Empty(t, w.slack.Refused())
}

func goodBadBad(w *world) {
	web := w.deploySeen(unthreaded(kubetest.Deployment("web", 2, "web:v1")))
	w.ask(rig.OnCall, "rollback web", "no earlier revision")
	w.rollTo(web, "v2-pull", "2", rollout.Failing)
	bad := w.rollTo(web, "v3-pull", "3", rollout.Failing)
	w.ask(rig.OnCall, "rollback "+string(bad.ID[:7]), "at least 8 characters")
	preview := w.ask(rig.OnCall, "rollback "+bad.ID.Short()+" --reason sales", "from revision 3 to 1", "known to be good", "web:v3-pull → web:v1", "today's 2 replicas")
	require.True(w.t, preview.Ephemeral())
	w.runsTag(web, "v3-pull")

	// Neither scaling nor the status that follows from it spoils the preview.
	w.ok(web.Scale(w.ctx, 3))
	click, err := w.slack.Click(w.ctx, rig.OnCall, preview, "Confirm")
	w.ok(err)
	done, err := click.AnswerContaining(w.ctx, "not yet done")
	w.ok(err)
	require.Equal(w.t, preview.TS, done.TS)
	require.Empty(w.t, done.Buttons)
	_, err = click.Replay(w.ctx)
	w.ok(err)
	w.confirmed(preview, "oncall has already decided", "it took effect")

	end := last(w.await("web", "4", rollout.Succeeded))
	require.Equal(w.t, bad.ID, end.RollbackOf)
	require.Equal(w.t, 3, end.Progress.Ready)
	w.runsTag(web, "v1")
	applied := w.awaitAttempt("web", "applied")
	require.Len(w.t, applied, 1)
	require.Equal(w.t, []string{rig.OnCall, rig.Channel, "sales"}, []string{applied[0].By.SlackID, applied[0].Where, applied[0].Why})
	history, err := kube.Kubectl(w.ctx, "rollout", "history", "deployment/web", "-n", w.kubeNS)
	w.ok(err)
	w.shows(history, "rollback to revision 1 by oncall ("+rig.OnCall+")")
	w.ask(rig.OnCall, "rollback web", "no earlier revision of web is known to be good", "--to: 3, 2")
}

func stuckStatefulSet(w *world) {
	db := w.deploySeen(unthreaded(kubetest.StatefulSet("db", 2, "db:v1")))
	w.rollTo(db, "v2-pull", "2", rollout.Failing)
	w.ask(rig.OnCall, "pause db", "can pause only a Deployment")
	w.confirmed(w.ask(rig.OnCall, "rollback sts/db", "from revision 2 to 1", "Deletes pod db-1"), "started a rollback")
	w.await("db", "3", rollout.Succeeded)
	w.ok(db.WaitRolledOut(w.ctx))
	w.runsTag(db, "v1")
}

func twoAtOnce(w *world) {
	agent := w.deploySeen(unthreaded(kubetest.DaemonSet("shipper", "shipper:v1")))
	w.rollTo(agent, "v2-pull", "2", rollout.Failing)
	first := w.ask(rig.OnCall, "rollback shipper", "from revision 2 to 1")
	second := w.ask(rig.Second, "rollback shipper", "from revision 2 to 1")

	var answers [4]string
	var clicking errgroup.Group
	for i := range answers {
		user, preview := rig.OnCall, first
		if i%2 == 1 {
			user, preview = rig.Second, second
		}
		clicking.Go(func() error {
			answer, err := w.slack.Press(w.ctx, user, preview, "Confirm")
			answers[i] = answer.Visible()
			return err
		})
	}
	w.ok(clicking.Wait())
	all := strings.Join(answers[:], "\n")
	require.Equal(w.t, 1, strings.Count(all, "started a rollback"), all)
	require.Equal(w.t, 1, strings.Count(all, "changed since the preview"), all)
	require.Equal(w.t, 2, strings.Count(all, "already decided"), all)
	w.await("shipper", "3", rollout.Succeeded)
	w.runsTag(agent, "v1")
}

func chosenTargetAndMoving(w *world) {
	cart := w.deploySeen(annotated(kubetest.Deployment("cart", 1, "cart:v1"), "meta.helm.sh/release-name", "basket", "rollcall/mute", "true"))
	w.rollTo(cart, "v2-pull", "2", rollout.Failing)
	w.rollTo(cart, "v3-hold", "3", rollout.Progressing)
	w.rollTo(cart, "v4", "4", rollout.Succeeded)
	w.ask(rig.OnCall, "rollback cart --to 2", "from revision 4 to 2", "Revision 2 failed when it last ran")
	w.ask(rig.OnCall, "rollback cart --to 3", "health of revision 3 is unknown")
	w.ask(rig.OnCall, "rollback cart --to 4", "already runs")
	w.ask(rig.OnCall, "rollback cart --to 9", "no revision 9", "--to: 3, 2, 1")

	cancelled := w.ask(rig.OnCall, "rollback cart", "from revision 4 to 1")
	require.Empty(w.t, w.press(rig.OnCall, cancelled, "Cancel", "Nothing was changed").Buttons)
	w.confirmed(cancelled, "it was cancelled")

	stale := w.ask(rig.OnCall, "rollback cart", "from revision 4 to 1", "helm rollback basket")
	w.rollTo(cart, "v5-pull", "5", rollout.Failing)
	fresh := w.confirmed(stale, "Nothing was done", "changed since the preview", "from revision 5 to 4")
	w.runsTag(cart, "v5-pull")
	w.confirmed(fresh, "started a rollback to revision 4")
	// Whoever comes a moment later is told that they would go further back.
	w.ask(rig.Second, "rollback cart", "from revision 6 to 1", "rolled back already")
	w.await("cart", "6", rollout.Succeeded)
	w.runsTag(cart, "v4")
}

func ownerReapplies(w *world) {
	shop := w.deploySeen(annotated(kubetest.Deployment("shop", 1, "shop:v1"), "argocd.argoproj.io/tracking-id", "storefront:apps/Deployment:a/shop", "rollcall/mute", "healthy"))
	w.rollTo(shop, "v2-pull", "2", rollout.Failing)
	old := w.thread("shop is failing", "[Roll back to 1]")
	w.confirmed(w.press(rig.OnCall, old.Root, "Roll back", "Argo CD", "storefront", "revert the commit"), "started a rollback", "storefront can undo this")
	w.thread("shop is rolled back to revision 1")

	require.True(w.t, w.rollTo(shop, "v2-pull", "4", rollout.Failing).Reapplied)
	w.inThread("shop is failing with bad revision 2 reapplied", "fix it at its source")

	// The button was for revision 2. It does not act on 4, although that runs the same.
	require.Empty(w.t, w.press(rig.OnCall, old.Root, "Roll back", "Revision 2 of shop has been replaced").Buttons)
	w.runsTag(shop, "v2-pull")
}

func pauseResumeRestart(w *world) {
	mail := w.deploySeen(kubetest.Deployment("mail", 2, "mail:v1"))
	w.rollTo(mail, "v2-hold", "2", rollout.Progressing)
	root := w.thread("mail is rolling out", "revision 2", "[Pause]").Root
	w.hides(root.Visible(), "[Resume]", "[Promote]", "[Abort]", "[Restart]")
	w.ask(rig.OnCall, "promote mail", "Kubernetes has no promotion")
	w.ask(rig.OnCall, "abort mail", "Kubernetes cannot abort")
	w.ask(rig.OnCall, "resume mail", "is not paused")

	w.confirmed(w.press(rig.OnCall, root, "Pause", "Pause mail at revision 2?"), "paused revision 2")
	w.inThread("mail is paused", "@oncall paused revision 2", "Reminder: revision 2 is paused")
	root = w.thread("mail is paused", "[Resume]").Root
	w.hides(root.Visible(), "[Pause]")
	w.confirmed(w.press(rig.OnCall, root, "Resume"), "resumed revision 2")
	kube.Kubelet.Release(w.kubeNS, "mail:v2-hold")

	root = w.thread("mail succeeded", "revision 2", "[Restart]").Root
	w.confirmed(w.press(rig.OnCall, root, "Restart", "Replaces 2 pods"), "restarted revision 2")
	require.Equal(w.t, "oncall", last(w.await("mail", "3", rollout.Succeeded)).Origin.Actor)
	// Revision 2 differs only by the restart.
	w.ask(rig.OnCall, "rollback mail", "from revision 3 to 1")

	w.confirmed(w.ask(rig.OnCall, "pause mail", "No rollout is in flight"), "paused revision 3")
	w.inThread("mail succeeded", "Reminder: oncall paused mail", "[Resume]")
}

func pausedAndTyped(w *world) {
	docs := w.deploySeen(unthreaded(kubetest.Deployment("docs.io", 1, "docs.io:v1")))
	w.rollTo(docs, "v2", "2", rollout.Succeeded)
	w.confirmed(w.ask(rig.OnCall, "pause docs.io", "No rollout is in flight"), "paused revision 2")
	for _, line := range []string{
		"ROLLBACK docs.io", "Undo \u00a0 `docs.io`", "revert *docs.io*", "rollback <http://docs.io|docs.io>", "rollback deploy/docs.io —to 1",
	} {
		w.ask(rig.OnCall, line, "Roll back docs.io from revision 2 to 1?")
	}
	preview := w.ask(rig.OnCall, "rollback docs.io –reason “it’s slow”", "Reason: it's slow", "The Deployment is paused", "resumes it too")
	w.confirmed(preview, "started a rollback to revision 1")
	w.await("docs.io", "3", rollout.Succeeded)
}
