package kubernetes

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/watchers"
)

func (r *rig) prepare(s subject, verb watchers.Verb, to string) watchers.Action {
	r.Helper()
	a, err := r.Prepare(r.Context(), watchers.Intent{Verb: verb, Workload: s.name, To: to})
	r.ok(err)
	r.tellsNothing(a)
	return a
}

func (r *rig) refuses(s subject, verb watchers.Verb, to, text string) {
	r.Helper()
	_, err := r.Prepare(r.Context(), watchers.Intent{Verb: verb, Workload: s.name, To: to})
	assert.ErrorAs(r, err, new(watchers.Refusal))
	assert.ErrorContains(r, err, text)
}

func (r *rig) applied(a watchers.Action) bool {
	applied, err := r.Applied(r.Context(), a)
	r.ok(err)
	return applied
}

func TestRollback(t *testing.T) {
	eachKind(t, func(r *rig, k kind) {
		s := r.watch().deployed(k)
		good := r.await("1", rollout.Succeeded)
		_, err := r.Logs(r.Context(), s.name, "1", 10)
		assert.ErrorAs(r, err, new(watchers.Refusal))
		r.release(s, "web:v2-crash")
		bad := r.await("2", rollout.Failing)

		instances, err := r.Instances(r.Context(), s.name, "2")
		r.ok(err)
		require.Len(r, instances, 1)
		assert.False(r, instances[0].Ready)
		logs, err := r.Logs(r.Context(), s.name, "2", 1)
		r.ok(err)
		assert.Equal(r, watchers.Logs{Instance: instances[0].ID, Part: "app", Text: kubetest.CrashLogLine + "\n"}, logs)

		revisions, err := r.Revisions(r.Context(), s.name)
		r.ok(err)
		assert.Equal(r, []watchers.Revision{{Number: "2", Content: bad.Content}, {Number: "1", Content: good.Content}}, revisions)
		r.refuses(s, watchers.Rollback, "2", "already")
		r.refuses(s, watchers.Rollback, "7", "no revision 7")

		a := r.prepare(s, watchers.Rollback, "1")
		assert.Equal(r, []string{"2", bad.Content, good.Content, "web:v1"}, []string{a.From, a.FromContent, a.ToContent, a.Changes[0].To})
		assert.Equal(r, k == statefulSet, strings.Contains(strings.Join(a.Effects, " "), "Deletes pod web-2"))
		assert.False(r, r.applied(a))
		desired := 3
		if k != daemonSet {
			desired = 4
			r.ok(s.Scale(r.Context(), 4))
		}

		rival := r.prepare(s, watchers.Rollback, "1")
		var errs [2]error
		var both sync.WaitGroup
		both.Go(func() { errs[0] = r.Apply(r.Context(), a, "oncall") })
		both.Go(func() { errs[1] = r.Apply(r.Context(), rival, "oncall") })
		both.Wait()
		require.NotEqual(r, errs[0] == nil, errs[1] == nil, "exactly one acts: %v", errs)
		require.ErrorIs(r, errors.Join(errs[:]...), watchers.ErrMoved)
		assert.Equal(r, [2]bool{errs[0] == nil, errs[1] == nil}, [2]bool{r.applied(a), r.applied(rival)})

		v := r.await("3", rollout.Succeeded)
		assert.Equal(r, good.Content, v.Content)
		assert.Equal(r, desired, v.Progress.Ready)
		assert.Equal(r, rollout.Origin{Actor: "oncall", Tool: "rollcall", Note: "rollback to revision 1 by oncall with rollcall"}, v.Description.Origin)

		// Neither a revision that goes unseen nor the one after it inherits the credit.
		r.stop()
		r.release(s, "web:v4")
		r.ok(s.WaitRolledOut(r.Context()))
		r.release(s, "web:v5-hold")
		next := r.watch().await("5", rollout.Progressing).Description.Origin
		assert.Zero(r, r.await("4", rollout.Succeeded).Description.Origin)
		assert.Equal(r, rollout.Origin{Tool: next.Tool}, next)
		assert.NotEqual(r, fieldManager, next.Tool)
	})
}

func TestRestart(t *testing.T) {
	eachKind(t, func(r *rig, k kind) {
		s := r.watch().deployed(k)
		stale, a := r.prepare(s, watchers.Restart, ""), r.prepare(s, watchers.Restart, "")
		r.ok(r.Apply(r.Context(), a, "oncall"))
		v := r.await("2", rollout.Succeeded)
		assert.Equal(r, a.FromContent, v.Content)
		require.Len(r, v.Description.Changes, 1)
		assert.Equal(r, "restart", v.Description.Changes[0].Field)
		history, err := r.cluster.Kubectl(r.Context(), "rollout", "history", "-n", r.namespace, string(k)+"/web")
		r.ok(err)
		assert.Regexp(r, `2 +restart by oncall with rollcall`, history)

		// The template is then the previewed one again, but the revision is not.
		r.undo(s)
		assert.ErrorIs(r, r.Apply(r.Context(), stale, "oncall"), watchers.ErrMoved)
		assert.True(r, r.applied(a))
		assert.False(r, r.applied(stale))

		r.refuses(s, watchers.Promote, "", "use resume")
		r.refuses(s, watchers.Abort, "", "use rollback")
		if k != deployment {
			r.refuses(s, watchers.Pause, "", "only a Deployment")
		}
	})
}

func TestPauseResumeAndRollbackWhilePaused(t *testing.T) {
	t.Parallel()
	r := newRig(t).watch()
	s := r.deployed(deployment, func(o kubetest.Object) {
		o.SetAnnotations(map[string]string{"argocd.argoproj.io/tracking-id": "shop:apps/Deployment:shop/web"})
	})
	r.release(s, "web:v2-hold")
	assert.Equal(t, []watchers.Verb{watchers.Pause}, r.await("2", rollout.Progressing).Verbs)
	r.refuses(s, watchers.Resume, "", "not paused")
	unpaused, pause := r.prepare(s, watchers.Rollback, "1"), r.prepare(s, watchers.Pause, "")
	r.ok(r.Apply(t.Context(), pause, "oncall"))
	assert.Equal(t, []watchers.Verb{watchers.Resume}, r.await("2", rollout.Paused).Verbs)
	assert.ErrorIs(t, r.Apply(t.Context(), unpaused, "oncall"), watchers.ErrMoved)
	r.refuses(s, watchers.Pause, "", "paused already")
	r.refuses(s, watchers.Restart, "", "resume it first")

	r.ok(r.Apply(t.Context(), r.prepare(s, watchers.Resume, ""), "oncall"))
	assert.ErrorIs(t, r.Apply(t.Context(), pause, "oncall"), watchers.ErrMoved, "a replay")
	assert.True(t, r.applied(pause))

	r.ok(r.Apply(t.Context(), r.prepare(s, watchers.Pause, ""), "oncall"))
	a := r.prepare(s, watchers.Rollback, "1")
	require.Len(t, a.Warnings, 2)
	assert.Contains(t, a.Warnings[0], "Argo CD application shop")
	assert.Contains(t, a.Warnings[1], "resumes it")
	r.ok(r.Apply(t.Context(), a, "oncall"))
	r.await("3", rollout.Succeeded)
}

func TestActionOnAWorkloadMadeAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t).watch()
	s := r.deployed(deployment)
	a := r.prepare(s, watchers.Restart, "")
	r.ok(s.Delete(t.Context()))
	assert.ErrorIs(t, r.Apply(t.Context(), a, "oncall"), watchers.ErrMoved)
	r.create(deployment)
	assert.ErrorIs(t, r.Apply(t.Context(), a, "oncall"), watchers.ErrMoved)
}

func TestActionsWithoutRights(t *testing.T) {
	t.Parallel()
	r := newRig(t, documented(t, "rollcall-watch")...).watch()
	s := r.deployed(statefulSet)
	r.release(s, "web:v2-crash")
	r.await("2", rollout.Failing)

	a := r.prepare(s, watchers.Rollback, "1")
	require.Len(t, a.Warnings, 1)
	assert.Contains(t, a.Warnings[0], "kubectl delete pod web-2")
	assert.Equal(t, watchers.Refuse("rollcall may not patch statefulsets in namespace %s: grant that in a Role", r.namespace), r.Apply(t.Context(), a, "oncall"))
	_, err := r.Logs(t.Context(), s.name, "2", 10)
	assert.ErrorContains(t, err, "may not get pods/log")
}
