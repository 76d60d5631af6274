package nomadtest

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/rollcall/rollcall/test/tools"
)

// The names of the one group and the one task in built jobs.
const (
	Group = "web"
	Task  = "app"
)

// CrashLogLine is what a [Crashing] task writes to its standard error.
const CrashLogLine = "fatal: cannot connect to the database: connection refused"

const driver = "raw_exec"

// Script is a shell command for a task to run. A job gets a new version when its script changes.
type Script string

// Healthy runs for a day. version, a plain word, tells one release from another.
func Healthy(version string) Script {
	return Script(fmt.Sprintf("echo starting %s; exec sleep 86400", version))
}

// Crashing exits 1 at once.
func Crashing(version string) Script {
	return Script(fmt.Sprintf("echo starting %s; echo '%s' >&2; exit 1", version, CrashLogLine))
}

// Service builds a service job that replaces all its allocations at once and never restarts a task.
//
// Its deadlines are too long for load to fail a healthy version. So a crashing version stays running,
// with unhealthy allocations, unless the job is also given [FailFast].
func Service(namespace, id string, count int, script Script) *api.Job {
	job := newJob(api.JobTypeService, namespace, id, script)
	group := job.TaskGroups[0]
	group.Count, group.Update.MaxParallel = &count, new(max(count, 1))
	// Nomad gives up on a deployment at once if it may never reschedule, so it may, much later.
	group.ReschedulePolicy = &api.ReschedulePolicy{Attempts: new(0), Unlimited: new(true), DelayFunction: new("constant"), Delay: new(time.Hour)}
	return job
}

// System builds a system job that is otherwise like [Service].
func System(namespace, id string, script Script) *api.Job {
	return newJob(api.JobTypeSystem, namespace, id, script)
}

func newJob(kind, namespace, id string, script Script) *api.Job {
	job := &api.Job{
		ID: &id, Name: &id, Namespace: &namespace, Type: &kind,
		TaskGroups: []*api.TaskGroup{{
			Name:          new(Group),
			RestartPolicy: &api.RestartPolicy{Attempts: new(0), Mode: new("fail")},
			EphemeralDisk: &api.EphemeralDisk{SizeMB: new(10)},
			Update: &api.UpdateStrategy{
				MaxParallel:      new(1),
				HealthCheck:      new("task_states"),
				MinHealthyTime:   new(time.Second),
				HealthyDeadline:  new(4 * time.Minute),
				ProgressDeadline: new(5 * time.Minute),
			},
			Tasks: []*api.Task{{
				Name: Task, Driver: driver,
				// A replacement waits for its predecessor, so that must not sit out the kill timeout.
				KillSignal: "SIGKILL",
				Resources:  &api.Resources{CPU: new(10), MemoryMB: new(64)},
				LogConfig:  &api.LogConfig{MaxFiles: new(1), MaxFileSizeMB: new(1)},
			}},
		}},
	}
	SetScript(job, script)
	return job
}

// SetScript changes what the first task runs.
func SetScript(job *api.Job, script Script) {
	job.TaskGroups[0].Tasks[0].Config = map[string]any{"command": "/bin/sh", "args": []string{"-c", string(script)}}
}

// FailFast makes the job's deployments fail at their first unhealthy allocation, and returns the job.
func FailFast(job *api.Job) *api.Job {
	for _, group := range job.TaskGroups {
		group.Update.ProgressDeadline = new(time.Duration(0))
	}
	return job
}

// Run registers the job and returns at once.
func (a *Agent) Run(ctx context.Context, job *api.Job) error {
	_, _, err := a.Client.Jobs().Register(job, write(ctx, *job.Namespace))
	return err
}

// WaitDeployment waits until the deployment of the job's current version has the given status,
// such as [api.DeploymentStatusSuccessful], and returns it.
func (a *Agent) WaitDeployment(ctx context.Context, job *api.Job, status string) (*api.Deployment, error) {
	var deployment *api.Deployment
	err := tools.Poll(ctx, func(ctx context.Context) error {
		current, _, err := a.Client.Jobs().Info(*job.ID, query(ctx, *job.Namespace))
		if err != nil {
			return err
		}
		deployment, _, err = a.Client.Jobs().LatestDeployment(*job.ID, query(ctx, *job.Namespace))
		switch {
		case err != nil:
			return err
		case deployment == nil || deployment.JobVersion != *current.Version || deployment.JobCreateIndex != *current.CreateIndex:
			return fmt.Errorf("version %d of job %s has no deployment", *current.Version, *job.ID)
		case deployment.Status != status:
			return fmt.Errorf("the deployment of job %s is not %s: %s", *job.ID, status, deployment.StatusDescription)
		}
		return nil
	})
	return deployment, err
}
