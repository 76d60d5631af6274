package kubetest

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	retryInterval = 100 * time.Millisecond

	noNodeFits = "0/3 nodes are available: 3 Insufficient memory. " +
		"preemption: 0/3 nodes are available: 3 No preemption victims found for incoming pod."
)

// podWorker sees one pod through its life.
type podWorker struct {
	kubelet *Kubelet
	pod     *corev1.Pod // as first seen; never changed
	number  int         // picks the node and the address
	cancel  context.CancelFunc
	woken   chan struct{}

	// Guarded by kubelet.mu.
	override        Behaviour
	deleted, linger bool
}

func (w *podWorker) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

// sleep ends early if the worker's orders may have changed.
func (w *podWorker) sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-w.woken:
	case <-time.After(d):
	}
}

func (w *podWorker) run(ctx context.Context) {
	if !w.schedule(ctx) {
		return
	}
	state := newPodState(w.pod, w.number, w.kubelet.startDelay)
	w.writeStatus(ctx, state.status())
	for ctx.Err() == nil {
		o := w.kubelet.ordersFor(w)
		if o.deleted && !o.linger {
			state.terminate()
			w.writeStatus(ctx, state.status())
			w.remove(ctx)
			return
		}
		if o.deleted {
			w.sleep(ctx, idle)
			continue
		}
		changed, warnings, wait := state.advance(o.behaviours)
		if changed {
			w.writeStatus(ctx, state.status())
		}
		for _, warning := range warnings {
			w.warn(ctx, warning)
		}
		w.sleep(ctx, wait)
	}
}

// schedule binds the pod to a node as soon as its behaviour allows. The API server deletes an unbound pod by itself.
func (w *podWorker) schedule(ctx context.Context) bool {
	if w.pod.Spec.NodeName != "" {
		return true
	}
	unschedulable := func() bool {
		return slices.Contains(slices.Collect(maps.Values(w.kubelet.ordersFor(w).behaviours)), Unschedulable)
	}
	if unschedulable() {
		status := w.pod.Status
		status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now(),
			Reason: corev1.PodReasonUnschedulable, Message: noNodeFits,
		}}
		w.writeStatus(ctx, status)
		w.warn(ctx, warning{component: "default-scheduler", reason: "FailedScheduling", message: noNodeFits})
		for unschedulable() && ctx.Err() == nil {
			w.sleep(ctx, idle)
		}
	}
	w.persist(ctx, func() error {
		return w.pods().Bind(ctx, &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: w.pod.Name, UID: w.pod.UID},
			Target:     corev1.ObjectReference{Kind: "Node", Name: w.node()},
		}, metav1.CreateOptions{})
	})
	return ctx.Err() == nil
}

// node honours the affinity by which a DaemonSet pins its pods, and spreads all others.
func (w *podWorker) node() string {
	if a := w.pod.Spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			if len(term.MatchFields) > 0 {
				return term.MatchFields[0].Values[0]
			}
		}
	}
	return Nodes[w.number%len(Nodes)]
}

// writeStatus names the UID, which cannot change, so a write never lands on a later pod of the same name.
func (w *podWorker) writeStatus(ctx context.Context, status corev1.PodStatus) {
	w.persist(ctx, func() error {
		encoded, err := json.Marshal(status)
		if err != nil {
			return err
		}
		patch := fmt.Appendf(nil, `[{"op":"replace","path":"/metadata/uid","value":%q},{"op":"replace","path":"/status","value":%s}]`,
			w.pod.UID, encoded)
		_, err = w.pods().Patch(ctx, w.pod.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: "kubelet"}, "status")
		return err
	})
}

func (w *podWorker) remove(ctx context.Context) {
	w.persist(ctx, func() error {
		return w.pods().Delete(ctx, w.pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{UID: &w.pod.UID},
		})
	})
}

// warning is an Event of type Warning about a pod, or about the container at fieldPath.
type warning struct{ component, fieldPath, reason, message string }

func (w *podWorker) warn(ctx context.Context, about warning) {
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", w.pod.Name, now.UnixNano())},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: "Pod", Namespace: w.pod.Namespace, Name: w.pod.Name, UID: w.pod.UID, FieldPath: about.fieldPath,
		},
		Type: corev1.EventTypeWarning, Reason: about.reason, Message: about.message,
		Source: corev1.EventSource{Component: about.component}, ReportingController: about.component,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	w.persist(ctx, func() error {
		_, err := w.kubelet.core.Events(w.pod.Namespace).Create(ctx, event, metav1.CreateOptions{})
		return err
	})
}

// persist repeats a write through an outage of the API server, unless it has become pointless.
func (w *podWorker) persist(ctx context.Context, write func() error) {
	for ctx.Err() == nil {
		err := write()
		switch {
		case err == nil, apierrors.IsNotFound(err), apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
			return
		case apierrors.IsInvalid(err):
			log.Printf("kubelet stand-in: write refused: %v", err)
			return
		}
		select {
		case <-ctx.Done():
		case <-time.After(retryInterval):
		}
	}
}

func (w *podWorker) pods() coreclient.PodInterface { return w.kubelet.core.Pods(w.pod.Namespace) }
