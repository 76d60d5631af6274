package kubetest

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// podState is what a kubelet knows of one pod. It does no I/O.
type podState struct {
	last         corev1.PodStatus
	ip           string
	inits, mains []*container
	terminated   bool
}

func newPodState(pod *corev1.Pod, number int, startDelay time.Duration) *podState {
	s := &podState{
		last: corev1.PodStatus{
			QOSClass: pod.Status.QOSClass, StartTime: new(metav1.Now()), ObservedGeneration: pod.Generation,
			HostIP: nodeIP, HostIPs: []corev1.HostIP{{IP: nodeIP}},
		},
		ip: fmt.Sprintf("10.244.%d.%d", number/250%250, number%250+2),
	}
	reason := "ContainerCreating"
	if len(pod.Spec.InitContainers) > 0 {
		reason = "PodInitializing"
	}
	created := time.Now().Add(startDelay)
	for _, spec := range pod.Spec.InitContainers {
		s.inits = append(s.inits, newContainer(pod, spec, "initContainers", reason, created))
	}
	for _, spec := range pod.Spec.Containers {
		s.mains = append(s.mains, newContainer(pod, spec, "containers", reason, created))
	}
	return s
}

// advance takes the steps that are due, and says how long it is until the next one.
func (s *podState) advance(behaviours map[string]Behaviour) (changed bool, warnings []warning, wait time.Duration) {
	wait = idle
	for _, c := range s.all() {
		before := c.status.DeepCopy()
		warnings = append(warnings, c.advance(behaviours[c.status.Name])...)
		changed = changed || !reflect.DeepEqual(before, &c.status)
		wait = min(wait, time.Until(c.due))
		if c.blocksOthers() {
			break
		}
	}
	return changed, warnings, wait
}

// terminate stops the containers of a deleted pod.
func (s *podState) terminate() {
	s.terminated = true
	for _, c := range s.all() {
		if c.status.State.Running != nil {
			c.exit(0, "Completed")
		}
	}
}

func (s *podState) all() []*container { return slices.Concat(s.inits, s.mains) }

func (s *podState) status() corev1.PodStatus {
	status := s.last
	status.Phase = s.phase()
	status.InitContainerStatuses, status.ContainerStatuses = statuses(s.inits), statuses(s.mains)

	sandbox := !s.terminated && slices.ContainsFunc(s.all(), func(c *container) bool { return c.attempted })
	if sandbox {
		status.PodIP, status.PodIPs = s.ip, []corev1.PodIP{{IP: s.ip}}
	}
	incomplete := names(s.inits, (*container).blocksOthers)
	unready := names(s.mains, func(c *container) bool { return !c.status.Ready })
	reason, message := "ContainersNotReady", fmt.Sprintf("containers with unready status: %v", unready)
	if s.terminated {
		reason, message = "PodFailed", ""
		if status.Phase == corev1.PodSucceeded {
			reason = "PodCompleted"
		}
	}
	status.Conditions = []corev1.PodCondition{
		s.condition(corev1.PodReadyToStartContainers, sandbox, "", ""),
		s.condition(corev1.PodInitialized, len(incomplete) == 0,
			"ContainersNotInitialized", fmt.Sprintf("containers with incomplete status: %v", incomplete)),
		s.condition(corev1.PodReady, len(unready) == 0, reason, message),
		s.condition(corev1.ContainersReady, len(unready) == 0, reason, message),
		s.condition(corev1.PodScheduled, true, "", ""),
	}
	s.last = status
	return status
}

func (s *podState) phase() corev1.PodPhase {
	switch {
	case s.terminated && len(names(s.mains, func(c *container) bool { return !c.completed() })) == 0:
		return corev1.PodSucceeded
	case s.terminated:
		return corev1.PodFailed
	case slices.ContainsFunc(s.mains, func(c *container) bool { return c.status.ContainerID == "" }):
		return corev1.PodPending
	}
	return corev1.PodRunning
}

// condition keeps the time of the last transition while the answer stays the same.
func (s *podState) condition(kind corev1.PodConditionType, holds bool, reason, message string) corev1.PodCondition {
	c := corev1.PodCondition{
		Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now(), ObservedGeneration: s.last.ObservedGeneration,
	}
	if !holds {
		c.Status, c.Reason, c.Message = corev1.ConditionFalse, reason, message
	}
	for _, previous := range s.last.Conditions {
		if previous.Type == kind && previous.Status == c.Status {
			c.LastTransitionTime = previous.LastTransitionTime
		}
	}
	return c
}

func statuses(containers []*container) (list []corev1.ContainerStatus) {
	for _, c := range containers {
		list = append(list, c.status)
	}
	return list
}

func names(containers []*container, match func(*container) bool) (list []string) {
	for _, c := range containers {
		if match(c) {
			list = append(list, c.status.Name)
		}
	}
	return list
}
