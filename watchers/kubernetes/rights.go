package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/rollcall/rollcall/watchers"
)

// need is some verbs on a resource, which may be written resource/subresource.
type need struct {
	resource
	verbs []string
}

func needs(purpose watchers.Purpose) (all []need) {
	onWorkloads := func(verbs ...string) {
		for _, k := range slices.Sorted(maps.Keys(kinds)) {
			all = append(all, need{k.resource(), verbs})
		}
	}
	switch purpose {
	case watchers.ToWatch:
		onWorkloads("list", "watch")
		return append(all, need{replicaSets, []string{"list"}}, need{controllerRevisions, []string{"list"}}, need{pods, []string{"list", "watch"}}, need{events, []string{"list", "watch"}})
	case watchers.ToAct:
		onWorkloads("patch")
		return append(all, need{pods, []string{"delete"}})
	}
	return []need{{resource{pods.group, "pods/log"}, []string{"get"}}}
}

// Rights implements watchers.Checker, by asking the API server what it would allow.
func (p *platform) Rights(ctx context.Context) (rights []watchers.Right, _ error) {
	for _, purpose := range []watchers.Purpose{watchers.ToWatch, watchers.ToAct, watchers.ToShowLogs} {
		lack, err := p.api.lack(ctx, needs(purpose), p.places())
		if err != nil {
			return nil, err
		}
		rights = append(rights, watchers.Right{Purpose: purpose, Lack: lack})
	}
	for _, name := range slices.Sorted(maps.Keys(p.guests)) {
		more, err := p.guests[name].rights(ctx, p)
		if err != nil {
			return nil, err
		}
		rights = append(rights, more...)
	}
	return rights, nil
}

// rights says nothing of a built-in kind that the cluster does not have.
func (g *guest) rights(ctx context.Context, p *platform) (rights []watchers.Right, _ error) {
	at, err := g.locate(ctx, p.api)
	switch {
	case errors.Is(err, watchers.ErrNotFound) && !g.configured:
		return nil, nil
	case errors.Is(err, watchers.ErrNotFound):
		return []watchers.Right{{Purpose: watchers.ToWatch, Of: g.Name, Optional: true, Lack: g.absence()}}, nil
	case err != nil:
		return []watchers.Right{{Purpose: watchers.ToWatch, Of: g.Name, Optional: !g.configured, Lack: err.Error()}}, nil
	}
	wanted := map[watchers.Purpose][]need{watchers.ToWatch: {{at.resource, []string{"list", "watch"}}}}
	if g.NoActions == "" {
		wanted[watchers.ToAct] = []need{{at.resource, []string{"patch"}}, {at.status(), []string{"patch"}}}
	}
	for _, purpose := range slices.Backward(slices.Sorted(maps.Keys(wanted))) {
		lack, err := p.api.lack(ctx, wanted[purpose], at.places(p))
		if err != nil {
			return nil, err
		}
		rights = append(rights, watchers.Right{Purpose: purpose, Of: g.Name, Optional: !g.configured, Lack: lack})
	}
	return rights, nil
}

// lack words which of the needs are refused, if any is.
func (a *api) lack(ctx context.Context, wanted []need, namespaces []string) (string, error) {
	var lacks []string
	for _, namespace := range namespaces {
		var refused []string
		for _, n := range wanted {
			for _, verb := range n.verbs {
				allowed, err := a.allows(ctx, verb, n.resource, namespace)
				if err != nil {
					return "", err
				}
				if !allowed {
					refused = append(refused, verb+" "+n.name)
				}
			}
		}
		if refused != nil {
			verb, rest, _ := strings.Cut(strings.Join(refused, ", "), " ")
			lacks = append(lacks, missingRight(verb, query{resource: resource{name: rest}, namespace: namespace}))
		}
	}
	return strings.Join(lacks, "; "), nil
}

// allows makes a SelfSubjectAccessReview. It is written out here so that its API group need not be linked in.
func (a *api) allows(ctx context.Context, verb string, r resource, namespace string) (bool, error) {
	var review struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Spec       struct {
			Attributes map[string]string `json:"resourceAttributes"`
		} `json:"spec"`
		Status struct {
			Allowed bool `json:"allowed"`
		} `json:"status"`
	}
	name, subresource, _ := strings.Cut(r.name, "/")
	group, _, _ := strings.Cut(r.group, "/")
	review.APIVersion, review.Kind = "authorization.k8s.io/v1", "SelfSubjectAccessReview"
	review.Spec.Attributes = map[string]string{"verb": verb, "group": group, "resource": name, "subresource": subresource, "namespace": namespace}
	body, err := json.Marshal(review)
	if err == nil {
		body, err = a.clients[pods.group].Verb(http.MethodPost).AbsPath("/apis", review.APIVersion, "selfsubjectaccessreviews").
			SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", runtime.ContentTypeJSON).Body(body).Timeout(requestTimeout).DoRaw(ctx)
	}
	if err != nil {
		return false, a.explain(err, "create", query{resource: resource{name: "selfsubjectaccessreviews"}})
	}
	err = json.Unmarshal(body, &review)
	return review.Status.Allowed, err
}
