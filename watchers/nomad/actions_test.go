package nomad

import (
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/watchers"
)

func (s *scene) running(id string) (ids []string) {
	s.t.Helper()
	allocations, _, err := s.agent.Client.Jobs().Allocations(id, false, &api.QueryOptions{Namespace: s.namespace})
	require.NoError(s.t, err)
	for _, a := range allocations {
		if a.DesiredStatus == api.AllocDesiredStatusRun && a.ClientStatus == api.AllocClientStatusRunning {
			ids = append(ids, a.ID)
		}
	}
	return ids
}

func TestRollback(t *testing.T) {
	s := newScene(t)
	version := func(count int, script nomadtest.Script) *api.Job {
		job := s.service("web", count, script)
		g := job.TaskGroups[0]
		g.Update.Canary = new(1)
		g.Scaling = &api.ScalingPolicy{Min: new(int64(1)), Max: new(int64(count))}
		g.Networks = []*api.NetworkResource{{DynamicPorts: []api.Port{{Label: "http"}}}}
		g.Services = []*api.Service{{Name: "web", Provider: "nomad", PortLabel: "http"}}
		return job
	}
	good := s.deploy(version(1, nomadtest.Healthy("v1")), "0", rollout.Succeeded)
	healthy := s.running("web")
	s.deploy(version(1, nomadtest.Crashing("v2")), "1", rollout.Failing)
	stale := s.prepare(watchers.Intent{Verb: watchers.Rollback, To: "0"}, "web")
	s.deploy(version(1, nomadtest.Crashing("v3")), "2", rollout.Failing)
	require.ErrorIs(t, s.Apply(t.Context(), stale, "oncall"), watchers.ErrMoved)
	assert.False(t, s.applied(stale))
	s.refused(watchers.Intent{Verb: watchers.Rollback, To: "9"}, "web", "only 0, 1, 2")
	s.refused(watchers.Intent{Verb: watchers.Rollback, To: "2"}, "web", "nothing to roll back")

	action := s.prepare(watchers.Intent{Verb: watchers.Rollback, To: "0"}, "web")
	assert.Equal(t, "2", action.From)
	assert.Equal(t, good.Content, action.ToContent)
	assert.Contains(t, action.Changes, rollout.Change{Part: "app", Field: "args", Op: rollout.Modified})
	assert.Contains(t, action.Warnings[0], "stop at canaries")

	viewer := open(t, Settings{Address: s.agent.Address, TokenFile: tokenFile(t, s.agent, policy(t, watchPolicy, s.namespace))})
	err := viewer.Apply(t.Context(), action, "viewer")
	require.ErrorAs(t, err, new(watchers.Refusal))
	require.ErrorContains(t, err, "register-job")
	_, err = viewer.Logs(t.Context(), s.job("web"), "2", 10)
	require.ErrorContains(t, err, "read-logs")

	s.run(version(2, nomadtest.Crashing("v3")))
	s.apply(action)
	back := s.awaitState("web", "4", rollout.Succeeded)
	assert.Equal(t, good.Content, back.Content)
	assert.Equal(t, rollout.Origin{Actor: "oncall", Tool: "rollcall"}, back.Description.Origin)
	assert.Equal(t, 2, *s.current("web").TaskGroups[0].Count)
	assert.Subset(t, s.running("web"), healthy, "an allocation that never left the good version is kept")
	assert.Nil(t, s.current("web").VersionTag)
	submission, _, err := s.agent.Client.Jobs().Submission("web", 4, &api.QueryOptions{Namespace: s.namespace})
	require.NoError(t, err)
	assert.Equal(t, "oncall", submission.VariableFlags[flagActor])

	// Nomad's own revert copies that submission, which must not credit the same person again.
	s.deploy(version(2, nomadtest.Crashing("v4")), "5", rollout.Failing)
	_, _, err = s.agent.Client.Jobs().Revert("web", 4, nil, s.admin(), "", "")
	require.NoError(t, err)
	assert.Zero(t, s.awaitState("web", "6", rollout.Succeeded).Description.Origin)
}

func TestCanaries(t *testing.T) {
	s := newScene(t)
	version := func(name string, minHealthy time.Duration) *api.Job {
		job := s.service("web", 1, nomadtest.Healthy(name))
		job.AddTaskGroup(s.service("web", 1, nomadtest.Healthy(name)).TaskGroups[0])
		job.TaskGroups[1].Name = new("worker")
		for _, g := range job.TaskGroups {
			g.Update.Canary, g.Update.AutoRevert, g.Update.MinHealthyTime = new(1), new(true), &minHealthy
		}
		return job
	}
	s.deploy(version("v1", time.Second), "0", rollout.Succeeded)
	s.refused(watchers.Intent{Verb: watchers.Pause}, "web", "no deployment in progress")

	v := s.deploy(version("v2", time.Second), "1", rollout.AwaitingPromotion)
	assert.Equal(t, []watchers.Verb{watchers.Promote, watchers.Pause, watchers.Abort}, v.Verbs)
	assert.Equal(t, 2, v.Progress.Old)
	assert.Equal(t, "web/app", v.Description.Changes[0].Part)
	require.Len(t, v.Progress.Groups, 2)
	assert.Equal(t, 1, v.Progress.Groups[1].Canaries)

	s.refused(watchers.Intent{Verb: watchers.Resume}, "web", "is running")
	s.apply(s.prepare(watchers.Intent{Verb: watchers.Pause}, "web"))
	s.awaitState("web", "1", rollout.Paused)
	s.apply(s.prepare(watchers.Intent{Verb: watchers.Resume}, "web"))
	s.awaitState("web", "1", rollout.AwaitingPromotion)

	s.refused(watchers.Intent{Verb: watchers.Promote, Group: "db"}, "web", "only web, worker")
	staleAbort := s.prepare(watchers.Intent{Verb: watchers.Abort}, "web")
	s.apply(s.prepare(watchers.Intent{Verb: watchers.Promote, Group: "worker"}, "web"))
	v = s.awaitVerdict("web", "1", func(v watchers.Verdict) bool { return v.Progress.Groups[1].Promoted })
	assert.Equal(t, rollout.AwaitingPromotion, v.State)
	s.apply(s.prepare(watchers.Intent{Verb: watchers.Promote}, "web"))
	s.awaitState("web", "1", rollout.Succeeded)

	s.run(version("v3", 3*time.Minute))
	s.awaitVerdict("web", "2", func(v watchers.Verdict) bool { return v.Progress.Updated == 2 })
	require.ErrorIs(t, s.Apply(t.Context(), staleAbort, "oncall"), watchers.ErrMoved)
	s.refused(watchers.Intent{Verb: watchers.Promote}, "web", "0 of 1 canaries healthy")
	abort := s.prepare(watchers.Intent{Verb: watchers.Abort}, "web")
	assert.Contains(t, abort.Effects[1], "reverts to version 1")
	s.apply(abort)
	assert.Equal(t, "Aborted", s.awaitState("web", "2", rollout.Cancelled).Cause.Reason)
	revert := s.awaitState("web", "3", rollout.Succeeded)
	assert.Equal(t, abort.ToContent, revert.Content)
	assert.Equal(t, "1", revert.Description.Restores)
}

func TestRestart(t *testing.T) {
	s := newScene(t)
	first := s.deploy(s.service("web", 1, nomadtest.Healthy("v1")), "0", rollout.Succeeded)
	assert.Equal(t, []watchers.Verb{watchers.Restart}, first.Verbs)
	old := s.running("web")

	s.apply(s.prepare(watchers.Intent{Verb: watchers.Restart}, "web"))
	restarted := s.awaitState("web", "1", rollout.Succeeded)
	assert.Equal(t, first.Content, restarted.Content)
	assert.Equal(t, "oncall", restarted.Description.Origin.Actor)
	assert.Equal(t, []rollout.Change{{Field: "restart", Op: rollout.Modified}}, restarted.Description.Changes)
	assert.False(t, slices.Contains(s.running("web"), old[0]))
	assert.Equal(t, "oncall", s.current("web").Meta[metaRestartBy])

	_, _, err := s.agent.Client.Jobs().Scale("web", nomadtest.Group, new(2), "", false, nil, s.admin())
	require.NoError(t, err)
	s.awaitVersion("web")
	assert.Equal(t, "1", s.history("web").known.Key)
}
