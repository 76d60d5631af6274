package e2e

import (
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/test/nomadtest"
	"github.com/rollcall/rollcall/test/rig"
)

func TestVerdictsOnNomad(t *testing.T) {
	w := newWorld(t).serve()
	w.playScenes(map[string]func(scene){
		"canary": canaryStory, "reverted": autoRevertStory, "unplaced": placementStory, "scaled": scalingStory,
		"allatonce": noDeploymentStory, "everywhere": systemJobStory, "stopped": stopAndPurgeStory, "credited": jobCreditStory,
	})
	require.Empty(t, w.slack.Refused())
}

func (s scene) service(count int) *api.Job {
	return nomadtest.Service(s.nomadNS, s.name, count, nomadtest.Healthy("v0"))
}

func (s scene) inNomad() *api.WriteOptions {
	return (&api.WriteOptions{Namespace: s.nomadNS}).WithContext(s.ctx)
}

// reachesEnd is follows for a course in which a fault may or may not be seen before Nomad gives up.
func (s scene) reachesEnd(steps ...string) (final []rollout.Rollout) {
	s.t.Helper()
	events := s.eventsUntil(func(events []rollout.Rollout) bool { return last(course(events)) == last(steps) })
	final = slices.DeleteFunc(events, func(r rollout.Rollout) bool { return !r.State.Final() })
	require.Equal(s.t, steps, course(final))
	return final
}

func canaryStory(s scene) {
	job := unthreadedJob(s.service(2))
	job.TaskGroups[0].Update.Canary = new(1)
	s.beginJob(job)
	s.release(job, nomadtest.Healthy("v1"))
	id := s.follows("0:succeeded", "1:awaiting_promotion").PlatformID
	shown := s.statusShows("is awaiting promotion", "2 old allocations still serving", "[Promote]")
	require.Regexp(s.t, `GROUP +PROMOTED +DESIRED +CANARIES +PLACED +HEALTHY +UNHEALTHY +PROGRESS DEADLINE\nweb +no +2 +1 +1 +1 +0 +\d\d:`, shown)

	_, _, err := nomad.Client.Deployments().Pause(id, true, s.inNomad())
	s.ok(err)
	s.follows("0:succeeded", "1:awaiting_promotion", "1:paused")
	_, _, err = nomad.Client.Deployments().Pause(id, false, s.inNomad())
	s.ok(err)
	s.follows("0:succeeded", "1:awaiting_promotion", "1:paused", "1:awaiting_promotion")
	_, _, err = nomad.Client.Deployments().PromoteAll(id, s.inNomad())
	s.ok(err)
	s.follows("0:succeeded", "1:awaiting_promotion", "1:paused", "1:awaiting_promotion", "1:succeeded")
}

func autoRevertStory(s scene) {
	job := s.beginJob(selfReverting(s.service(1)))
	s.release(job, nomadtest.Crashing("v1"))
	final := s.reachesEnd("0:succeeded", "1:failed", "2:succeeded")
	failed, revert := final[1], final[2]
	requireCause(s.t, failed.Cause, "TaskFailed", "code 1 in 1 of 1 new allocation")
	require.Equal(s.t, failed.ID, revert.RollbackOf)
	require.True(s.t, revert.Automatic)
	thread := s.inThread("reverted is rolled back to revision 0", "Revision 1 failed", "Rolled back to revision 0")
	require.Len(s.t, broadcasts(thread), 1)
	require.Regexp(s.t, `GROUP +AUTO REVERT +DESIRED +PLACED +HEALTHY +UNHEALTHY\nweb +yes +1 +1 +1 +0`, s.statusShows("is rolled back"))
	s.ask(rig.Viewer, "status "+failed.PlatformID[:8], "reverted failed", "Revision 2 has replaced it")
}

func placementStory(s scene) {
	job := s.beginJob(unthreadedJob(s.service(2)))
	job.TaskGroups[0].Tasks[0].Resources.MemoryMB = new(10_000_000)
	s.ok(nomad.Run(s.ctx, job))
	requireCause(s.t, s.follows("0:succeeded", "1:failing").Cause, "PlacementFailed", "2 of 2 new allocations of group web cannot be placed: memory is exhausted on 1 node")
	job.TaskGroups[0].Tasks[0].Resources.MemoryMB = new(64)
	s.ok(nomad.Run(s.ctx, job.Constrain(api.NewConstraint("${attr.kernel.name}", "=", "plan9"))))
	requireCause(s.t, s.follows("0:succeeded", "1:failing", "1:failed", "2:failing").Cause, "PlacementFailed", `rules out 1 node.*plan9|plan9.*rules out 1 node`)
}

func scalingStory(s scene) {
	job := s.beginJob(unthreadedJob(s.service(1)))
	_, _, err := nomad.Client.Jobs().Scale(s.name, nomadtest.Group, new(2), "", false, nil, s.inNomad())
	s.ok(err)
	_, err = nomad.WaitDeployment(s.ctx, job, api.DeploymentStatusSuccessful)
	s.ok(err)
	s.release(job, nomadtest.Healthy("v2"))
	s.follows("0:succeeded", "2:succeeded")
}

func noDeploymentStory(s scene) {
	batch := nomadtest.Service(s.nomadNS, "nightly", 1, "true")
	batch.Type, batch.TaskGroups[0].Update, batch.TaskGroups[0].ReschedulePolicy = new(api.JobTypeBatch), nil, nil
	s.ok(nomad.Run(s.ctx, batch))

	job := unthreadedJob(s.service(2))
	job.TaskGroups[0].Update.MaxParallel = new(0)
	s.beginJob(job)
	s.release(job, nomadtest.Crashing("v1"))
	failing := s.follows("0:succeeded", "1:failing")
	require.Empty(s.t, failing.PlatformID)
	s.statusShows("TaskFailed", "code 1 in 2 of 2 new allocations", "[Roll back to 0]")
	s.ask(rig.Viewer, "status nightly", "No workload or rollout matches")
}

func systemJobStory(s scene) {
	job := s.beginJob(unthreadedJob(nomadtest.System(s.nomadNS, s.name, nomadtest.Healthy("v0"))))
	s.release(job, nomadtest.Healthy("v1"))
	require.Equal(s.t, 1, s.follows("0:succeeded", "1:succeeded").Progress.Ready)
}

func stopAndPurgeStory(s scene) {
	job := unthreadedJob(s.service(1))
	job.TaskGroups[0].Update.Canary = new(1)
	first := s.beginJob(job)
	s.release(job, nomadtest.Healthy("v1"))
	s.follows("0:succeeded", "1:awaiting_promotion")
	_, _, err := nomad.Client.Jobs().Deregister(s.name, false, s.inNomad())
	s.ok(err)
	requireCause(s.t, s.follows("0:succeeded", "1:awaiting_promotion", "1:cancelled").Cause, "Stopped", "the job was stopped")
	_, _, err = nomad.Client.Jobs().Deregister(s.name, true, s.inNomad())
	s.ok(err)
	s.statusShows("The workload was deleted")
	s.release(first, nomadtest.Healthy("v0"))
	require.Empty(s.t, s.follows("0:succeeded", "1:awaiting_promotion", "1:cancelled", "0:succeeded").RollbackOf)
}

func jobCreditStory(s scene) {
	job := s.beginJob(s.service(1))
	job.SetMeta("rollcall_actor", "release-bot")
	job.SetMeta("rollcall_pipeline_url", "https://ci.example.com/runs/42")
	task := job.TaskGroups[0].Tasks[0]
	task.Resources.MemoryMB, task.Env = new(32), map[string]string{"FEATURE_X": "on"}
	s.ok(nomad.Run(s.ctx, job))
	require.Equal(s.t, "https://ci.example.com/runs/42", s.follows("0:succeeded", "1:succeeded").Origin.PipelineURL)
	s.thread("credited succeeded", "memory", "64", "32", "env +FEATURE_X", "by release-bot", "pipeline")
}

func TestRolloutsThatCameAndWentWhileRollcallWasDown(t *testing.T) {
	w := newWorld(t)
	web := w.deploy(kubetest.Deployment("web", 2, "shop/web:v1"))
	db := w.deploy(unthreaded(kubetest.StatefulSet("db", 2, "shop/db:v1")))
	job := w.runJob(selfReverting(nomadtest.Service(w.nomadNS, "billing", 1, nomadtest.Healthy("v0"))))
	w.serve()
	w.Kill()

	nomadtest.SetScript(job, nomadtest.Crashing("v1"))
	w.ok(nomad.Run(w.ctx, job))
	w.ok(db.SetImage(w.ctx, "shop/db:v2"))
	for _, image := range []string{"shop/web:v2", "shop/web:v3"} {
		w.ok(web.SetImage(w.ctx, image))
		w.ok(web.WaitRolledOut(w.ctx))
	}
	w.ok(db.WaitRolledOut(w.ctx))
	w.deploy(unthreaded(kubetest.DaemonSet("new", "shop/new:v1")))
	_, err := nomad.WaitDeployment(w.ctx, job, api.DeploymentStatusSuccessful)
	w.ok(err)
	w.start()

	// Kubernetes keeps no record of how a replaced revision ended.
	require.Regexp(t, `^\[2:(succeeded|superseded) 3:succeeded\]$`, course(w.await("web", "3", rollout.Succeeded)))
	require.Equal(t, []string{"2:succeeded"}, course(w.await("db", "2", rollout.Succeeded)))
	require.Equal(t, []string{"1:succeeded"}, course(w.await("new", "1", rollout.Succeeded)))
	billing := w.await("billing", "2", rollout.Succeeded)
	require.Equal(t, []string{"1:failed", "2:succeeded"}, course(billing))
	require.Equal(t, billing[0].ID, billing[1].RollbackOf)
	w.thread("web succeeded", "revision 3", "v2 → v3")
	w.thread("billing is rolled back to revision 0", "Revision 1 failed", "TaskFailed")
}
