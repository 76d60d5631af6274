package nomad

import (
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/watchers"
)

func TestGoodThenBadRollout(t *testing.T) {
	s := newScene(t)
	const id = "shop/versions"
	good := s.deploy(s.service(id, 2, nomadtest.Healthy("v1")), "0", rollout.Succeeded)
	assert.Len(t, good.PlatformID, 36)
	assert.Equal(t, 2, good.Progress.Ready)
	assert.False(t, good.Unproven)
	assert.Equal(t, map[string]string{"team": "shop"}, s.history(id).last.Labels)

	job := s.service(id, 2, nomadtest.Crashing("v2"))
	job.Meta["rollcall_actor"], job.Meta["rollcall_commit_url"], job.Meta["rollcall_auto_rollback"] = "pipeline", "https://git.example.com/c/2", "5m"
	task := job.TaskGroups[0].Tasks[0]
	task.Env["TOKEN"], task.Resources.MemoryMB = marker+"2", new(32)
	s.deploy(job, "1", rollout.Failing)
	bad := s.awaitVerdict(id, "1", func(v watchers.Verdict) bool {
		return v.Cause.Message == "task app exited with code 1 in 2 of 2 new allocations"
	})
	assert.Equal(t, reasonTask, bad.Cause.Reason)
	assert.Equal(t, rollout.Origin{Actor: "pipeline", CommitURL: "https://git.example.com/c/2"}, bad.Description.Origin)
	assert.ElementsMatch(t, []rollout.Change{
		{Part: "app", Field: "memory", Op: rollout.Modified, From: "64 MiB", To: "32 MiB"},
		{Part: "app", Field: "args", Op: rollout.Modified},
		{Part: "group web", Field: "update", Op: rollout.Modified},
		{Part: "app", Field: "env", Name: "TOKEN", Op: rollout.Modified},
		{Field: "meta", Name: "rollcall_auto_rollback", Op: rollout.Added},
	}, bad.Description.Changes)
	assert.Equal(t, "5m", s.history(id).last.Preferences.AutoRollback)

	instances, err := s.Instances(t.Context(), s.job(id), "1")
	require.NoError(t, err)
	require.Len(t, instances, 2)
	assert.Contains(t, instances[0].Status, reasonTask)
	assert.False(t, instances[0].Ready)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		logs, err := s.Logs(t.Context(), s.job(id), "1", 1)
		require.NoError(c, err)
		assert.Equal(c, nomadtest.CrashLogLine, logs.Text)
		assert.Equal(c, nomadtest.Task, logs.Part)
	}, patience, 50*time.Millisecond)
	_, err = s.Logs(t.Context(), s.job(id), "0", 10)
	require.ErrorAs(t, err, new(watchers.Refusal))

	first, err := s.Observe(t.Context(), s.job(id), watchers.Known{})
	require.NoError(t, err)
	assert.Equal(t, []string{"0 succeeded", "1 failing"}, storyOf(first))

	abort := s.prepare(watchers.Intent{Verb: watchers.Abort}, id)
	assert.Contains(t, abort.Warnings[0], "auto_revert is off")
	s.apply(abort)
	assert.Equal(t, reasonTask, s.awaitState(id, "1", rollout.Failed).Cause.Reason)
}

func TestCauses(t *testing.T) {
	s := newScene(t)
	template := func(source string) func(*api.TaskGroup) {
		return func(g *api.TaskGroup) { g.Tasks[0].Templates[0].EmbeddedTmpl = &source }
	}
	cases := map[string]struct {
		spoil func(*api.TaskGroup)
		want  string
	}{
		"command": {
			func(g *api.TaskGroup) { g.Tasks[0].Config["command"] = "/no/" + marker },
			"DriverFailure: task app could not start (command not found) in 1 of 1 new allocation",
		},
		"config": {
			func(g *api.TaskGroup) { g.Tasks[0].Config["unheard_of"] = marker },
			"InvalidConfig: task app has a config that its driver rejects in 1 of 1 new allocation",
		},
		"signal": {
			func(g *api.TaskGroup) { g.Tasks[0].Config["args"] = []string{"-c", "kill -9 $$"} },
			"TaskFailed: task app was killed by signal 9 in 1 of 1 new allocation",
		},
		"restarting": {
			func(g *api.TaskGroup) {
				g.Tasks[0].Config["args"] = []string{"-c", "exit 3"}
				g.RestartPolicy = &api.RestartPolicy{Attempts: new(3), Delay: new(5 * time.Minute), Interval: new(time.Hour)}
			},
			"TaskFailed: task app exited with code 3 in 1 of 1 new allocation",
		},
		"template": {template("{{ " + marker + " }}"), "TemplateFailed: task app could not render a template in 1 of 1 new allocation"},
		"variable": {
			template(`{{ with nomadVar "nomad/jobs/variable" }}{{ .` + marker + ` }}{{ end }}`),
			"TemplateFailed: task app waits for a variable, secret or service that its template needs in 1 of 1 new allocation",
		},
		"check": {
			func(g *api.TaskGroup) {
				g.Update.HealthCheck, g.Update.HealthyDeadline = new("checks"), new(20*time.Second)
				g.Networks = []*api.NetworkResource{{DynamicPorts: []api.Port{{Label: "http"}}}}
				g.Services = []*api.Service{{Name: "web", Provider: "nomad", PortLabel: "http", Checks: []api.ServiceCheck{
					{Name: "alive", Type: "http", Path: "/" + marker, Interval: time.Second, Timeout: time.Second},
				}}}
			},
			"HealthCheckFailed: health check alive fails in 1 of 1 new allocation",
		},
		"memory": {
			func(g *api.TaskGroup) { g.Count, g.Tasks[0].Resources.MemoryMB = new(3), new(9_000_000) },
			"PlacementFailed: 3 of 3 new allocations of group web cannot be placed: memory is exhausted on 1 node",
		},
		"constraint": {
			func(g *api.TaskGroup) { g.Constrain(api.NewConstraint("${attr.kernel.name}", "=", "plan9")) },
			`PlacementFailed: 1 of 1 new allocation of group web cannot be placed: constraint "${attr.kernel.name} = plan9" rules out 1 node`,
		},
	}
	for id, c := range cases {
		job := s.service(id, 1, nomadtest.Healthy("v1"))
		job.TaskGroups[0].Update.MinHealthyTime = new(10 * time.Second)
		c.spoil(job.TaskGroups[0])
		s.run(job)
	}
	for id, c := range cases {
		s.awaitVerdict(id, "0", func(v watchers.Verdict) bool { return v.State.Bad() && v.Cause.String() == c.want })
	}
}

func TestAutoRevert(t *testing.T) {
	s := newScene(t)
	version := func(script nomadtest.Script) *api.Job {
		job := nomadtest.FailFast(s.service("web", 1, script))
		job.TaskGroups[0].Update.AutoRevert = new(true)
		job.Meta["rollcall_actor"] = "pipeline"
		return job
	}
	good := s.deploy(version(nomadtest.Healthy("v1")), "0", rollout.Succeeded)
	before := s.history("web").known
	failed := s.deploy(version(nomadtest.Crashing("v2")), "1", rollout.Failed)
	assert.Equal(t, reasonTask, failed.Cause.Reason)
	assert.Equal(t, "Nomad reverted to version 0", failed.Progress.Note)

	revert := s.awaitState("web", "2", rollout.Succeeded)
	assert.Equal(t, good.Content, revert.Content)
	assert.True(t, revert.Description.Automatic)
	assert.Equal(t, "0", revert.Description.Restores)
	assert.Equal(t, rollout.Origin{Tool: "nomad"}, revert.Description.Origin)
	assert.True(t, revert.StartedAt.After(failed.StartedAt))

	missed, err := s.Observe(t.Context(), s.job("web"), before)
	require.NoError(t, err)
	assert.Equal(t, []string{"0 succeeded", "1 failed", "2 succeeded"}, storyOf(missed))
}

func TestScalingIsNoRollout(t *testing.T) {
	s := newScene(t)
	job := s.service("web", 1, nomadtest.Healthy("v1"))
	s.deploy(job, "0", rollout.Succeeded)

	job = s.service("web", 1, nomadtest.Healthy("v2"))
	job.TaskGroups[0].Update.Canary = new(1)
	first := s.deploy(job, "1", rollout.AwaitingPromotion)
	for count := range 7 {
		job.TaskGroups[0].Count = new(2 + count%2)
		s.run(job)
		s.awaitVersion("web")
	}
	revisions, err := s.Revisions(t.Context(), s.job("web"))
	require.NoError(t, err)
	for _, r := range revisions {
		require.NotEqual(t, "1", r.Number, "scaling should have used up the kept versions")
	}
	assert.True(t, revisions[0].CountsOnly)

	last, err := s.agent.WaitDeployment(t.Context(), job, api.DeploymentStatusRunning)
	require.NoError(t, err)
	assert.NotEqual(t, first.PlatformID, last.ID)
	s.awaitVerdict("web", "1", func(v watchers.Verdict) bool { return v.PlatformID == last.ID && v.State == rollout.AwaitingPromotion })
	s.apply(s.prepare(watchers.Intent{Verb: watchers.Promote}, "web"))
	assert.Equal(t, 2, s.awaitState("web", "1", rollout.Succeeded).Progress.Ready)
	assert.Len(t, s.history("web").verdicts, 2)
	assert.NotContains(t, s.history("web").story, "1 failing")

	instances, err := s.Instances(t.Context(), s.job("web"), "1")
	require.NoError(t, err)
	assert.True(t, instances[len(instances)-1].Ready)
}

func TestJobsWithoutDeployments(t *testing.T) {
	s := newScene(t)
	batch := s.service("batch", 1, "true")
	batch.Type, batch.TaskGroups[0].Update, batch.TaskGroups[0].ReschedulePolicy = new(api.JobTypeBatch), nil, nil
	s.run(batch)
	assert.True(t, s.deploy(s.service("idle", 0, nomadtest.Healthy("v1")), "0", rollout.Succeeded).Unproven)

	builders := map[string]func(nomadtest.Script) *api.Job{
		"service": func(script nomadtest.Script) *api.Job { return s.service("service", 1, script) },
		"system":  func(script nomadtest.Script) *api.Job { return nomadtest.System(s.namespace, "system", script) },
	}
	for revision, script := range []nomadtest.Script{nomadtest.Healthy("v1"), nomadtest.Healthy("v2"), nomadtest.Crashing("v3")} {
		for _, build := range builders {
			job := build(script)
			job.TaskGroups[0].Update.MaxParallel = new(0)
			if revision == 2 {
				job.TaskGroups[0].Update.MinHealthyTime = new(time.Minute)
			}
			s.run(job)
		}
		for id := range builders {
			if revision == 2 {
				v := s.awaitState(id, "2", rollout.Failing)
				assert.Equal(t, "task app exited with code 1 in 1 of 1 new allocation", v.Cause.Message, id)
				continue
			}
			v := s.awaitState(id, strconv.Itoa(revision), rollout.Succeeded)
			assert.Empty(t, v.PlatformID, id)
			assert.Equal(t, 1, v.Progress.Ready, id)
			assert.False(t, v.Unproven, id)
		}
	}
	assert.Empty(t, s.history("batch").story)
	_, err := s.Head(t.Context(), s.job("batch"))
	assert.ErrorIs(t, err, watchers.ErrNotFound)
}

func TestSystemJob(t *testing.T) {
	s := newScene(t)
	nowhere := nomadtest.System(s.namespace, "nowhere", nomadtest.Healthy("v1")).Constrain(api.NewConstraint("${attr.kernel.name}", "=", "plan9"))
	assert.Equal(t, reasonPlacement, s.deploy(nowhere, "0", rollout.Failing).Cause.Reason)

	good := s.deploy(nomadtest.System(s.namespace, "logs", nomadtest.Healthy("v1")), "0", rollout.Succeeded)
	assert.NotEmpty(t, good.PlatformID)
	bad := nomadtest.System(s.namespace, "logs", nomadtest.Crashing("v2"))
	bad.TaskGroups[0].Update.MinHealthyTime = new(time.Minute)
	s.run(bad)
	assert.Equal(t, reasonTask, s.awaitVerdict("logs", "1", func(v watchers.Verdict) bool { return v.State.Bad() }).Cause.Reason)
	s.apply(s.prepare(watchers.Intent{Verb: watchers.Rollback, To: "0"}, "logs"))
	assert.Equal(t, good.Content, s.awaitState("logs", "2", rollout.Succeeded).Content)
}

func TestStopStartAndPurge(t *testing.T) {
	s := newScene(t)
	job := s.service("web", 1, nomadtest.Healthy("v1"))
	job.TaskGroups[0].Update.MinHealthyTime = new(3 * time.Minute)
	first := s.deploy(job, "0", rollout.Progressing)
	life := s.history("web").known.Life
	// Nomad can leave mounts behind for an allocation that is stopped while it starts.
	awaitRunning := func() { s.await("a running allocation", func() bool { return len(s.running("web")) == 1 }) }
	awaitRunning()

	_, _, err := s.agent.Client.Jobs().Deregister("web", false, s.admin())
	require.NoError(t, err)
	assert.Equal(t, "Stopped", s.awaitState("web", "0", rollout.Cancelled).Cause.Reason)
	s.refused(watchers.Intent{Verb: watchers.Rollback, To: "0"}, "web", "stopped")

	started := s.deploy(job, "2", rollout.Progressing)
	assert.Equal(t, first.Content, started.Content)
	assert.Equal(t, "started", started.Description.Changes[0].To)
	awaitRunning()

	_, _, err = s.agent.Client.Jobs().Deregister("web", true, s.admin())
	require.NoError(t, err)
	s.await("the purge", func() bool { return s.record("web").last.Gone })
	_, err = s.Head(t.Context(), s.job("web"))
	require.ErrorIs(t, err, watchers.ErrNotFound)

	s.run(job)
	s.awaitVersion("web")
	reborn := s.history("web").known
	assert.NotEqual(t, life, reborn.Life)
	assert.Equal(t, rollout.Progressing, reborn.State)
	assert.NotEqual(t, first.Content, reborn.Content, "each life has its own salt")
	awaitRunning()
}

func TestRelapse(t *testing.T) {
	s := newScene(t)
	trigger := fileWith(t, "")
	job := s.service("web", 1, nomadtest.Script("until grep -q crash "+trigger+"; do sleep 0.2; done; exit 7"))
	job.TaskGroups[0].RestartPolicy = &api.RestartPolicy{Attempts: new(2), Delay: new(100 * time.Millisecond), Mode: new("fail")}
	assert.Nil(t, s.deploy(job, "0", rollout.Succeeded).Relapse)

	require.NoError(t, os.WriteFile(trigger, []byte("crash"), 0o600))
	v := s.awaitVerdict("web", "0", func(v watchers.Verdict) bool { return v.Relapse != nil })
	assert.Equal(t, "TaskFailed: task app exited with code 7 in 1 of 1 new allocation", v.Relapse.String())
	assert.Equal(t, []string{"0 succeeded"}, storyOf(s.history("web").last))
}

func storyOf(o watchers.Observation) (story []string) {
	for _, v := range o.Verdicts {
		story = append(story, v.Revision+" "+string(v.State))
	}
	return story
}
