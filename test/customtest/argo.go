package customtest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/rollcall/rollcall/internal/loop"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
)

const (
	hashLabel = "rollouts-pod-template-hash"
	revision  = "rollout.argoproj.io/revision"
)

// Canary is an Argo Rollout, and a controller for it alone. That makes real
// ReplicaSets, and knows weights, pauses with no duration, analyses and aborts.
type Canary struct {
	*Object
	cluster *kubetest.Cluster
	// finding is the message with which the next analysis fails. Until there is one, it runs.
	finding atomic.Pointer[string]
}

type argoRollout struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas int32
		Paused   bool
		Template corev1.PodTemplateSpec
		Strategy struct {
			Canary struct {
				Steps []struct {
					SetWeight       *int32
					Pause, Analysis *struct{}
				}
			}
		}
	}
	Status argoStatus
}

type argoStatus struct {
	ObservedGeneration string   `json:"observedGeneration"`
	Phase              string   `json:"phase"`
	CurrentPodHash     string   `json:"currentPodHash"`
	StableRS           string   `json:"stableRS"`
	CurrentStepIndex   int      `json:"currentStepIndex"`
	Abort              bool     `json:"abort,omitempty"`
	ControllerPause    bool     `json:"controllerPause,omitempty"`
	PauseConditions    []Fields `json:"pauseConditions,omitempty"`
	Conditions         []Fields `json:"conditions,omitempty"`
	Replicas           int32    `json:"replicas"`
	UpdatedReplicas    int32    `json:"updatedReplicas"`
	AvailableReplicas  int32    `json:"availableReplicas"`
}

// StartCanary makes a Rollout with the steps, in YAML, and plays its controller until the test ends.
func StartCanary(t *testing.T, c *kubetest.Cluster, namespace, name, image string, replicas int, steps string) (*Canary, error) {
	o, err := Rollouts.Create(t.Context(), c, namespace, name, fmt.Sprintf(`spec: {replicas: %d, selector: {matchLabels: {app: %s}}, strategy: {canary: {steps: %s}},
  template: {metadata: {labels: {app: %[2]s}}, spec: {containers: [{name: app, image: %[4]q}]}}}`, replicas, name, steps, image))
	if err != nil {
		return nil, err
	}
	canary := &Canary{Object: o, cluster: c}
	var playing sync.WaitGroup
	t.Cleanup(playing.Wait)
	playing.Go(func() {
		// Like a controller, it meets every error by trying again.
		loop.Every(t.Context(), 200*time.Millisecond, func() { _ = canary.reconcile(t.Context()) })
	})
	return canary, nil
}

// Ship changes the image, and the value of a variable.
func (c *Canary) Ship(ctx context.Context, image, value string) error {
	return c.Patch(ctx, fmt.Sprintf("spec: {template: {spec: {containers: [{name: app, image: %q, env: [{name: KEY, value: %q}]}]}}}", image, value))
}

// FailAnalysis has the next analysis fail, with the message of its AnalysisRun.
func (c *Canary) FailAnalysis(message string) { c.finding.Store(&message) }

func (c *Canary) reconcile(ctx context.Context) error {
	object, err := c.Get(ctx)
	if err != nil {
		return err
	}
	var r argoRollout
	if data, err := object.MarshalJSON(); err != nil || json.Unmarshal(data, &r) != nil {
		return cmp.Or(err, fmt.Errorf("cannot decode %s", c.Name))
	}
	sets, err := c.cluster.Apps.ReplicaSets(c.Namespace).List(ctx, metav1.ListOptions{LabelSelector: "app=" + c.Name})
	if err != nil {
		return err
	}
	current, err := c.revise(ctx, object, &r, sets.Items)
	if current == nil {
		return err
	}
	before, s := r.Status, &r.Status
	if hash := current.Labels[hashLabel]; hash != s.CurrentPodHash {
		*s = argoStatus{CurrentPodHash: hash, StableRS: cmp.Or(s.StableRS, hash)}
	}
	wanted := c.advance(&r, current)
	s.Replicas, s.AvailableReplicas, s.UpdatedReplicas = 0, 0, current.Status.Replicas
	for _, set := range sets.Items {
		s.Replicas, s.AvailableReplicas = s.Replicas+set.Status.Replicas, s.AvailableReplicas+set.Status.AvailableReplicas
		size := map[string]int32{s.StableRS: r.Spec.Replicas - min(wanted, current.Status.AvailableReplicas)}
		if size[s.CurrentPodHash] = wanted; *set.Spec.Replicas != size[set.Labels[hashLabel]] {
			set.Spec.Replicas = new(size[set.Labels[hashLabel]])
			if _, err := c.cluster.Apps.ReplicaSets(c.Namespace).Update(ctx, &set, metav1.UpdateOptions{}); err != nil {
				return err
			}
		}
	}
	s.ObservedGeneration, s.Phase = strconv.FormatInt(r.Generation, 10), r.phase()
	if reflect.DeepEqual(before, *s) {
		return nil
	}
	if object.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(s); err == nil {
		_, err = c.client.UpdateStatus(ctx, object, metav1.UpdateOptions{})
	}
	if err == nil && s.Abort && !before.Abort {
		c.finding.Store(nil) // It must outlast a write that meets a conflict.
	}
	return err
}

// revise makes one write towards a numbered ReplicaSet for the template, and returns that once none is left to make.
func (c *Canary) revise(ctx context.Context, object *unstructured.Unstructured, r *argoRollout, sets []appsv1.ReplicaSet) (current *appsv1.ReplicaSet, err error) {
	// Argo compares whole templates with their defaults filled in. These differ only here.
	container := r.Spec.Template.Spec.Containers[0]
	hash, newest := rollout.Digest(container.Image, fmt.Sprint(container.Env))[:10], 0
	for i, set := range sets {
		number, _ := strconv.Atoi(set.Annotations[revision])
		if newest = max(newest, number); set.Labels[hashLabel] == hash {
			current = &sets[i]
		}
	}
	switch client := c.cluster.Apps.ReplicaSets(c.Namespace); {
	case current == nil:
		labels := map[string]string{"app": c.Name, hashLabel: hash}
		r.Spec.Template.Labels = labels
		_, err = client.Create(ctx, &appsv1.ReplicaSet{
			ObjectMeta: metav1.ObjectMeta{
				Name: c.Name + "-" + hash, Labels: labels, Annotations: map[string]string{revision: strconv.Itoa(newest + 1)},
				OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(object, object.GroupVersionKind())},
			},
			Spec: appsv1.ReplicaSetSpec{Replicas: new(int32), Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: r.Spec.Template},
		}, metav1.CreateOptions{})
	case current.Annotations[revision] != strconv.Itoa(newest):
		a := current.Annotations
		a[revision+"-history"], a[revision] = strings.TrimPrefix(a[revision+"-history"]+","+a[revision], ","), strconv.Itoa(newest+1)
		_, err = client.Update(ctx, current, metav1.UpdateOptions{})
	case r.Annotations[revision] != strconv.Itoa(newest):
		err = c.Patch(ctx, fmt.Sprintf(`metadata: {annotations: {%s: "%d"}}`, revision, newest))
	default:
		return current, nil
	}
	return nil, err
}

// advance takes at most one step, and returns how many pods the newest revision should have.
func (c *Canary) advance(r *argoRollout, current *appsv1.ReplicaSet) (wanted int32) {
	s, steps := &r.Status, r.Spec.Strategy.Canary.Steps
	if s.StableRS == s.CurrentPodHash {
		s.CurrentStepIndex = len(steps)
	}
	if s.CurrentStepIndex >= len(steps) && !s.Abort {
		if current.Status.AvailableReplicas == r.Spec.Replicas {
			s.StableRS = s.CurrentPodHash
		}
		return r.Spec.Replicas
	}
	for _, step := range steps[:min(s.CurrentStepIndex+1, len(steps))] {
		if step.SetWeight != nil {
			wanted = (r.Spec.Replicas**step.SetWeight + 99) / 100
		}
	}
	var detail string
	switch step := steps[min(s.CurrentStepIndex, len(steps)-1)]; {
	case s.Abort, r.Spec.Paused:
	case step.Analysis != nil:
		if finding := c.finding.Load(); finding != nil {
			s.Abort, detail = true, ": Step-based analysis phase error/failed: "+*finding
		}
	case step.Pause != nil && !s.ControllerPause:
		s.ControllerPause, s.PauseConditions = true, []Fields{{"reason": "CanaryPauseStep", "startTime": stamp(time.Now())}}
	case step.Pause != nil && len(s.PauseConditions) == 0, step.SetWeight != nil && current.Status.AvailableReplicas == wanted:
		s.ControllerPause = false
		s.CurrentStepIndex++
	}
	if !s.Abort {
		s.Conditions = nil
		return wanted
	}
	s.CurrentStepIndex, s.ControllerPause, s.PauseConditions = 0, false, nil
	if s.Conditions == nil {
		message := "Rollout aborted update to revision " + r.Annotations[revision] + detail
		s.Conditions = []Fields{{"type": "Progressing", "status": "False", "reason": "RolloutAborted", "message": message}}
	}
	return 0
}

func (r *argoRollout) phase() string {
	switch s := r.Status; {
	case s.Abort:
		return "Degraded"
	case r.Spec.Paused || len(s.PauseConditions) > 0:
		return "Paused"
	case s.StableRS == s.CurrentPodHash && s.UpdatedReplicas == r.Spec.Replicas && s.Replicas == s.UpdatedReplicas && s.AvailableReplicas == s.Replicas:
		return "Healthy"
	}
	return "Progressing"
}
