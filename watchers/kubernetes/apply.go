package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

const (
	// actionsAnnotation lists the ids of rollcall's latest actions on a workload.
	actionsAnnotation = ownPrefix + "actions"
	actionsKept       = 10
	// pauseAnnotation names who last paused or resumed. That makes no revision,
	// so it must not overwrite the change cause of the one that runs.
	pauseAnnotation = ownPrefix + "pause"
	// maxAttempts bounds how often a write is redone because of scaling or status.
	maxAttempts = 20
)

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

const errOtherPreview = watchers.Refusal("the preview is not one of a Kubernetes action: ask for it again")

func busy(name string) error {
	return watchers.Refuse("%s is being written to without pause: try again", name)
}

func guardOf(a watchers.Action) (g guard, err error) {
	if json.Unmarshal(a.Guard, &g) != nil || g.ID == "" {
		return g, errOtherPreview
	}
	return g, offered(a.Intent)
}

func (p *platform) Apply(ctx context.Context, a watchers.Action, by string) error {
	if g := p.guests[a.Workload.Kind]; g != nil {
		return g.apply(ctx, p, a, by)
	}
	g, err := guardOf(a)
	if err != nil {
		return err
	}
	var refused error
	var lastTest operation
	for range maxAttempts {
		s, err := p.readState(ctx, a.Workload)
		switch {
		case errors.Is(err, watchers.ErrNotFound):
			return watchers.ErrMoved
		case err != nil:
			return unwritten(err)
		case s.premise() != g.Premise || !sameOwner(s.authorship.owner, a.Owner) || recorded(s.meta, g.ID):
			return watchers.ErrMoved
		case s.test() == lastTest:
			// A failed test and an invalid result get the same answer, and this was no failed test.
			return refused
		}
		lastTest = s.test()
		patch, stuck, err := p.plan(ctx, s, a, g, by)
		if err != nil {
			return unwritten(err)
		}
		q := query{resource: s.kind.resource(), namespace: s.namespace}
		written, err := p.api.patch(ctx, q, s.name, types.JSONPatchType, patch)
		if err == nil {
			return p.free(ctx, a.Workload, trimWorkload(written), stuck, g)
		}
		if refused = p.writeError(err, q); !apierrors.IsInvalid(err) {
			return refused
		}
	}
	return busy(a.Workload.Name)
}

// patch is sent once, and never again by the library. q's resource may be written resource/subresource.
func (a *api) patch(ctx context.Context, q query, name string, format types.PatchType, patch any) (runtime.Object, error) {
	path := strings.Split(q.name, "/")
	return a.request(http.MethodPatch, resource{q.group, path[0]}, q.namespace).Name(name).SubResource(path[1:]...).
		SetHeader("Content-Type", string(format)).Param("fieldManager", fieldManager).
		Body([]byte(encode(patch))).MaxRetries(0).Timeout(requestTimeout).Do(ctx).Get()
}

// unwritten makes a certain no of an error that came before any write.
func unwritten(err error) error {
	if errors.Is(err, watchers.ErrMoved) {
		return err
	}
	return watchers.Refusal(err.Error())
}

func sameOwner(a, b *rollout.Owner) bool { return a == b || a != nil && b != nil && *a == *b }

// writeError never passes on the server's words, which may quote the template.
func (p *platform) writeError(err error, q query) error {
	var answer apierrors.APIStatus
	switch {
	case !errors.As(err, &answer):
		return p.api.explain(err, "patch", q)
	case apierrors.IsUnauthorized(err):
		return watchers.Refusal(p.api.explain(err, "patch", q).Error())
	case apierrors.IsNotFound(err):
		return watchers.ErrMoved
	case apierrors.IsForbidden(err) && strings.Contains(answer.Status().Message, "cannot patch resource"):
		return watchers.Refusal(missingRight("patch", q))
	case answer.Status().Code < http.StatusInternalServerError:
		return watchers.Refuse("Kubernetes declined the change: %s", whyRefused(answer.Status().Message))
	}
	return fmt.Errorf("the API server answered %d: %s", answer.Status().Code, whyRefused(answer.Status().Message))
}

// test fails a patch if the specification has changed since it was read. Where
// the patch must create the annotations, it fails on any change, so as to overwrite none.
func (s *state) test() operation {
	if len(s.meta.GetAnnotations()) == 0 {
		return operation{"test", "/metadata/resourceVersion", s.meta.GetResourceVersion()}
	}
	return operation{"test", "/metadata/generation", s.generation}
}

// plan returns the patch for an action, and the pods that would block it.
func (p *platform) plan(ctx context.Context, s *state, a watchers.Action, g guard, by string) (patch []operation, stuck []*pod, err error) {
	patch = []operation{{"test", "/metadata/uid", s.uid}, s.test()}
	annotations := sign(s.meta, g.ID)
	switch a.Verb {
	case watchers.Rollback:
		target, err := s.numbered(a.To)
		if err != nil || target.template.id() != g.Target {
			return nil, nil, watchers.ErrMoved
		}
		if stuck, err = p.blockers(ctx, s, target.revision, g); err != nil {
			return nil, nil, err
		}
		spec, err := p.rawTemplate(ctx, s, target.name)
		if err != nil {
			return nil, nil, err
		}
		patch = append(patch, operation{"replace", "/spec/template", spec})
		if s.strategy.paused {
			patch = append(patch, operation{"add", "/spec/paused", false})
		}
		annotations.credit(target.template, "rollback to revision "+a.To, by)
	case watchers.Restart:
		restarted := s.template
		restarted.restartedAt = time.Now().UTC().Format("2006-01-02T15:04:05.000Z")
		patch = append(patch, annotate("/spec/template", s.spec.Annotations, map[string]string{restartAnnotation: restarted.restartedAt})...)
		annotations.credit(restarted, "restart", by)
	default:
		patch = append(patch, operation{"add", "/spec/paused", a.Verb == watchers.Pause})
		annotations[pauseAnnotation] = string(a.Verb) + "d by " + by
	}
	return append(patch, annotate("", s.meta.GetAnnotations(), annotations)...), stuck, nil
}

// signature is the annotations that go with an action.
type signature map[string]string

// sign adds an action's id to those on a workload.
func sign(m metav1.Object, id string) signature {
	ids := append(strings.Fields(m.GetAnnotations()[actionsAnnotation]), id)
	return signature{actionsAnnotation: strings.Join(ids[max(len(ids)-actionsKept, 0):], " ")}
}

// credit names who brought about template t, and how.
func (s signature) credit(t template, cause, by string) {
	s[templateAnnotation] = t.id() + " " + by
	s[actorAnnotation], s[causeAnnotation] = by, cause+" by "+by+causeSuffix
}

func annotate(path string, existing, annotations map[string]string) (patch []operation) {
	path += "/metadata/annotations"
	if len(existing) == 0 {
		return []operation{{"add", path, annotations}}
	}
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		patch = append(patch, operation{"add", path + "/" + strings.ReplaceAll(key, "/", "~1"), annotations[key]})
	}
	return patch
}

// rawTemplate reads a revision's template as JSON, so that fields newer than this program survive.
func (p *platform) rawTemplate(ctx context.Context, s *state, name string) (map[string]any, error) {
	q := named(s.kind.revisions(), s.namespace, name)
	result := p.api.get(q, metav1.ListOptions{}).SetHeader("Accept", runtime.ContentTypeJSON).Timeout(requestTimeout).Do(ctx)
	body, err := result.Raw()
	if err != nil {
		return nil, p.readError(err, "list", q)
	}
	var found unstructured.UnstructuredList
	if err := found.UnmarshalJSON(body); err != nil {
		return nil, watchers.Refuse("revision %s cannot be read", name)
	}
	path := []string{"spec", "template"}
	if s.kind != deployment {
		path = []string{"data", "spec", "template"}
	}
	for _, item := range found.Items {
		if spec, ok, _ := unstructured.NestedMap(item.Object, path...); ok {
			delete(spec, "$patch")
			if s.kind == deployment {
				unstructured.RemoveNestedField(spec, "metadata", "labels", "pod-template-hash")
			}
			return spec, nil
		}
	}
	return nil, watchers.ErrMoved
}

func recorded(m metav1.Object, id string) bool {
	return slices.Contains(strings.Fields(m.GetAnnotations()[actionsAnnotation]), id)
}

// Applied looks for the action's id, which Apply writes in the same patch.
// Revisions keep a copy, which outlasts a kubectl undo.
func (p *platform) Applied(ctx context.Context, a watchers.Action) (bool, error) {
	if g := p.guests[a.Workload.Kind]; g != nil {
		return g.applied(ctx, p, a)
	}
	g, err := guardOf(a)
	if err != nil {
		return false, err
	}
	object, err := p.read(ctx, a.Workload)
	if err != nil {
		return false, err
	}
	w := trimWorkload(object)
	if w.life() != g.Premise.Life {
		return false, watchers.ErrNotFound
	}
	if recorded(object.(metav1.Object), g.ID) {
		return true, p.leftStuck(ctx, a.Workload, g)
	}
	q := w.related(w.kind.revisions())
	copies, _, err := list(ctx, p.api, q, func(r runtime.Object) bool { return recorded(r.(metav1.Object), g.ID) })
	if err != nil {
		return false, p.readError(err, "list", q)
	}
	return slices.Contains(copies, true), nil
}
