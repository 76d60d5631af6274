package kubernetes

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// pod is what is kept of a pod. It is never changed once shared.
type pod struct {
	uid, creator     types.UID
	name, hash, node string
	phase            corev1.PodPhase
	created          time.Time
	terminating      bool
	ready            bool
	// readyChanged is when the pod last became ready or unready.
	readyChanged time.Time
	// wasReady is true if the pod is not ready, but has been.
	wasReady bool
	// unschedulable is the scheduler's reason, while no node will do.
	unschedulable string
	restarts      int32
	// containers are those that are not ready or have restarted, init containers first.
	containers []container
}

type container struct {
	name, image, memoryLimit string
	init, ready              bool
	restarts                 int32
	// waiting is the kubelet's reason, and detail a safe wording of its message.
	waiting, detail string
	// runningSince is zero unless the container is running.
	runningSince time.Time
	// exit is the last time it stopped; stopped is true if it has not started since.
	exit    *exit
	stopped bool
	// probe names the probe that it has yet to pass, and warmUp is how long its settings allow for that.
	probe  string
	warmUp time.Duration
}

type exit struct {
	reason, detail string
	code           int32
	at             time.Time
}

// active reports whether the pod counts towards its workload.
func (p *pod) active() bool {
	return !p.terminating && p.phase != corev1.PodFailed && p.phase != corev1.PodSucceeded
}

func (p *pod) of(r revision) bool { return r.name != "" && p.creator == r.creator && p.hash == r.hash }

func trimPod(object runtime.Object) *pod {
	o := object.(*corev1.Pod)
	p := &pod{
		uid: o.UID, creator: controllerOf(o), name: o.Name, node: o.Spec.NodeName,
		hash:  cmp.Or(o.Labels[appsv1.DefaultDeploymentUniqueLabelKey], o.Labels[appsv1.ControllerRevisionHashLabelKey]),
		phase: o.Status.Phase, created: o.CreationTimestamp.Time, terminating: o.DeletionTimestamp != nil,
	}
	for _, c := range o.Status.Conditions {
		switch {
		case c.Type == corev1.PodReady:
			p.ready, p.readyChanged = c.Status == corev1.ConditionTrue, c.LastTransitionTime.Time
			// The kubelet first sets the condition as it takes the pod, give or take a rounded second.
			p.wasReady = !p.ready && o.Status.StartTime != nil && p.readyChanged.Sub(o.Status.StartTime.Time) > time.Second
		case c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable:
			p.unschedulable = cmp.Or(whyUnschedulable(c.Message), "no node fits")
		}
	}
	p.addContainers(o.Spec.InitContainers, o.Status.InitContainerStatuses, true)
	p.addContainers(o.Spec.Containers, o.Status.ContainerStatuses, false)
	return p
}

func (p *pod) addContainers(specs []corev1.Container, statuses []corev1.ContainerStatus, init bool) {
	for _, status := range statuses {
		p.restarts += status.RestartCount
		i := slices.IndexFunc(specs, func(c corev1.Container) bool { return c.Name == status.Name })
		completed := init && status.State.Terminated != nil && status.State.Terminated.ExitCode == 0
		if i >= 0 && !completed && (!status.Ready || status.RestartCount > 0) {
			p.containers = append(p.containers, trimContainer(specs[i], status, init))
		}
	}
}

func trimContainer(spec corev1.Container, status corev1.ContainerStatus, init bool) container {
	c := container{name: spec.Name, image: spec.Image, init: init, ready: status.Ready, restarts: status.RestartCount, stopped: status.State.Terminated != nil}
	if limit, ok := spec.Resources.Limits[corev1.ResourceMemory]; ok {
		c.memoryLimit = limit.String()
	}
	if waiting := status.State.Waiting; waiting != nil {
		c.waiting = waiting.Reason
		if classOf(c.waiting) == imageFault {
			c.detail = pullTrouble.read(waiting.Message)
		} else {
			c.detail = cmp.Or(missingConfig.read(waiting.Message), startTrouble.read(waiting.Message))
		}
	}
	if running := status.State.Running; running != nil {
		c.runningSince = running.StartedAt.Time
	}
	if last := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); last != nil {
		c.exit = &exit{reason: last.Reason, code: last.ExitCode, at: last.FinishedAt.Time}
		if last.Reason == "StartError" || last.Reason == "ContainerCannotRun" {
			c.exit.detail = startTrouble.read(last.Message)
		}
	}
	if probe := spec.ReadinessProbe; probe != nil {
		c.probe, c.warmUp = "readiness", probeAllowance(probe)
	}
	if probe := spec.StartupProbe; probe != nil {
		c.warmUp += probeAllowance(probe)
		if !ptr.Deref(status.Started, false) {
			c.probe = "startup"
		}
	}
	return c
}

func probeAllowance(p *corev1.Probe) time.Duration {
	return (time.Duration(p.InitialDelaySeconds) + time.Duration(p.PeriodSeconds)*time.Duration(max(p.FailureThreshold, p.SuccessThreshold))) * time.Second
}

// The reasons of the events that bear on a verdict.
const (
	failedCreate = "FailedCreate"
	failedMount  = "FailedMount"
	failedAttach = "FailedAttachVolume"
	unhealthy    = "Unhealthy"
	// The cluster autoscaler and Karpenter say with these that a node is on its way.
	triggeredScaleUp = "TriggeredScaleUp"
	nominated        = "Nominated"
)

// event is what is kept of an event.
type event struct {
	uid, about types.UID
	reason     string
	// container and probe are set for a failed probe.
	container, probe string
	// detail is safe to publish.
	detail string
	at     time.Time
}

var (
	containerPath = regexp.MustCompile(`\{(.+)\}`)
	probeName     = regexp.MustCompile(`^(Readiness|Liveness|Startup) probe`)
)

// trimEvent returns nil for an event that bears on no verdict.
func trimEvent(object runtime.Object) *event {
	o := object.(*corev1.Event)
	e := &event{uid: o.UID, about: o.InvolvedObject.UID, reason: o.Reason, at: cmp.Or(o.LastTimestamp.Time, o.CreationTimestamp.Time)}
	if o.Series != nil {
		e.at = o.Series.LastObservedTime.Time
	}
	switch o.Reason {
	case failedCreate:
		e.detail = whyRefused(o.Message)
	case failedMount, failedAttach:
		e.detail = missingConfig.read(o.Message)
	case unhealthy:
		e.container = submatch(containerPath, o.InvolvedObject.FieldPath)
		e.probe, e.detail = strings.ToLower(submatch(probeName, o.Message)), probeTrouble.read(o.Message)
	case triggeredScaleUp, nominated:
	default:
		return nil
	}
	return e
}
