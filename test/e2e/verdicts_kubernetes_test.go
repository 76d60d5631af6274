package e2e

import (
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/rig"
)

func TestVerdictsOnKubernetes(t *testing.T) {
	stories := map[string]func(scene){
		"partition": partitionStory, "ondelete": onDeleteStory, "daemons": daemonSetStory, "quota": quotaStory,
		"clears": faultClearsStory, "deadline": missedDeadlineStory, "replaced": replacedStory, "paused": pauseStory,
		"restarted": restartStory, "remade": remadeStory, "undone": undoStory, "relapse": relapseStory, "credited": creditStory,
	}
	maps.Copy(stories, map[string]func(scene){
		"crash":         causeStory("CrashLoopBackOff", "container app keeps exiting with code 1 in 2 of 2 new pods"),
		"oom":           causeStory("OOMKilled", "container app exceeded 256Mi in 2 of 2 new pods"),
		"pull":          causeStory("ErrImagePull|ImagePullBackOff", "image shop/pull:v2-pull cannot be pulled in 2 of 2 new pods"),
		"config":        causeStory("CreateContainerConfigError", "container app cannot start in 2 of 2 new pods: Secret db-credentials does not exist"),
		"init":          causeStory("CrashLoopBackOff", "init container migrate keeps exiting with code 1 in 2 of 2 new pods"),
		"probe":         causeStory("ProbeFailed", "container app fails its readiness probe in 2 of 2 new pods"),
		"unschedulable": causeStory("Unschedulable", "scheduling fails in 2 of 2 new pods"),
	})
	w := newWorld(t).serve()
	w.playScenes(stories)
	require.Empty(t, w.slack.Refused())
}

// causeStory releases an image whose behaviour is the story's name.
func causeStory(reason, message string) func(scene) {
	return func(s scene) {
		// Two new pods are made, and three old ones stay.
		web := s.begin(unthreaded(kubetest.Deployment(s.name, 4, s.image("v1"))))
		s.ok(web.SetImage(s.ctx, s.image("v2-"+s.name)))
		requireCause(s.t, s.follows("1:succeeded", "2:failing").Cause, reason, `in \d of \d new pod`)
		s.statusShows("is failing", message, "0 of 4 new pods ready", "3 old pods still serving", "[Roll back to 1]")
		s.follows("1:succeeded", "2:failing")
	}
}

func partitionStory(s scene) {
	db := s.begin(unthreaded(kubetest.StatefulSet(s.name, 3, s.image("v1"))))
	partition := func(n int) {
		s.ok(db.Patch(s.ctx, fmt.Sprintf(`{"spec":{"updateStrategy":{"type":"RollingUpdate","rollingUpdate":{"partition":%d}}}}`, n)))
	}
	partition(3)
	s.ok(db.SetImage(s.ctx, s.image("v2")))
	s.follows("1:succeeded", "2:paused")
	s.statusShows("is paused", "partition 3 holds back every pod")
	partition(2)
	s.follows("1:succeeded", "2:paused", "2:succeeded")
	s.statusShows("1 of 1 new pod ready", "partition 2 keeps 2 of 3 pods on an earlier revision")
}

func onDeleteStory(s scene) {
	set := unthreaded(kubetest.StatefulSet(s.name, 3, s.image("v1")))
	set.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	db := s.begin(set)
	s.ok(db.SetImage(s.ctx, s.image("v2")))
	for updated := range 3 {
		s.statusShows("is rolling out", fmt.Sprintf("waiting for pods to be deleted, %d of 3 updated", updated))
		s.ok(kube.Core.Pods(s.kubeNS).Delete(s.ctx, fmt.Sprint(s.name, "-", updated), metav1.DeleteOptions{}))
	}
	s.follows("1:succeeded", "2:succeeded")
}

func daemonSetStory(s scene) {
	agents := s.begin(unthreaded(kubetest.DaemonSet(s.name, s.image("v1"))))
	s.ok(agents.SetImage(s.ctx, s.image("v2-crash")))
	failing := s.follows("1:succeeded", "2:failing")
	requireCause(s.t, failing.Cause, "CrashLoopBackOff", "code 1 in 1 of 1 new pod")
	s.statusShows("0 of 3 new pods ready", "2 old pods still serving")
	s.kubectl("rollout", "undo", "daemonset/"+s.name)
	back := s.follows("1:succeeded", "2:failing", "2:failed", "3:succeeded")
	require.Equal(s.t, failing.ID, back.RollbackOf)
	s.statusShows("is rolled back to revision 1", "3 of 3 new pods ready")
}

func quotaStory(s scene) {
	// The quota counts only pods of a priority class that no other story uses.
	const class = "system-cluster-critical"
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "none"}, Spec: corev1.ResourceQuotaSpec{
		Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")},
		ScopeSelector: &corev1.ScopeSelector{MatchExpressions: []corev1.ScopedResourceSelectorRequirement{
			{ScopeName: corev1.ResourceQuotaScopePriorityClass, Operator: corev1.ScopeSelectorOpIn, Values: []string{class}},
		}},
	}}
	quotas := kube.Core.ResourceQuotas(s.kubeNS)
	_, err := quotas.Create(s.ctx, quota, metav1.CreateOptions{})
	s.ok(err)
	web := s.begin(unthreaded(kubetest.Deployment(s.name, 2, s.image("v1"))))
	s.eventually(func() error {
		if quota, err = quotas.Get(s.ctx, "none", metav1.GetOptions{}); err == nil && len(quota.Status.Used) == 0 {
			err = fmt.Errorf("quota %s is not yet in force", quota.Name)
		}
		return err
	})
	s.ok(web.EditTemplate(s.ctx, func(t *corev1.PodTemplateSpec) { t.Spec.PriorityClassName = class }))
	s.follows("1:succeeded", "2:failing")
	s.statusShows("FailedCreate", "2 of 2 new pods cannot be created", "quota none is used up")
}

func faultClearsStory(s scene) {
	web := s.begin(unthreaded(kubetest.Deployment(s.name, 2, s.image("v1"))))
	next := s.image("v2-pull")
	s.ok(web.SetImage(s.ctx, next))
	s.follows("1:succeeded", "2:failing")
	// The image is there now, but the pod is not ready yet.
	kube.Kubelet.SetBehaviour(s.kubeNS, next, kubetest.FailingProbe)
	cleared := s.follows("1:succeeded", "2:failing", "2:progressing")
	require.Equal(s.t, rollout.Failing, cleared.PreviousState)
	require.Nil(s.t, cleared.Cause)
	kube.Kubelet.Release(s.kubeNS, next)
	s.follows("1:succeeded", "2:failing", "2:succeeded")
}

func missedDeadlineStory(s scene) {
	web := s.begin(kubetest.Deployment(s.name, 1, s.image("v1")))
	s.ok(web.Patch(s.ctx, `{"spec":{"progressDeadlineSeconds":2}}`))
	s.ok(web.SetImage(s.ctx, s.image("v2-hold")))
	requireCause(s.t, s.follows("1:succeeded", "2:failed").Cause, "ProgressDeadlineExceeded", "no progress for 2 ?s, with 0 of 1 new pod ready")
	failed := s.thread("deadline failed", "[Roll back to 1]")
	kube.Kubelet.Release(s.kubeNS, s.image("v2-hold"))
	require.Nil(s.t, s.follows("1:succeeded", "2:failed", "2:succeeded").Cause)
	require.Equal(s.t, failed.Root.TS, s.inThread("deadline succeeded", "Revision 2 succeeded").Root.TS)
}

func replacedStory(s scene) {
	web := s.begin(unthreaded(kubetest.Deployment(s.name, 2, s.image("v1"))))
	s.ok(web.SetImage(s.ctx, s.image("v2-hold")))
	s.follows("1:succeeded", "2:progressing")
	s.ok(web.SetImage(s.ctx, s.image("v3-oom")))
	s.follows("1:succeeded", "2:superseded", "3:failing")
	s.ok(web.SetImage(s.ctx, s.image("v4")))
	require.Empty(s.t, s.follows("1:succeeded", "2:superseded", "3:failing", "3:failed", "4:succeeded").RollbackOf)
	s.ask(rig.Viewer, "history "+s.name, "4 succeeded", "3 failed · OOMKilled", "2 superseded")
}

func pauseStory(s scene) {
	web := s.begin(unthreaded(kubetest.Deployment(s.name, 2, s.image("v1"))))
	s.ok(web.SetImage(s.ctx, s.image("v2-hold")))
	s.follows("1:succeeded", "2:progressing")
	s.ok(web.Patch(s.ctx, `{"spec":{"paused":true}}`))
	s.follows("1:succeeded", "2:paused")
	s.statusShows("is paused", "[Resume]")
	s.ok(web.Patch(s.ctx, `{"spec":{"paused":false}}`))
	s.follows("1:succeeded", "2:paused", "2:progressing")
	kube.Kubelet.Release(s.kubeNS, s.image("v2-hold"))
	s.follows("1:succeeded", "2:paused", "2:succeeded")

	// A change to a paused Deployment is no rollout until it is resumed.
	s.ok(web.Patch(s.ctx, `{"spec":{"paused":true}}`))
	s.ok(web.SetImage(s.ctx, s.image("v3")))
	s.statusShows("revision 2", "will not roll out until it is resumed")
	s.ok(web.Patch(s.ctx, `{"spec":{"paused":false}}`))
	s.follows("1:succeeded", "2:paused", "2:succeeded", "3:succeeded")
}

func restartStory(s scene) {
	web := s.begin(unthreaded(kubetest.Deployment(s.name, 2, s.image("v1"))))
	s.kubectl("rollout", "restart", "deployment/"+s.name)
	require.Empty(s.t, s.follows("1:succeeded", "2:succeeded").RollbackOf)
	s.statusShows("\nrestarted\n", "via kubectl-rollout")

	// With no replicas there is nothing to wait for, and nothing is proven.
	s.ok(web.Scale(s.ctx, 0))
	s.ok(web.WaitRolledOut(s.ctx))
	s.ok(web.SetImage(s.ctx, s.image("v3-crash")))
	s.follows("1:succeeded", "2:succeeded", "3:succeeded")
	s.statusShows("no pods are wanted")
}

func remadeStory(s scene) {
	web, err := kube.Create(s.ctx, s.kubeNS, unthreaded(kubetest.Deployment(s.name, 1, s.image("v1-hold"))))
	s.ok(err)
	first := s.follows("1:progressing")
	s.ok(web.Delete(s.ctx))
	requireCause(s.t, s.follows("1:cancelled").Cause, "Deleted", "deleted")
	s.statusShows("was cancelled", "The workload was deleted")
	s.deploy(unthreaded(kubetest.Deployment(s.name, 1, s.image("v2"))))
	second := s.follows("1:cancelled", "1:succeeded")
	require.NotEqual(s.t, first.ID, second.ID)
	require.Empty(s.t, second.RollbackOf)
}

func undoStory(s scene) {
	web := s.begin(kubetest.Deployment(s.name, 2, s.image("v1")))
	s.ok(web.SetImage(s.ctx, s.image("v2-crash")))
	failing, bad := s.follows("1:succeeded", "2:failing"), s.thread("undone is failing")
	s.kubectl("rollout", "undo", "deployment/"+s.name)
	back := s.follows("1:succeeded", "2:failing", "2:failed", "3:succeeded")
	require.Equal(s.t, failing.ID, back.RollbackOf)
	require.Equal(s.t, bad.Root.TS, s.inThread("undone is rolled back to revision 1", "Rolled back to revision 1").Root.TS)
}

func relapseStory(s scene) {
	web := s.begin(kubetest.Deployment(s.name, 2, s.image("v1")))
	s.ok(web.SetImage(s.ctx, s.image("v2")))
	s.follows("1:succeeded", "2:succeeded")
	s.thread("relapse succeeded", "revision 2")
	kube.Kubelet.SetBehaviour(s.kubeNS, s.image("v2"), kubetest.OOM)
	s.ok(s.slack.Wait(s.ctx, func() bool { return len(broadcasts(s.thread("relapse is crashing", "[Roll back to 1]"))) > 0 }))
	s.cli(1, "wait "+s.name, "OOMKilled")

	// The revision is no longer good, so the next failure offers the one before it.
	s.ok(web.SetImage(s.ctx, s.image("v3-pull")))
	s.follows("1:succeeded", "2:succeeded", "3:failing")
	s.thread("relapse is failing", "revision 3", "[Roll back to 1]")
	told := broadcasts(s.thread("relapse is crashing"))
	require.Len(s.t, told, 1)
	s.shows(told[0].Visible(), "OOMKilled", "exceeded 256Mi")
	s.ask(rig.Viewer, "history "+s.name, "2 succeeded, then crashed · OOMKilled")
}

func creditStory(s scene) {
	s.begin(kubetest.Deployment(s.name, 1, s.image("v1")))
	s.kubectl("patch", "deployment", s.name, "--field-manager", "helm", "--patch", `{
		"metadata": {"annotations": {"kubernetes.io/change-cause": "Halve the cache", "meta.helm.sh/release-name": "storefront",
			"rollcall/actor": "release-bot", "rollcall/commit-url": "https://git.example.com/shop/commit/abc123"}},
		"spec": {"template": {"spec": {
			"volumes": [{"name": "settings", "configMap": {"name": "settings-v2"}}],
			"containers": [{"name": "app", "image": "`+s.image("v2")+`", "resources": {"limits": {"memory": "128Mi"}},
				"env": [{"name": "FEATURE_X", "value": "on"}], "readinessProbe": {"periodSeconds": 3},
				"volumeMounts": [{"name": "settings", "mountPath": "/etc/shop"}]}]}}}}`)
	done := s.follows("1:succeeded", "2:succeeded")
	require.Equal(s.t, "https://git.example.com/shop/commit/abc123", done.Origin.CommitURL)
	s.thread("credited succeeded", "v1 → v2", "memory limit 256Mi → 128Mi", "period 10s → period 3s", "by release-bot", "via helm", "Helm release storefront", "Halve the cache", "commit")
	s.ask(rig.Viewer, "diff "+s.name, "shop/credited:v1 → shop/credited:v2", "env +FEATURE_X", "readiness probe", "settings-v2")
}

func TestAStallIsFoundByRollcallsOwnClock(t *testing.T) {
	w := newWorld(t)
	manual := kubetest.DaemonSet("manual", "shop/manual:v1")
	manual.Spec.UpdateStrategy.Type = appsv1.OnDeleteDaemonSetStrategyType
	waiting := w.deploy(manual)
	stuck := map[string]*kubetest.Workload{
		"db":     w.deploy(kubetest.StatefulSet("db", 3, "shop/db:v1")),
		"agents": w.deploy(kubetest.DaemonSet("agents", "shop/agents:v1")),
	}
	w.serve("watch: {stall_after: 2s}")
	w.ok(waiting.SetImage(w.ctx, "shop/manual:v2"))
	w.thread("manual is rolling out", "waiting for pods to be deleted, 0 of 3 updated")

	stalls := func(s scene) {
		s.ok(stuck[s.name].SetImage(s.ctx, s.image("v2-hold")))
		requireCause(s.t, s.follows("2:failing").Cause, "Stalled", "no progress for 2 s, with 0 of 3 new pods ready")
		kube.Kubelet.Release(s.kubeNS, s.image("v2-hold"))
		s.await(s.name, "2", rollout.Succeeded)
	}
	w.playScenes(map[string]func(scene){"db": stalls, "agents": stalls})
	// It has stood still for longer than those, but waits for a person.
	require.Equal(t, rollout.Progressing, decode[rollout.Rollout](w, "status manual").State)
}
