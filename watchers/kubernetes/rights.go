package kubernetes

import (
	"context"
	"encoding/json"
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
	namespaces := p.namespaces
	if len(namespaces) == 0 {
		namespaces = []string{""}
	}
	for _, purpose := range []watchers.Purpose{watchers.ToWatch, watchers.ToAct, watchers.ToShowLogs} {
		var lacks []string
		for _, namespace := range namespaces {
			var refused []string
			for _, n := range needs(purpose) {
				for _, verb := range n.verbs {
					allowed, err := p.api.allows(ctx, verb, n.resource, namespace)
					if err != nil {
						return nil, err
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
		rights = append(rights, watchers.Right{Purpose: purpose, Lack: strings.Join(lacks, "; ")})
	}
	return rights, nil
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
	review.APIVersion, review.Kind = "authorization.k8s.io/v1", "SelfSubjectAccessReview"
	review.Spec.Attributes = map[string]string{"verb": verb, "group": r.group, "resource": name, "subresource": subresource, "namespace": namespace}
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
