package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
	"github.com/rollcall/rollcall/watchers/kubernetes/custom"
)

// guest is a custom kind in one cluster, which may or may not have it.
type guest struct {
	*custom.Kind
	// configured is true for a kind that the configuration names.
	configured bool
	// found is where it was when last looked for, or nil.
	found atomic.Pointer[location]
}

// location is where a cluster serves a kind.
type location struct {
	resource
	namespaced bool
}

func (at location) status() resource { return resource{at.group, at.name + "/status"} }

func (at location) places(p *platform) []string {
	if !at.namespaced {
		return []string{""}
	}
	return p.places()
}

// Kinds implements watchers.KindNamer.
func (s *Settings) Kinds() map[string]string {
	words := map[string]string{}
	for _, r := range s.Resources {
		if k, err := r.Open(); err == nil {
			maps.Copy(words, k.Words())
		}
	}
	return words
}

func (s *Settings) guests() (map[string]*guest, error) {
	guests, taken := map[string]*guest{}, Driver(s.builtIn...).Kinds
	for _, k := range s.builtIn {
		guests[k.Name] = &guest{Kind: k}
	}
	for i, r := range s.Resources {
		k, err := r.Open()
		if err != nil {
			return nil, fmt.Errorf("resources[%d]: %w", i, err)
		}
		if taken[strings.ToLower(k.Title)+"."+k.Group] != "" {
			return nil, fmt.Errorf("resources[%d]: %s of %s is followed already: remove this entry", i, k.Title, k.Group)
		}
		if taken[k.Name] != "" {
			return nil, fmt.Errorf("resources[%d]: another kind is called %s: give this one a name of its own with name", i, k.Name)
		}
		maps.Copy(taken, k.Words())
		guests[k.Name] = &guest{Kind: k, configured: true}
	}
	return guests, nil
}

func (g *guest) absence() string {
	return fmt.Sprintf("the cluster has no kind %s in group %s: check the spelling, or install its CRD", g.Title, g.Group)
}

// locate asks where the kind is served, which needs no rights. It returns
// watchers.ErrNotFound if nowhere, and costs one request if the group is absent too.
func (g *guest) locate(ctx context.Context, a *api) (location, error) {
	get := func(path string, into any) error {
		body, err := a.untyped.Verb(http.MethodGet).AbsPath("/apis", path).Timeout(requestTimeout).DoRaw(ctx)
		switch {
		case apierrors.IsNotFound(err):
			return nil
		case err != nil:
			return a.explain(err, "get", query{resource: resource{name: "/apis/" + path}})
		}
		return json.Unmarshal(body, into)
	}
	var group metav1.APIGroup
	if err := get(g.Group, &group); err != nil {
		return location{}, err
	}
	for _, version := range group.Versions { // The preferred one comes first.
		var served metav1.APIResourceList
		if err := get(version.GroupVersion, &served); err != nil {
			return location{}, err
		}
		for _, r := range served.APIResources {
			if strings.EqualFold(r.Kind, g.Title) && !strings.Contains(r.Name, "/") {
				at := location{resource{version.GroupVersion, r.Name}, r.Namespaced}
				g.found.Store(&at)
				return at, nil
			}
		}
	}
	g.found.Store(nil)
	return location{}, watchers.ErrNotFound
}

// member is all that is cached of a custom resource.
type member struct {
	*workload
	resource custom.Resource
}

func (g *guest) trim(object runtime.Object) member {
	o := object.(*unstructured.Unstructured)
	var selector metav1.LabelSelector
	var t corev1.PodTemplateSpec
	if g.ReplicaSet != nil {
		t, selector = custom.Decode[corev1.PodTemplateSpec](o.Object, "spec", "template"), custom.Decode[metav1.LabelSelector](o.Object, "spec", "selector")
	}
	w := trimCommon(o, t)
	w.kind = kind(g.Name)
	if parsed, err := metav1.LabelSelectorAsSelector(&selector); err == nil {
		w.selector = parsed.String()
	}
	return member{w, g.Read(o)}
}

// read fetches a whole object.
func (g *guest) read(ctx context.Context, p *platform, w rollout.Workload) (*unstructured.Unstructured, location, error) {
	at := g.found.Load()
	if at == nil {
		found, err := g.locate(ctx, p.api)
		if err != nil {
			return nil, found, err
		}
		at = &found
	}
	object, err := p.readNamed(ctx, at.resource, at.namespaced, w)
	if err != nil {
		if !errors.Is(err, watchers.ErrNotFound) {
			g.found.Store(nil) // It may be served elsewhere by now.
		}
		return nil, *at, err
	}
	return object.(*unstructured.Unstructured), *at, nil
}

func (g *guest) head(ctx context.Context, p *platform, w rollout.Workload) (watchers.Version, error) {
	object, _, err := g.read(ctx, p, w)
	if err != nil {
		return watchers.Version{}, err
	}
	m := g.trim(object)
	return watchers.Version{Life: m.life(), Generation: uint64(m.resource.Generation())}, nil
}

// rawReplicaSets are read as JSON, so that fields newer than this program survive a rollback.
var rawReplicaSets = resource{appsv1.SchemeGroupVersion.String(), replicaSets.name}

// owned is one of a custom resource's ReplicaSets, with a template that may hold secrets.
type owned struct {
	source
	mark custom.Mark
	raw  fields
}

// replicaSets reads those of w, oldest first.
func (g *guest) replicaSets(ctx context.Context, a *api, w *workload) ([]owned, error) {
	all, _, err := list(ctx, a, w.related(rawReplicaSets), func(object runtime.Object) (r owned) {
		o := object.(*unstructured.Unstructured)
		if controllerOf(o) != w.uid {
			return r
		}
		r.mark = g.ReplicaSet(o)
		r.source = trimRevision(new(custom.Decode[appsv1.ReplicaSet](o.Object)))
		r.number, r.formerly, r.restored = r.mark.Number, r.mark.Formerly, len(r.mark.Formerly) > 0
		r.raw, _, _ = unstructured.NestedMap(o.Object, "spec", "template")
		return r
	})
	all = slices.DeleteFunc(all, func(r owned) bool { return r.number == 0 })
	slices.SortFunc(all, func(a, b owned) int { return cmp.Compare(a.number, b.number) })
	return all, err
}

func sourcesOf(all []owned) (sources []source) {
	for _, r := range all {
		sources = append(sources, r.source)
	}
	return sources
}

// lineage is the ReplicaSets of a custom resource, without their templates.
type lineage struct {
	history history
	marks   []custom.Mark
}

func lineageOf(all []owned) lineage {
	l := lineage{history: historyOf(sourcesOf(all))}
	for _, r := range all {
		l.marks = append(l.marks, r.mark)
	}
	return l
}

// evidence diagnoses each revision's pods as a Deployment's are.
func (l lineage) evidence(j *hearing) custom.Evidence {
	e := custom.Evidence{PodsKnown: j.podsKnown}
	if l.history != nil {
		e.Revisions = make([]custom.Revision, len(l.history))
	}
	for i, r := range l.history {
		var tool string
		if i == len(l.history)-1 {
			r.notes, tool = j.workload.authorship.notes, j.workload.authorship.tool
		}
		var reported *rollout.Cause
		if formatNumber(r.number) == j.known.Revision {
			reported = j.known.Cause
		}
		pods := j.podsOf(r)
		c := custom.Revision{
			Mark: l.marks[i], Name: r.name, Created: r.created, Images: strings.Fields(r.template.images), Description: *j.description(r, tool),
			Total: int(r.total), Ready: int(r.available), Fault: j.diagnose(pods, reported, false), Crash: j.diagnose(pods, nil, true),
		}
		if j.podsKnown {
			c.Total, c.Ready = len(pods), int(countReady(pods))
		}
		e.Revisions[i] = c
	}
	return e
}
