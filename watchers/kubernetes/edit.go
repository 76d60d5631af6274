package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/rollcall/rollcall/watchers"
)

const (
	// undoAnnotation holds the reverse of the latest patches, beside the values that they replaced.
	undoAnnotation = ownPrefix + "undo"
	undosKept      = 5
)

// companions are the kinds that a plan may patch besides a workload.
var companions = map[string]resource{
	"service":   {corev1.GroupName, "services"},
	"configmap": {corev1.GroupName, "configmaps"},
}

// fields is an object or a patch as decoded JSON.
type fields = map[string]any

type undo struct {
	ID    string `json:"id"`
	Patch fields `json:"patch"`
}

// draft is an edit worked out against its object as that was just read.
type draft struct {
	watchers.Edit
	standing watchers.Standing
	query
	before runtime.Object
	meta   metav1.Object
	// workload is nil for a companion.
	workload *workload
	// after is what the API server would make of patch.
	patch fields
	after runtime.Object
}

// Survey implements watchers.Editor.
func (p *platform) Survey(ctx context.Context, e watchers.Edit) (watchers.Standing, error) {
	d, err := p.draft(ctx, e)
	if err == nil {
		for _, blocker := range p.inTheWay(ctx, d) {
			d.standing.Blockers = append(d.standing.Blockers, blocker.name)
		}
	}
	if err == nil && d.standing.Steady && d.workload != nil && d.standing.Count == 0 {
		// The status leaves out pods that are still terminating.
		var left []*pod
		left, err = p.readPods(ctx, d.workload)
		d.standing.Steady = !slices.ContainsFunc(left, func(p *pod) bool { return p.active() || p.terminating })
	}
	return d.standing, err
}

// Edit implements watchers.Editor.
func (p *platform) Edit(ctx context.Context, e watchers.Edit) (string, error) {
	for range maxAttempts {
		d, err := p.draft(ctx, e)
		switch {
		case err != nil || d.standing.Landed:
			return "", err
		case d.standing.Base != e.Base || !d.standing.Needed:
			return "", watchers.ErrMoved
		case !e.Remove:
			if err := d.sign(); err != nil {
				return "", err
			}
		}
		stuck := p.inTheWay(ctx, d)
		written, err := p.send(ctx, d, false)
		if err == nil && len(stuck) > 0 {
			_ = p.free(ctx, e.Target, trimWorkload(written), stuck, guard{Frees: e.Frees}) // The next survey shows what is left.
		}
		// A conflict may be no more than a change of status.
		if !errors.Is(err, watchers.ErrMoved) {
			return "", err
		}
	}
	return "", watchers.ErrMoved
}

func (p *platform) draft(ctx context.Context, e watchers.Edit) (*draft, error) {
	d := &draft{Edit: e, standing: watchers.Standing{Platform: platformName}}
	if g := p.guests[e.Target.Kind]; g != nil {
		return d, watchers.Refuse("a plan cannot work on kind %s: name Deployments, StatefulSets or DaemonSets", g.Title)
	}
	if e.Apply != nil {
		return d, watchers.Refuse("a plan cannot create Kubernetes objects: use image or patch")
	}
	err := p.readFor(ctx, d)
	if errors.Is(err, watchers.ErrNotFound) {
		d.standing.Gone, d.standing.Landed = true, e.Remove
		return d, nil
	}
	if d.standing.Landed = err == nil && (recorded(d.meta, e.ID) || e.Remove && d.meta.GetDeletionTimestamp() != nil); err != nil || d.standing.Landed {
		return d, err
	}
	if d.patch, err = d.wanted(); err != nil || d.patch == nil && !e.Remove {
		return d, err
	}
	// A dry run fills in defaults, and finds a missing right or an invalid patch before anything has changed.
	if d.after, err = p.send(ctx, d, true); err != nil {
		return d, err
	}
	d.standing.Needed = e.Remove || encode(declared(d.before)) != encode(declared(d.after))
	d.standing.Rolls = !e.Remove && d.workload != nil && trimWorkload(d.after).template != d.workload.template
	if d.standing.Rolls && d.workload.strategy.paused {
		return d, watchers.Refuse("%s is paused, so a change would not roll out: resume it first", e.Target.Name)
	}
	return d, nil
}

func (p *platform) readFor(ctx context.Context, d *draft) (err error) {
	if d.Object != "" {
		return p.readCompanion(ctx, d)
	}
	if d.before, err = p.read(ctx, d.Target); err != nil {
		return err
	}
	w := trimWorkload(d.before)
	d.workload, d.meta, d.query = w, d.before.(metav1.Object), named(w.kind.resource(), w.namespace, w.name)
	d.standing.Life, d.standing.Base, d.standing.Labels = w.life(), fmt.Sprintf("%s-%d", w.life(), w.generation), d.meta.GetLabels()
	d.standing.Count, d.standing.Ready = int(w.counts.desired), int(w.counts.available)
	d.standing.Steady = w.done() && w.counts.total == w.counts.desired
	d.standing.Images = map[string]string{}
	for _, c := range templateOf(d.before).Spec.Containers {
		d.standing.Images[c.Name] = c.Image
	}
	return nil
}

func (p *platform) readCompanion(ctx context.Context, d *draft) error {
	word, name, _ := strings.Cut(d.Object, "/")
	r, ok := companions[strings.ToLower(word)]
	if !ok {
		return watchers.Refuse("a plan cannot patch %s: write service/NAME or configmap/NAME", d.Object)
	}
	d.query = named(r, d.Target.Namespace, name)
	object, err := p.api.request(http.MethodGet, r, d.namespace).Name(name).Timeout(requestTimeout).Do(ctx).Get()
	switch {
	case apierrors.IsNotFound(err):
		return watchers.ErrNotFound
	case err != nil:
		return p.readError(err, "get", d.query)
	}
	d.before, d.meta = object, object.(metav1.Object)
	d.standing.Life, d.standing.Base, d.standing.Labels, d.standing.Steady = string(d.meta.GetUID()), d.meta.GetResourceVersion(), d.meta.GetLabels(), true
	return nil
}

// wanted returns the edit as a strategic merge patch, or nil if it is none.
func (d *draft) wanted() (patch fields, err error) {
	switch {
	case d.Image != "":
		part, err := d.PartFor(d.standing.Images)
		return fields{"spec": fields{"template": fields{"spec": fields{"containers": []fields{{"name": part, "image": d.Image}}}}}}, err
	case d.Count != nil && d.workload.kind == daemonSet:
		return nil, watchers.Refuse("%s is a DaemonSet, which has no count to set", d.Target.Name)
	case d.Count != nil:
		return fields{"spec": fields{"replicas": *d.Count}}, nil
	case d.Undo != "":
		for _, u := range d.undos() {
			if u.ID == d.Undo {
				return u.Patch, nil
			}
		}
		return nil, watchers.Refuse("%s no longer has a record of what the patch replaced: reverse it by hand", d.meta.GetName())
	case d.Patch != nil && json.Unmarshal(d.Patch, &patch) != nil:
		return nil, watchers.Refuse("the patch is not an object")
	}
	return patch, nil
}

func (d *draft) undos() (kept []undo) {
	_ = json.Unmarshal([]byte(d.meta.GetAnnotations()[undoAnnotation]), &kept) // A damaged record is no record.
	return kept
}

// sign adds to the patch its id, who made it, its reverse, and the version that it must meet.
func (d *draft) sign() error {
	ids := append(strings.Fields(d.meta.GetAnnotations()[actionsAnnotation]), d.ID)
	annotations := map[string]string{actionsAnnotation: strings.Join(ids[max(len(ids)-actionsKept, 0):], " ")}
	if d.standing.Rolls {
		annotations[templateAnnotation] = trimWorkload(d.after).template.id() + " " + d.By
		annotations[actorAnnotation], annotations[causeAnnotation] = d.By, "plan run by "+d.By+causeSuffix
	}
	if d.Patch != nil {
		reverse, err := strategicpatch.CreateTwoWayMergeMapPatch(declared(d.after), declared(d.before), d.before)
		if err != nil {
			return watchers.Refuse("the patch of %s could not be reversed, so it was not made", d.meta.GetName())
		}
		undos := append(d.undos(), undo{d.ID, reverse})
		annotations[undoAnnotation] = encode(undos[max(len(undos)-undosKept, 0):])
	}
	err := unstructured.SetNestedField(d.patch, d.meta.GetResourceVersion(), "metadata", "resourceVersion")
	for key, value := range annotations {
		err = cmp.Or(err, unstructured.SetNestedField(d.patch, value, "metadata", "annotations", key))
	}
	if err != nil {
		return watchers.Refuse("the patch replaces metadata or annotations as a whole: name their keys instead")
	}
	return nil
}

// declared returns an object without what the API server, controllers and rollcall note on it.
func declared(object runtime.Object) (all fields) {
	_ = json.Unmarshal([]byte(encode(object)), &all) // It has just been encoded.
	m := object.(metav1.Object)
	annotations, labels := fields{}, fields{}
	for key, value := range m.GetAnnotations() {
		if key != revisionAnnotation {
			annotations[key] = value
		}
	}
	for key, value := range m.GetLabels() {
		labels[key] = value
	}
	all["metadata"] = fields{"annotations": annotations, "labels": labels}
	delete(all, "status")
	return all
}

// send makes the draft's request, or tries it out. Its errors never quote the object.
func (p *platform) send(ctx context.Context, d *draft, dryRun bool) (runtime.Object, error) {
	verb := "patch"
	request := p.api.request(http.MethodPatch, d.resource, d.namespace).SetHeader("Content-Type", string(types.StrategicMergePatchType)).
		Param("fieldManager", fieldManager).Param("fieldValidation", metav1.FieldValidationStrict).Body([]byte(encode(d.patch)))
	options := metav1.NewPreconditionDeleteOptions(string(d.meta.GetUID()))
	if dryRun {
		request, options.DryRun = request.Param("dryRun", metav1.DryRunAll), []string{metav1.DryRunAll}
	}
	if d.Remove {
		// In the foreground the object outlasts its pods, so it is gone only when they are.
		options.PropagationPolicy = new(metav1.DeletePropagationForeground)
		verb, request = "delete", p.api.request(http.MethodDelete, d.resource, d.namespace).Body(options)
	}
	result, err := request.Name(d.meta.GetName()).MaxRetries(0).Timeout(requestTimeout).Do(ctx).Get()
	var answer apierrors.APIStatus
	switch {
	case err == nil:
		return result, nil
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		return nil, watchers.ErrMoved
	case !errors.As(err, &answer), apierrors.IsUnauthorized(err):
		return nil, p.api.explain(err, verb, d.query)
	case apierrors.IsForbidden(err) && strings.Contains(answer.Status().Message, "cannot "+verb+" resource"):
		return nil, watchers.Refusal(missingRight(verb, d.query))
	case answer.Status().Code >= http.StatusInternalServerError || apierrors.IsTooManyRequests(err):
		return nil, fmt.Errorf("the API server answered %d: %s", answer.Status().Code, whyRefused(answer.Status().Message))
	case strings.Contains(answer.Status().Message, "strict decoding error"):
		return nil, watchers.Refuse("the patch names a field that %s do not have: check it with kubectl patch --dry-run=server", d.name)
	}
	return nil, watchers.Refuse("Kubernetes declined the change to %s: %s", d.meta.GetName(), whyRefused(answer.Status().Message))
}
