package kubernetes

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/watchers"
)

func (r *rig) pods(s subject) []corev1.Pod {
	all, err := s.Pods(r.Context())
	r.ok(err)
	return all
}

func (r *rig) undo(s subject) {
	_, err := r.cluster.Kubectl(r.Context(), "rollout", "undo", "-n", r.namespace, s.name.Kind+"/web")
	r.ok(err)
}

func TestLifeOfAWorkload(t *testing.T) {
	eachKind(t, func(r *rig, k kind) {
		s := r.watch().deployed(k)
		first := r.await("1", rollout.Succeeded)

		r.release(s, "web:v2-hold")
		v := r.await("2", rollout.Progressing, func(v watchers.Verdict) bool { return v.Progress.Updated == 1 })
		assert.Equal(r, k != deployment, v.NoDeadline)
		assert.Equal(r, []rollout.Change{
			{Part: "app", Field: "image", Op: rollout.Modified, From: "web:v1", To: "web:v2-hold"},
			{Part: "app", Field: "args", Op: rollout.Modified},
			{Part: "app", Field: "env", Name: "TOKEN", Op: rollout.Modified},
		}, v.Description.Changes)
		r.cluster.Kubelet.Release(r.namespace, "web:v2-hold")
		v = r.await("2", rollout.Succeeded)
		assert.Equal(r, rollout.Progress{Unit: "pod", Desired: 3, Updated: 3, Ready: 3}, v.Progress)
		assert.False(r, v.Unproven)

		r.undo(s)
		assert.Equal(r, first.Content, r.await("3", rollout.Succeeded).Content)
		assert.Subset(r, []rollout.State{rollout.Progressing, rollout.Succeeded}, r.states("3"))
		head, err := r.Head(r.Context(), s.name)
		r.ok(err)
		r.until("the head", func() bool { return r.last[s.name].Version == head })

		r.cluster.Kubelet.SetBehaviour(r.namespace, "web:v1", kubetest.OOM)
		v = r.await("3", rollout.Succeeded, func(v watchers.Verdict) bool { return v.Relapse != nil })
		assert.Equal(r, oomKilled, v.Relapse.Reason)

		r.ok(s.Delete(r.Context()))
		r.until("the deletion", func() bool { return r.last[s.name].Gone })
		_, err = r.Head(r.Context(), s.name)
		assert.ErrorIs(r, err, watchers.ErrNotFound)
		r.assertIdle()

		r.create(k)
		r.until("a new life", func() bool { return r.known[s.name].Life != head.Life && r.known[s.name].Content != first.Content })
	})
}

// assertIdle checks that nothing is watched or kept but the workloads.
func (r *rig) assertIdle() {
	s := r.session.Load()
	s.mu.Lock()
	assert.Empty(r, s.dossiers)
	s.mu.Unlock()
	s.evidence.mu.Lock()
	assert.Empty(r, s.evidence.scenes)
	s.evidence.mu.Unlock()
}

func TestCauses(t *testing.T) {
	t.Parallel()
	for i, c := range []struct{ word, reason, message string }{
		{"crash", crashLoop, "container app keeps exiting with code 1 in 1 of 1 new pod"},
		{"oom", oomKilled, "container app exceeded 256Mi in 1 of 1 new pod"},
		{"pull", "ErrImagePull ImagePullBackOff", "image web:v2-pull cannot be pulled in 1 of 1 new pod: not found"},
		{"config", "CreateContainerConfigError", "container app cannot start in 1 of 1 new pod: Secret db-credentials does not exist"},
		{"init", crashLoop, "init container migrate keeps exiting with code 1 in 1 of 1 new pod"},
	} {
		t.Run(c.word, func(t *testing.T) {
			t.Parallel()
			r := newRig(t).watch()
			s := r.deployed([]kind{deployment, statefulSet, daemonSet}[i%3])
			r.ok(s.SetImage(t.Context(), "web:v2-"+c.word))
			v := r.await("2", rollout.Failing)
			assert.Contains(t, strings.Fields(c.reason), v.Cause.Reason)
			assert.Equal(t, c.message, v.Cause.Message)
		})
	}
}

func TestCausesAfterGrace(t *testing.T) {
	t.Parallel()
	r := newRig(t).watch()
	for _, word := range []string{"probe", "unschedulable"} {
		_, err := r.cluster.Create(t.Context(), r.namespace, kubetest.Deployment(word, 2, "web:v1-"+word))
		r.ok(err)
	}
	for _, message := range []string{"container app fails its readiness probe in 2 of 2 new pods: HTTP 503", "scheduling fails in 2 of 2 new pods: 0/3 nodes"} {
		r.await("1", rollout.Failing, func(v watchers.Verdict) bool { return strings.HasPrefix(v.Cause.Message, message) })
	}
}

func TestQuota(t *testing.T) {
	eachKind(t, func(r *rig, k kind) {
		quotas := r.cluster.Core.ResourceQuotas(r.namespace)
		quota, err := quotas.Create(r.Context(), &corev1.ResourceQuota{
			ObjectMeta: metav1.ObjectMeta{Name: "small"},
			Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: quantity.MustParse("2")}},
		}, metav1.CreateOptions{})
		r.ok(err)
		r.until("the quota in force", func() bool {
			quota, err = quotas.Get(r.Context(), "small", metav1.GetOptions{})
			return err == nil && len(quota.Status.Used) > 0
		})
		r.watch().create(k)
		r.await("1", rollout.Failing, func(v watchers.Verdict) bool {
			return v.Cause.Message == "1 of 3 new pods cannot be created: quota small is used up (requested pods=1, used pods=2, limit pods=2)"
		})
	})
}

func TestMissedDeadlineThenUndoThenRecovery(t *testing.T) {
	t.Parallel()
	r := newRig(t).watch()
	s := r.deployed(deployment)
	r.ok(s.Patch(t.Context(), `{"spec":{"progressDeadlineSeconds":2}}`))
	r.release(s, "web:v2-hold")
	assert.Equal(t, timedOut, r.await("2", rollout.Failed).Cause.Reason)

	r.ok(s.Patch(t.Context(), `{"spec":{"progressDeadlineSeconds":600}}`))
	r.undo(s)
	assert.Equal(t, "1", r.await("3", rollout.Succeeded).Description.Restores)
	assert.NotContains(t, r.states("3"), rollout.Failed)

	r.ok(s.Patch(t.Context(), `{"spec":{"progressDeadlineSeconds":2}}`))
	r.release(s, "web:v4-hold")
	r.await("4", rollout.Failed)
	r.cluster.Kubelet.Release(r.namespace, "web:v4-hold")
	r.await("4", rollout.Succeeded)
}

func TestRecreate(t *testing.T) {
	t.Parallel()
	r := newRig(t).watch()
	s := r.deployed(deployment, onDeployment(func(d *appsv1.Deployment) { d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType }))
	release := r.cluster.Kubelet.KeepTerminating(&r.pods(s)[0])
	r.release(s, "web:v2")
	waiting := r.await("2", rollout.Progressing, func(v watchers.Verdict) bool { return v.Progress.Note == "waiting for old pods to stop" })
	assert.Equal(t, "web:v2", waiting.Description.Changes[0].To)
	release()
	done := r.await("2", rollout.Succeeded)
	assert.Equal(t, waiting.Key, done.Key)
	assert.False(t, done.Unproven)
}

func TestEditWhilePausedIsHeld(t *testing.T) {
	t.Parallel()
	r := newRig(t).watch()
	s := r.deployed(deployment)
	r.ok(s.Patch(t.Context(), `{"spec":{"paused":true}}`))
	r.release(s, "web:v2")
	head, err := r.Head(t.Context(), s.name)
	r.ok(err)
	r.until("the held edit", func() bool { return r.last[s.name].Held != "" && r.last[s.name].Version == head })
	assert.Empty(t, r.states("2"))

	resume := r.prepare(s, watchers.Resume, "")
	assert.Equal(t, "web:v2", resume.Changes[0].To)
	r.ok(r.Apply(t.Context(), resume, "oncall"))
	r.await("2", rollout.Succeeded)
}

func TestFirstSight(t *testing.T) {
	t.Parallel()
	t.Run("settled", func(t *testing.T) {
		eachKind(t, func(r *rig, k kind) {
			s := r.create(k)
			r.ok(s.WaitRolledOut(r.Context()))
			r.release(s, "web:v2")
			r.ok(s.WaitRolledOut(r.Context()))
			assert.False(r, r.watch().await("2", rollout.Succeeded).Unproven)
			r.assertIdle()
			assert.Empty(r, r.states("1"))

			r.Relist()
			r.until("a second list of each kind", func() bool { return len(r.listed) >= 2*len(kinds) })
		})
	})
	t.Run("in flight", func(t *testing.T) {
		eachKind(t, func(r *rig, k kind) {
			s := r.watch().deployed(k)
			r.release(s, "web:v2-crash")
			r.await("2", rollout.Failing)
			r.stop()
			clear(r.known)
			r.watch().await("2", rollout.Failing)
			assert.Equal(r, []rollout.State{rollout.Succeeded}, r.states("1"))
		})
	})
	for _, k := range []kind{deployment, statefulSet} {
		t.Run("scaling a "+string(k), func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			s := r.create(k)
			r.ok(s.WaitRolledOut(t.Context()))
			r.cluster.Kubelet.SetBehaviour(r.namespace, "web:v1", kubetest.Hold)
			r.ok(s.Scale(t.Context(), 5))
			assert.True(t, r.watch().await("1", rollout.Succeeded).Unproven)
			r.cluster.Kubelet.Release(r.namespace, "web:v1")
			r.await("1", rollout.Succeeded, func(v watchers.Verdict) bool { return !v.Unproven })
			assert.Equal(t, []rollout.State{rollout.Succeeded}, r.states("1"))
		})
	}
}

func TestRevisionsThatCameAndWentUnseen(t *testing.T) {
	eachKind(t, func(r *rig, k kind) {
		s := r.watch().deployed(k)
		r.stop()
		r.release(s, "web:v2")
		r.ok(s.WaitRolledOut(r.Context()))
		r.release(s, "web:v3-hold")
		r.watch().await("3", rollout.Progressing)
		assert.Equal(r, "web:v2", r.await("2", rollout.Succeeded).Description.Changes[0].To)
	})
}

func TestOriginIsNotCarriedOver(t *testing.T) {
	eachKind(t, func(r *rig, k kind) {
		s := r.watch().deployed(k)
		r.ok(s.Patch(r.Context(), fmt.Sprintf(`{"metadata":{"annotations":{
			"kubernetes.io/change-cause":"kubectl set env deploy/web TOKEN=%s --record=true","rollcall/actor":"pipeline",
			"rollcall/commit-url":"https://example.com/c/1","rollcall/channel":"#shop","meta.helm.sh/release-name":"shop"}},
			"spec":{"template":{"metadata":{"annotations":{"build":"2"}}}}}`, marker)))
		origin := r.await("2", rollout.Succeeded).Description.Origin
		assert.Equal(r, rollout.Origin{
			Actor: "pipeline", Tool: origin.Tool, Note: "kubectl set env deploy/web …", CommitURL: "https://example.com/c/1",
			Owner: &rollout.Owner{Kind: helmRelease, Name: "shop"},
		}, origin)
		r.until("the preferences", func() bool {
			return r.last[s.name].Preferences.Channel == "#shop" && r.last[s.name].Labels["app"] == "web"
		})

		_, err := r.cluster.Kubectl(r.Context(), "set", "image", "-n", r.namespace, string(k)+"/web", "app=web:v3")
		r.ok(err)
		later := r.await("3", rollout.Succeeded).Description.Origin
		assert.Equal(r, rollout.Origin{Tool: later.Tool, Owner: origin.Owner}, later)
		assert.NotEmpty(r, later.Tool)
	})
}

func TestVerdictsFromCountsAlone(t *testing.T) {
	t.Parallel()
	for k, revisions := range map[kind][2]string{deployment: {"1", "2"}, statefulSet: {"g1", "g2"}} {
		t.Run(string(k), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, rbacv1.PolicyRule{APIGroups: []string{"apps"}, Resources: []string{k.resource().name}, Verbs: []string{"list", "watch"}}).watch()
			s := r.create(k)
			r.await(revisions[0], rollout.Succeeded)
			r.release(s, "web:v2-hold")
			r.await(revisions[1], rollout.Progressing)
			r.cluster.Kubelet.Release(r.namespace, "web:v2-hold")
			r.await(revisions[1], rollout.Succeeded)
			for _, missing := range []string{"watch daemonsets", "list " + k.revisions().name} {
				assert.Equal(t, 1, strings.Count(r.logged.String(), missing+" in namespace"), missing)
			}
		})
	}
}

func TestVerdictsWithoutPods(t *testing.T) {
	t.Parallel()
	rules := slices.DeleteFunc(documented(t, "rollcall-watch"), func(rule rbacv1.PolicyRule) bool { return rule.APIGroups[0] == "" })
	r := newRig(t, rules...).watch()
	s := r.deployed(daemonSet)
	r.release(s, "web:v2")
	require.NotEmpty(t, r.await("2", rollout.Succeeded).Description.Changes)
}

func TestPartition(t *testing.T) {
	t.Parallel()
	r := newRig(t).watch()
	s := r.deployed(statefulSet)
	r.ok(s.Patch(t.Context(), `{"spec":{"updateStrategy":{"rollingUpdate":{"partition":3}}}}`))
	r.release(s, "web:v2")
	r.await("2", rollout.Paused)
	r.ok(s.Patch(t.Context(), `{"spec":{"updateStrategy":{"rollingUpdate":{"partition":2}}}}`))
	assert.Equal(t, rollout.Progress{Unit: "pod", Desired: 1, Updated: 1, Ready: 1, Old: 2, Note: "partition 2 keeps 2 of 3 pods on an earlier revision"},
		r.await("2", rollout.Succeeded).Progress)
}

func TestOnDelete(t *testing.T) {
	t.Parallel()
	for _, k := range []kind{statefulSet, daemonSet} {
		t.Run(string(k), func(t *testing.T) {
			t.Parallel()
			r := newRig(t).watch()
			s := r.deployed(k)
			r.ok(s.Patch(t.Context(), `{"spec":{"updateStrategy":{"type":"OnDelete","rollingUpdate":null}}}`))
			r.release(s, "web:v2")
			for i, old := range r.pods(s) {
				note := fmt.Sprintf("waiting for pods to be deleted, %d of 3 updated", i)
				assert.False(t, r.await("2", rollout.Progressing, func(v watchers.Verdict) bool { return v.Progress.Note == note }).NoDeadline)
				r.ok(r.cluster.Core.Pods(r.namespace).Delete(t.Context(), old.Name, metav1.DeleteOptions{}))
			}
			r.await("2", rollout.Succeeded)
		})
	}
}
