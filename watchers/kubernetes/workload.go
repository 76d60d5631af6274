package kubernetes

import (
	"encoding/json"
	"maps"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

const (
	revisionAnnotation = "deployment.kubernetes.io/revision"
	restartAnnotation  = "kubectl.kubernetes.io/restartedAt"
	ownPrefix          = "rollcall/"
)

// workload is all that is cached of a workload. It is never changed once shared.
type workload struct {
	kind            kind
	namespace, name string
	uid             types.UID
	// generation is the specification's, and observed the one that the status describes.
	generation, observed int64
	// since is the generation at which this template was first seen.
	since    int64
	template template
	// number is the revision that the template is thought to have; 0 if unknown.
	// A Deployment's comes from an annotation that may lag.
	number int64
	// witnessed is true if the workload was created while it was being watched.
	witnessed bool

	// selector and labels are in selector syntax, which is far smaller than a map.
	selector, labels string
	preferences      watchers.Preferences
	authorship       authorship
	strategy         strategy
	counts           counts

	// progressing and replicaFailure are a Deployment's conditions.
	progressing, replicaFailure condition
	// currentRevision and updateRevision are a StatefulSet's.
	currentRevision, updateRevision string
}

type strategy struct {
	paused, recreate, onDelete bool
	// ordered marks a StatefulSet that does nothing while one of its pods is not ready.
	ordered bool
	// Pods are numbered from firstOrdinal, and the first partition of them are not updated.
	firstOrdinal, partition int32
	// deadline is 0 if Kubernetes never gives up.
	deadline time.Duration
}

// counts leave out terminating pods, except in a StatefulSet's total.
type counts struct {
	desired, total, updated, available int32
}

type condition struct {
	reason string
	// subject is the ReplicaSet or pod that the message names, if any.
	subject string
	// detail is safe to publish.
	detail string
	at     time.Time
}

// template stands for a pod template.
type template struct {
	// content is a hash of everything but restartedAt, salted with the workload's UID.
	content, restartedAt string
	images               string
}

func summarise(uid types.UID, t corev1.PodTemplateSpec) template {
	summary := template{restartedAt: t.Annotations[restartAnnotation]}
	t.Annotations = maps.Clone(t.Annotations)
	delete(t.Annotations, restartAnnotation)
	summary.content = rollout.Digest(string(uid), encode(t))
	var images []string
	for _, c := range t.Spec.Containers {
		images = append(images, c.Image)
	}
	summary.images = strings.Join(images, " ")
	return summary
}

// id tells apart all templates of a workload, restarts included.
func (t template) id() string { return rollout.Digest(t.content, t.restartedAt)[:12] }

// encode gives JSON, which unlike protobuf stays the same when a library learns a new field.
func encode(v any) string {
	data, _ := json.Marshal(v) // API types always encode.
	return string(data)
}

func (w *workload) life() string { return rollout.Digest("life", string(w.uid))[:16] }

func (w *workload) version() watchers.Version {
	return watchers.Version{Life: w.life(), Generation: uint64(w.generation)}
}

// observation is what is said of w whatever the verdict.
func (w *workload) observation() watchers.Observation {
	o := watchers.Observation{Version: watchers.Version{Life: w.life()}, Preferences: w.preferences}
	if w.labels != "" {
		o.Labels, _ = labels.ConvertSelectorToLabelsMap(w.labels) // The API server has validated them.
	}
	return o
}

// current reports whether the status describes the specification.
func (w *workload) current() bool { return w.observed >= w.generation }

// wanted is how many pods should run the newest template.
func (w *workload) wanted() int32 { return max(w.counts.desired-w.strategy.partition, 0) }

// done applies kubectl's rule to the counts, and for a StatefulSet also waits
// for old pods that are being scaled away.
func (w *workload) done() bool {
	c := w.counts
	return w.current() && c.updated >= w.wanted() && c.available >= max(c.desired, c.updated) &&
		c.total-c.updated <= w.strategy.partition && !w.staged()
}

// staged reports whether a partition holds back every pod of a new template.
func (w *workload) staged() bool { return w.wanted() == 0 && w.counts.desired > w.counts.updated }

func (w *workload) related(r resource) query {
	return query{resource: r, namespace: w.namespace, labels: w.selector}
}

func templateOf(object runtime.Object) corev1.PodTemplateSpec {
	switch o := object.(type) {
	case *appsv1.Deployment:
		return o.Spec.Template
	case *appsv1.StatefulSet:
		return o.Spec.Template
	}
	return object.(*appsv1.DaemonSet).Spec.Template
}

// trimCommon reads what every kind has. t is empty for one with no pod template.
func trimCommon(m metav1.Object, t corev1.PodTemplateSpec) *workload {
	w := &workload{
		namespace: m.GetNamespace(), name: m.GetName(), uid: m.GetUID(),
		generation: m.GetGeneration(), since: m.GetGeneration(),
		template: summarise(m.GetUID(), t),
		labels:   labels.Set(m.GetLabels()).String(),
		preferences: watchers.Lookup(func(key string) string {
			if value, ok := m.GetAnnotations()[ownPrefix+key]; ok {
				return value
			}
			return t.Annotations[ownPrefix+key]
		}).Preferences(),
	}
	w.authorship = authorshipOf(m, t, w.template)
	return w
}

func trimWorkload(object runtime.Object) *workload {
	w := trimCommon(object.(metav1.Object), templateOf(object))
	switch o := object.(type) {
	case *appsv1.Deployment:
		w.readDeployment(o)
	case *appsv1.StatefulSet:
		w.readStatefulSet(o)
	case *appsv1.DaemonSet:
		w.readDaemonSet(o)
	}
	return w
}

var conditionSubject = regexp.MustCompile(`^(?:ReplicaSet|pods) "([^"]+)"`)

func (w *workload) readDeployment(d *appsv1.Deployment) {
	w.kind, w.observed, w.selector = deployment, d.Status.ObservedGeneration, metav1.FormatLabelSelector(d.Spec.Selector)
	w.number = parseNumber(d.Annotations[revisionAnnotation])
	w.counts = counts{ptr.Deref(d.Spec.Replicas, 1), d.Status.Replicas, d.Status.UpdatedReplicas, d.Status.AvailableReplicas}
	w.strategy = strategy{paused: d.Spec.Paused, recreate: d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType}
	if seconds := ptr.Deref(d.Spec.ProgressDeadlineSeconds, math.MaxInt32); seconds != math.MaxInt32 {
		w.strategy.deadline = time.Duration(seconds) * time.Second
	}
	for _, c := range d.Status.Conditions {
		summary := condition{reason: c.Reason, subject: strings.Clone(submatch(conditionSubject, c.Message)), at: c.LastUpdateTime.Time}
		switch {
		case c.Type == appsv1.DeploymentProgressing:
			w.progressing = summary
		case c.Type == appsv1.DeploymentReplicaFailure && c.Reason == failedCreate:
			summary.detail = whyRefused(c.Message)
			w.replicaFailure = summary
		}
	}
}

func (w *workload) readStatefulSet(s *appsv1.StatefulSet) {
	w.kind, w.observed, w.selector = statefulSet, s.Status.ObservedGeneration, metav1.FormatLabelSelector(s.Spec.Selector)
	w.currentRevision, w.updateRevision = s.Status.CurrentRevision, s.Status.UpdateRevision
	w.counts = counts{ptr.Deref(s.Spec.Replicas, 1), s.Status.Replicas, s.Status.UpdatedReplicas, s.Status.ReadyReplicas}
	if s.Spec.MinReadySeconds > 0 {
		w.counts.available = s.Status.AvailableReplicas
	}
	w.strategy = strategy{
		onDelete: s.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType,
		ordered:  s.Spec.PodManagementPolicy != appsv1.ParallelPodManagement,
	}
	if rolling := s.Spec.UpdateStrategy.RollingUpdate; rolling != nil {
		w.strategy.partition = ptr.Deref(rolling.Partition, 0)
	}
	if s.Spec.Ordinals != nil {
		w.strategy.firstOrdinal = s.Spec.Ordinals.Start
	}
}

func (w *workload) readDaemonSet(d *appsv1.DaemonSet) {
	w.kind, w.observed, w.selector = daemonSet, d.Status.ObservedGeneration, metav1.FormatLabelSelector(d.Spec.Selector)
	w.counts = counts{d.Status.DesiredNumberScheduled, d.Status.CurrentNumberScheduled, d.Status.UpdatedNumberScheduled, d.Status.NumberAvailable}
	w.strategy.onDelete = d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType
}

// parseNumber returns 0 for anything but a number.
func parseNumber(text string) int64 {
	number, _ := strconv.ParseInt(text, 10, 64)
	return number
}

func formatNumber(number int64) string { return strconv.FormatInt(number, 10) }
