package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// revision is a ReplicaSet or a ControllerRevision.
type revision struct {
	// name is empty for a template that has no revision object, or whose object was not read.
	name  string
	owner types.UID
	// creator makes the revision's pods: the ReplicaSet, or the workload itself.
	creator types.UID
	// hash is the revision label of its pods.
	hash     string
	number   int64
	formerly []int64
	// restored is true if the revision had an earlier turn, which created refers to.
	restored bool
	created  time.Time
	template template
	// notes are on the revision object, and templateNotes in its template.
	notes, templateNotes notes
	// total and available count a ReplicaSet's pods, at the time it was read.
	total, available int32
	// changes is the difference from the revision before.
	changes []rollout.Change
}

// history is a workload's revisions, oldest first.
type history []revision

// source is a revision with its template, which may hold secrets and is not kept.
type source struct {
	revision
	spec corev1.PodTemplateSpec
}

func trimRevision(object runtime.Object) source {
	m := object.(metav1.Object)
	s := source{revision: revision{name: m.GetName(), owner: controllerOf(m), created: m.GetCreationTimestamp().Time}}
	switch o := object.(type) {
	case *appsv1.ReplicaSet:
		s.spec = o.Spec.Template
		s.creator, s.hash = o.UID, s.spec.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
		s.spec.Labels = maps.Clone(s.spec.Labels)
		delete(s.spec.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
		s.number = parseNumber(o.Annotations[revisionAnnotation])
		for text := range strings.SplitSeq(o.Annotations[revisionAnnotation+"-history"], ",") {
			if number := parseNumber(text); number > 0 {
				s.formerly, s.restored = append(s.formerly, number), true
			}
		}
		s.total, s.available = max(o.Status.Replicas, ptr.Deref(o.Spec.Replicas, 0)), o.Status.AvailableReplicas
	case *appsv1.ControllerRevision:
		var data appsv1.DaemonSet // A StatefulSet's template is at the same path.
		if json.Unmarshal(o.Data.Raw, &data) != nil {
			return source{} // Some other controller's.
		}
		s.spec, s.creator, s.number = data.Spec.Template, s.owner, o.Revision
		// A DaemonSet's pods bear the revision's label, a StatefulSet's its name.
		s.hash = cmp.Or(o.Labels[appsv1.ControllerRevisionHashLabelKey], o.Name)
	}
	s.template, s.templateNotes = summarise(s.owner, s.spec), notesIn(s.spec.Annotations)
	s.notes = notesOn(m, s.template)
	return s
}

func controllerOf(m metav1.Object) types.UID {
	if owner := metav1.GetControllerOfNoCopy(m); owner != nil {
		return owner.UID
	}
	return ""
}

// sources reads a workload's revisions, oldest first.
func (a *api) sources(ctx context.Context, w *workload) ([]source, error) {
	return a.sourcesIn(ctx, w.related(w.kind.revisions()), w)
}

// promptSources is sources, but quicker for a Deployment that has just been given a revision.
// A cache that holds that revision holds all before it.
func (a *api) promptSources(ctx context.Context, w *workload) ([]source, error) {
	if w.kind == deployment && !w.current() {
		q := w.related(replicaSets)
		q.cached = true
		all, err := a.sourcesIn(ctx, q, w)
		if n := len(all); err != nil || n > 0 && all[n-1].number == w.number && all[n-1].runs(w) {
			return all, err
		}
	}
	return a.sources(ctx, w)
}

func (a *api) sourcesIn(ctx context.Context, q query, w *workload) ([]source, error) {
	all, _, err := list(ctx, a, q, trimRevision)
	all = slices.DeleteFunc(all, func(s source) bool { return s.owner != w.uid || s.number == 0 })
	slices.SortFunc(all, func(a, b source) int { return cmp.Compare(a.number, b.number) })
	if w.kind == deployment {
		untangle(all, w)
	}
	return all, err
}

// untangle allows for a controller whose cache lags, as after a crash of the API server. It
// gives a new ReplicaSet a number that is taken, and later corrects that as it would for an
// undo. Until then the ReplicaSet is not the newest, and afterwards that number was no turn.
func untangle(all []source, w *workload) {
	for i := range all {
		s := &all[i]
		s.formerly = slices.DeleteFunc(slices.Clone(s.formerly), func(number int64) bool {
			return slices.ContainsFunc(all, func(other source) bool {
				return other.number == number || other.created.Before(s.created) && slices.Contains(other.formerly, number)
			})
		})
		s.restored = len(s.formerly) > 0
	}
	if n := len(all); n > 1 && all[n-1].number == all[n-2].number && all[n-1].runs(w) {
		all[n-1], all[n-2] = all[n-2], all[n-1]
	}
}

// historyOf drops the templates, keeping what changed between them. It is never nil.
func historyOf(sources []source) history {
	h := make(history, len(sources))
	var before watchers.Facts
	var newest time.Time
	for i, s := range sources {
		h[i] = s.revision
		facts := factsOf(s.spec)
		if i > 0 {
			h[i].changes = watchers.Diff(before, facts)
		}
		before = facts
		if s.created.Before(newest) {
			h[i].restored = true
		} else {
			newest = s.created
		}
	}
	return h
}

// pending returns the revision that w's template will be, once a controller takes it up.
func pending(w *workload, spec corev1.PodTemplateSpec, sources []source) source {
	next := source{revision: revision{number: 1, template: w.template, created: w.authorship.at}, spec: spec}
	if len(sources) > 0 {
		next.number = sources[len(sources)-1].number + 1
	}
	return next
}

// runs reports whether r is the revision of w's template.
func (r revision) runs(w *workload) bool {
	return r.template == w.template || w.kind == statefulSet && w.current() && r.name == w.updateRevision
}

// leadsTo reports whether the newest revision is that of w's template.
func (h history) leadsTo(w *workload) bool { return len(h) > 0 && h[len(h)-1].runs(w) }

// before returns the revision that r followed, or the zero one.
func (h history) before(r revision) (previous revision) {
	for _, other := range h {
		if other.number < r.number {
			previous = other
		}
	}
	return previous
}
