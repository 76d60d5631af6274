package nomad

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
)

// The reasons for a fault.
const (
	reasonOOM       = "OOMKilled"
	reasonTask      = "TaskFailed"
	reasonImage     = "ImagePullFailed"
	reasonDriver    = "DriverFailure"
	reasonConfig    = "InvalidConfig"
	reasonArtifact  = "ArtifactFailed"
	reasonTemplate  = "TemplateFailed"
	reasonSetup     = "SetupFailed"
	reasonCheck     = "HealthCheckFailed"
	reasonPlacement = "PlacementFailed"
	reasonUnhealthy = "Unhealthy"
)

// telling orders the reasons, those that explain most first.
var telling = []string{reasonOOM, reasonTask, reasonImage, reasonDriver, reasonConfig, reasonArtifact, reasonTemplate, reasonSetup, reasonCheck, reasonPlacement, reasonUnhealthy}

const (
	// recovery is how long a task that failed must run before Nomad's word is not needed.
	recovery = 30 * time.Second
	// templateGrace and checkGrace are how long it is normal to wait for a template's data, or to fail a check.
	templateGrace = 10 * time.Second
	checkGrace    = 30 * time.Second
	// checkPoll is how often checks are read after that. Their results make no event.
	checkPoll = time.Second
)

// fault is something wrong with one allocation. Its words are rollcall's own:
// Nomad's can quote a command, a template or a check's output.
type fault struct {
	reason string
	task   string
	// what reads well before "in 2 of 3 new allocations".
	what string
	at   time.Time
	// crashes counts the task's exits, and fatal is true if Nomad will not restart it.
	crashes int
	fatal   bool
}

func (f *fault) rank() int { return slices.Index(telling, f.reason) }

func taskFault(reason, task, format string, args ...any) *fault {
	return &fault{reason: reason, task: task, what: "task " + task + " " + fmt.Sprintf(format, args...)}
}

// faultOf returns what is wrong with an allocation now, or was when it stopped.
func (r *run) faultOf(a *api.AllocationListStub, c *clock) (worst *fault) {
	g := r.head().groups[a.TaskGroup]
	// An allocation that was updated in place brings its past with it.
	var since time.Time
	if a.CreateIndex < r.first().index {
		since = cmp.Or(r.startedAt(), c.now)
	}
	health := value(a.DeploymentStatus)
	for _, name := range slices.Sorted(maps.Keys(a.TaskStates)) {
		task := a.TaskStates[name]
		f := lastFault(name, task, g, since, c)
		if f == nil {
			continue
		}
		finished := task.State == taskDead && !task.Failed && f.reason != reasonUnhealthy && a.ClientStatus == api.AllocClientStatusRunning
		recovered := finished || value(health.Healthy) && health.Timestamp.After(f.at) ||
			task.State == taskRunning && !unhealthy(a) && c.reached(task.StartedAt.Add(max(g.minHealthy, recovery)))
		if !recovered && (worst == nil || f.rank() < worst.rank()) {
			worst = f
		}
	}
	if worst != nil && worst.reason != reasonUnhealthy {
		return worst
	}
	if f := r.checkFault(a, g, c); f != nil {
		return f
	}
	if worst == nil && a.DesiredStatus == api.AllocDesiredStatusRun && (unhealthy(a) || a.ClientStatus == api.AllocClientStatusFailed) {
		return &fault{reason: reasonUnhealthy, what: "Nomad found a fault"}
	}
	return worst
}

// The states of a task.
const (
	taskPending = "pending"
	taskRunning = "running"
	taskDead    = "dead"
)

func unhealthy(a *api.AllocationListStub) bool {
	healthy := value(a.DeploymentStatus).Healthy
	return healthy != nil && !*healthy
}

// lastFault reads a task's events. The last is often only "Not Restarting", and
// an exit after Nomad asked for one is no fault.
func lastFault(name string, task *api.TaskState, g group, since time.Time, c *clock) (last *fault) {
	asked, crashes := false, 0
	for i, e := range untilStopped(task.Events) {
		var f *fault
		later := task.Events[i+1:]
		switch e.Type {
		case api.TaskStarted:
			asked = false
		case api.TaskKilling:
			asked = true
			if e.FailsTask || e.Details["fails_task"] == "true" {
				f = taskFault(reasonSetup, name, "was killed by Nomad")
				if strings.HasPrefix(e.DisplayMessage, "Template") {
					f = taskFault(reasonTemplate, name, "could not render a template")
				}
			}
		case api.TaskRestartSignal:
			asked = true
			if strings.Contains(e.DisplayMessage, "healthcheck") {
				f = taskFault(reasonCheck, name, "was restarted for failing a health check")
			}
		case api.TaskTerminated:
			// Nomad keeps ten events, so the request for the first may be gone.
			if !asked && (i > 0 || e.Details["oom_killed"] == "true") {
				f = exitFault(name, e, later, g)
			}
		case api.TaskDriverFailure:
			f = driverFault(name, e.DisplayMessage)
		case api.TaskFailedValidation:
			f = taskFault(reasonConfig, name, "has a config that its driver rejects")
		case api.TaskArtifactDownloadFailed:
			f = taskFault(reasonArtifact, name, "could not download an artifact")
		case api.TaskSetupFailure, "Task hook failed":
			f = taskFault(reasonSetup, name, "could not be set up")
			if strings.Contains(strings.ToLower(e.DisplayMessage), "template") {
				f = taskFault(reasonTemplate, name, "could not render a template")
			}
		case "Template":
			if task.State == taskPending && task.StartedAt.IsZero() && strings.HasPrefix(e.DisplayMessage, "Missing") && stillWaiting(later) &&
				(len(later) > 0 || c.reached(unixTime(e.Time).Add(templateGrace))) {
				f = taskFault(reasonTemplate, name, "waits for a variable, secret or service that its template needs")
			}
		case "Alloc Unhealthy":
			if last == nil && !asked {
				f = taskFault(reasonUnhealthy, name, "was not healthy within %s", g.healthyDeadline)
			}
		}
		if f == nil || unixTime(e.Time).Before(since) {
			continue
		}
		if e.Type == api.TaskTerminated {
			crashes++
		}
		f.at, f.crashes, f.fatal = unixTime(e.Time), crashes, task.Failed
		last = f
	}
	return last
}

// untilStopped drops what follows Nomad's order to stop for good. A task that was
// still being set up then can yet start and be killed, or fail to start.
func untilStopped(events []*api.TaskEvent) []*api.TaskEvent {
	end := len(events)
	for i, e := range slices.Backward(events) {
		if e.Type == api.TaskRestarting {
			break
		}
		if e.Type == api.TaskKilling {
			end = i + 1
		}
	}
	return events[:end]
}

// stillWaiting reports whether the events after a template's complaint show no progress.
func stillWaiting(later []*api.TaskEvent) bool {
	return !slices.ContainsFunc(later, func(e *api.TaskEvent) bool { return e.Type != "Alloc Unhealthy" })
}

func exitFault(name string, e *api.TaskEvent, later []*api.TaskEvent, g group) *fault {
	code, signal := cmp.Or(e.Details["exit_code"], "0"), cmp.Or(e.Details["signal"], "0")
	switch {
	case e.Details["oom_killed"] == "true" && g.memory[name] > 0:
		return taskFault(reasonOOM, name, "exceeded %d MiB", g.memory[name])
	case e.Details["oom_killed"] == "true":
		return taskFault(reasonOOM, name, "ran out of memory")
	case signal != "0":
		return taskFault(reasonTask, name, "was killed by signal %s", signal)
	case code != "0" || len(later) > 0 && (later[0].Type == api.TaskRestarting || later[0].Type == api.TaskNotRestarting):
		// A clean exit is a fault only in a task that should have kept running.
		return taskFault(reasonTask, name, "exited with code %s", code)
	}
	return nil
}

func driverFault(name, message string) *fault {
	switch message = strings.ToLower(message); {
	case containsAny(message, "failed to pull", "pull access denied", "failed to create image", "manifest unknown"):
		return taskFault(reasonImage, name, "could not pull its image")
	case containsAny(message, "could not be found", "executable file not found"):
		return taskFault(reasonDriver, name, "could not start (command not found)")
	case containsAny(message, "address already in use", "port is already allocated"):
		return taskFault(reasonDriver, name, "could not start (port in use)")
	}
	for _, phrase := range []string{"no such file or directory", "permission denied", "exec format error", "no space left on device", "unknown user"} {
		if strings.Contains(message, phrase) {
			return taskFault(reasonDriver, name, "could not start (%s)", phrase)
		}
	}
	return taskFault(reasonDriver, name, "could not be started by its driver")
}

// checksOverdue reports whether an allocation's tasks have run long enough for its checks to pass, and are not healthy.
func checksOverdue(a *api.AllocationListStub, g group, c *clock) bool {
	if len(g.checks) == 0 || a.ClientStatus != api.AllocClientStatusRunning || value(value(a.DeploymentStatus).Healthy) {
		return false
	}
	return unhealthy(a) || g.nomadChecks && runningFor(a, min(checkGrace, g.healthyDeadline/2), c)
}

// awaitingChecks names the allocations whose check results would bear on the verdict.
func (r *run) awaitingChecks(now time.Time) (ids []string) {
	if d := r.deployment(); d == nil || proven(d) {
		return nil
	}
	for _, a := range r.allocations {
		if g := r.head().groups[a.TaskGroup]; g.nomadChecks && checksOverdue(a, g, &clock{now: now}) {
			ids = append(ids, a.ID)
		}
	}
	return ids
}

func (r *run) checkFault(a *api.AllocationListStub, g group, c *clock) *fault {
	if len(r.deployments) == 0 || !checksOverdue(a, g, c) {
		return nil
	}
	if !unhealthy(a) {
		c.lookAgainIn(checkPoll)
	}
	checks := r.checks[a.ID]
	for _, id := range slices.Sorted(maps.Keys(checks)) {
		if check := checks[id]; check.Status == "failure" {
			f := &fault{reason: reasonCheck, task: check.Task, what: "a health check fails"}
			// A name that is not in the job as written has had a variable put into it.
			if slices.Contains(g.checks, check.Check) {
				f.what = "health check " + check.Check + " fails"
			}
			if check.StatusCode != 0 {
				f.what += fmt.Sprintf(" with HTTP %d", check.StatusCode)
			}
			return f
		}
	}
	if unhealthy(a) && runningFor(a, 0, c) {
		return &fault{reason: reasonCheck, what: fmt.Sprintf("health checks did not pass within %s", g.healthyDeadline)}
	}
	return nil
}

// runningFor reports whether all of an allocation's tasks have run for d, or have done their work.
func runningFor(a *api.AllocationListStub, d time.Duration, c *clock) bool {
	running := false
	for _, task := range a.TaskStates {
		switch {
		case task.State == taskRunning && c.reached(task.StartedAt.Add(d)):
			running = true
		case task.State == taskRunning || task.Failed || task.State == taskPending && task.Restarts > 0:
			return false
		}
	}
	return running && a.ClientStatus == api.AllocClientStatusRunning
}
