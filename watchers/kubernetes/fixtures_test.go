package kubernetes

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
	"github.com/rollcall/rollcall/watchers"
)

var noon = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) metav1.Time { return metav1.NewTime(noon.Add(-d)) }

// scenario is a workload of four pods, ten minutes into revision 2, with two new pods and three old ones.
type scenario struct {
	snapshot
	w     *workload
	known watchers.Known
}

func newScenario(k kind) *scenario {
	w := &workload{kind: k, uid: "uid", generation: 2, observed: 2, since: 2, number: 2, counts: counts{desired: 4, total: 5, updated: 2, available: 3}}
	s := &scenario{w: w, snapshot: snapshot{workload: w, podsKnown: true, events: map[types.UID][]*event{}}}
	for i, age := range []time.Duration{time.Hour, 10 * time.Minute} {
		name := fmt.Sprintf("web-%d", i+1)
		r := revision{name: name, creator: w.uid, hash: name, number: int64(i + 1), created: noon.Add(-age), template: template{content: name}}
		if k == deployment {
			r.creator = types.UID(name)
		}
		s.history = append(s.history, r)
	}
	w.template = s.history[1].template
	switch k {
	case deployment:
		w.strategy.deadline = 10 * time.Minute
		s.history[0].total, s.history[0].available, s.history[1].total = 3, 3, 2
	case statefulSet:
		w.currentRevision, w.updateRevision = "web-1", "web-2"
	}
	s.knows(2, rollout.Progressing)
	return s
}

func (s *scenario) knows(number int, state rollout.State) {
	r := s.history[number-1]
	s.known = watchers.Known{
		Life: s.w.life(), Key: fmt.Sprintf("%d-%s", number, r.template.id()), Revision: fmt.Sprint(number), State: state, StartedAt: r.created,
	}
}

func (s *scenario) unknown() { s.known = watchers.Known{} }

func (s *scenario) count(desired, total, updated, available int32) {
	s.w.counts = counts{desired, total, updated, available}
}

// pod adds a healthy pod of a revision, made five minutes ago, and then edits it.
func (s *scenario) pod(number int, edits ...func(*corev1.Pod)) *pod {
	r, name := s.history[number-1], fmt.Sprintf("pod-%d", len(s.pods))
	p := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, UID: types.UID(name), CreationTimestamp: ago(5 * time.Minute),
			Labels:          map[string]string{appsv1.ControllerRevisionHashLabelKey: r.hash},
			OwnerReferences: []metav1.OwnerReference{{UID: r.creator, Controller: new(true)}},
		},
		Spec: kubetest.Deployment("web", 1, "web:v2").Spec.Template.Spec,
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, StartTime: new(ago(5 * time.Minute)),
			Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: ago(5 * time.Minute)}},
			ContainerStatuses: []corev1.ContainerStatus{{Name: "app", Ready: true}},
		},
	}
	for _, edit := range edits {
		edit(p)
	}
	s.pods = append(s.pods, trimPod(p))
	return s.pods[len(s.pods)-1]
}

func (s *scenario) event(about types.UID, age time.Duration, reason, message string) {
	s.events[about] = append(s.events[about], trimEvent(&corev1.Event{Reason: reason, Message: message, LastTimestamp: ago(age)}))
}

func unready(p *corev1.Pod) {
	p.Status.Conditions[0].Status, p.Status.ContainerStatuses[0].Ready = corev1.ConditionFalse, false
}

func waiting(reason, message string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		unready(p)
		p.Status.ContainerStatuses[0].State.Waiting = &corev1.ContainerStateWaiting{Reason: reason, Message: message}
	}
}

func runningFor(d time.Duration) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Status.ContainerStatuses[0].State.Running = &corev1.ContainerStateRunning{StartedAt: ago(d)}
	}
}

func exited(reason string, code, restarts int32, age time.Duration) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		c := &p.Status.ContainerStatuses[0]
		c.RestartCount = restarts
		c.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{Reason: reason, ExitCode: code, FinishedAt: ago(age), Message: marker}
	}
}

func crashing(p *corev1.Pod) {
	waiting(crashLoop, "back-off")(p)
	exited("Error", 3, 2, time.Second)(p)
}

func inInit(p *corev1.Pod) {
	p.Spec.InitContainers, p.Status.InitContainerStatuses, p.Status.ContainerStatuses = p.Spec.Containers, p.Status.ContainerStatuses, nil
}

func terminating(p *corev1.Pod) { p.DeletionTimestamp = new(ago(0)) }

func madeAgo(d time.Duration) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.CreationTimestamp = ago(d) }
}

func unschedulable(p *corev1.Pod) {
	p.Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
		Message: "0/3 nodes are available: 3 Insufficient cpu. preemption: 0/3 nodes are available: 3 No preemption victims found.",
	}}}
}
