package nomad

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// Version n is submitted n minutes after epoch, at Raft index 100(n+1). Unless a test says otherwise, it is judged at noon.
var (
	noon  = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)
	epoch = noon.Add(-30 * time.Minute)
)

type (
	jobs        = []*api.Job
	deployments = []*api.Deployment
	allocations = []*api.AllocationListStub
	evaluations = []*api.Evaluation
	counts      = api.DeploymentState
)

func indexOf(number uint64) uint64 { return 100 * (number + 1) }

func jobAt(number uint64, image string, edits ...func(*api.Job)) *api.Job {
	job := &api.Job{
		ID: new("web"), Namespace: new("shop"), Type: new(api.JobTypeService), Version: &number, CreateIndex: new(indexOf(0)),
		JobModifyIndex: new(indexOf(number)), SubmitTime: new(epoch.Add(time.Duration(number) * time.Minute).UnixNano()),
		TaskGroups: []*api.TaskGroup{{
			Name: new("web"), Count: new(2), Update: &api.UpdateStrategy{MaxParallel: new(2), HealthCheck: new("checks")},
			Tasks: []*api.Task{{Name: "app", Driver: "docker", Config: map[string]any{"image": image}, Resources: &api.Resources{MemoryMB: new(256)}}},
		}},
	}
	for _, edit := range edits {
		edit(job)
	}
	return job
}

func stable(j *api.Job)  { j.Stable = new(true) }
func stopped(j *api.Job) { j.Stop = new(true) }
func system(j *api.Job)  { j.Type = new(api.JobTypeSystem) }

func scaledTo(n int) func(*api.Job) { return func(j *api.Job) { j.TaskGroups[0].Count = &n } }

func withMeta(key, text string) func(*api.Job) { return func(j *api.Job) { j.SetMeta(key, text) } }

func withCanary(auto bool) func(*api.Job) {
	return func(j *api.Job) { j.TaskGroups[0].Update.Canary, j.TaskGroups[0].Update.AutoPromote = new(1), &auto }
}

func withCheck(provider string) func(*api.Job) {
	return func(j *api.Job) {
		j.TaskGroups[0].Services = []*api.Service{{Provider: provider, Checks: []api.ServiceCheck{{Name: "alive"}}}}
	}
}

func deployed(number uint64, status, description string, g counts) *api.Deployment {
	g.DesiredTotal = cmp.Or(g.DesiredTotal, 2)
	return &api.Deployment{
		ID: "d" + revisionName(number), JobVersion: number, JobSpecModifyIndex: indexOf(number), Status: status, StatusDescription: description,
		TaskGroups: map[string]*api.DeploymentState{"web": &g},
	}
}

func running(number uint64) *api.Deployment {
	return deployed(number, "running", "Deployment is running", counts{PlacedAllocs: 2})
}

func successful(number uint64, count int) *api.Deployment {
	return deployed(number, "successful", "", counts{DesiredTotal: count, PlacedAllocs: count, HealthyAllocs: count})
}

func replaced(number uint64) *api.Deployment {
	return deployed(number, "cancelled", "Cancelled due to newer version of job", counts{PlacedAllocs: 2})
}

// happened is a task event of five seconds ago.
func happened(kind, message string, details ...string) *api.TaskEvent {
	e := &api.TaskEvent{Type: kind, DisplayMessage: message, Time: noon.Add(-5 * time.Second).UnixNano(), Details: map[string]string{}}
	for i := 0; i < len(details); i += 2 {
		e.Details[details[i]] = details[i+1]
	}
	return e
}

func exited(code int) *api.TaskEvent {
	return happened("Terminated", marker, "exit_code", strconv.Itoa(code), "signal", "0", "oom_killed", "false")
}

var (
	oomKilled  = happened("Terminated", "", "exit_code", "137", "signal", "9", "oom_killed", "true")
	restarting = happened("Restarting", "")
	started    = happened("Started", "")
)

type allocation struct{ *api.AllocationListStub }

// placed is an allocation whose task is pending after events.
func placed(number uint64, slot int, events ...*api.TaskEvent) allocation {
	return allocation{&api.AllocationListStub{
		ID: fmt.Sprintf("a%d-%d", number, slot), Name: fmt.Sprintf("web.web[%d]", slot), TaskGroup: "web", JobVersion: number,
		CreateIndex: indexOf(number) + 1, DesiredStatus: "run", ClientStatus: "pending",
		TaskStates: map[string]*api.TaskState{"app": {State: taskPending, Events: append([]*api.TaskEvent{happened("Received", "")}, events...)}},
	}}
}

func (a allocation) up(d time.Duration) allocation {
	a.ClientStatus, a.TaskStates["app"].State, a.TaskStates["app"].StartedAt = "running", taskRunning, noon.Add(-d)
	return a
}

func (a allocation) dead() allocation {
	a.ClientStatus, a.TaskStates["app"].State, a.TaskStates["app"].Failed = "failed", taskDead, true
	return a.marked(false, 0)
}

func (a allocation) marked(healthy bool, ago time.Duration) allocation {
	a.DeploymentStatus = &api.AllocDeploymentStatus{Healthy: &healthy, Timestamp: noon.Add(-ago)}
	return a
}

func (a allocation) createdAt(index uint64) allocation {
	a.ID, a.CreateIndex = a.ID+"+", index
	return a
}

func all(list ...allocation) (stubs allocations) {
	for _, a := range list {
		stubs = append(stubs, a.AllocationListStub)
	}
	return stubs
}

func unplaced(index uint64, m api.AllocationMetric) *api.Evaluation {
	return &api.Evaluation{Status: "complete", CreateIndex: index, ModifyIndex: index, FailedTGAllocs: map[string]*api.AllocationMetric{"web": &m}}
}

func versionsOf(t require.TestingT, list ...*api.Job) []version {
	versions, err := summarize(list, defaultLabels)
	require.NoError(t, err)
	return versions
}

func knownAs(t require.TestingT, job *api.Job, state rollout.State) watchers.Known {
	v := versionsOf(t, job)[0]
	return watchers.Known{Life: v.version.Life, Key: revisionName(v.number), Revision: revisionName(v.number), Content: v.content, State: state, Described: true}
}
