package kubernetes

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
	"github.com/rollcall/rollcall/watchers/kubernetes/custom"
)

// steeredAnnotation names who last took an action that makes no revision.
const steeredAnnotation = ownPrefix + "steered"

// live is a custom resource and its ReplicaSets, as just read from the API server.
type live struct {
	*state
	at location
	// actor is nil for a kind with no actions.
	actor    custom.Actor
	owned    []owned
	evidence custom.Evidence
}

// guestGuard is what must still hold when an action on a custom resource is applied.
type guestGuard struct {
	ID       string `json:"id"`
	Life     string `json:"life"`
	Template string `json:"template"`
	Premise  string `json:"premise"`
	// OnStatus marks a write to the status, which cannot carry the ID with it.
	OnStatus bool `json:"on_status,omitempty"`
}

func (g *guest) readLive(ctx context.Context, p *platform, name rollout.Workload) (l live, _ error) {
	object, at, err := g.read(ctx, p, name)
	if err != nil {
		return l, err
	}
	m := g.trim(object)
	l.state, l.at = &state{workload: m.workload, meta: object}, at
	l.actor, _ = m.resource.(custom.Actor)
	if g.ReplicaSet == nil {
		return l, nil
	}
	if l.owned, err = g.replicaSets(ctx, p.api, m.workload); err != nil {
		return l, p.readError(err, "list", m.related(replicaSets))
	}
	past := lineageOf(l.owned)
	l.revisions, l.evidence = sourcesOf(l.owned), past.evidence(&hearing{snapshot: snapshot{workload: m.workload, history: past.history}})
	return l, nil
}

func (g *guest) readActor(ctx context.Context, p *platform, name rollout.Workload) (live, error) {
	if g.NoActions != "" {
		return live{}, g.NoActions
	}
	return g.readLive(ctx, p, name)
}

func (l live) named(name string) owned {
	return l.owned[slices.IndexFunc(l.owned, func(r owned) bool { return r.name == name })]
}

func (l live) guard(id string, plan custom.Plan) guestGuard {
	return guestGuard{ID: id, Life: l.life(), Template: l.template.id(), Premise: plan.Premise, OnStatus: plan.Status != nil}
}

func (g *guest) revisions(ctx context.Context, p *platform, w rollout.Workload) ([]watchers.Revision, error) {
	l, err := g.readActor(ctx, p, w)
	if err != nil {
		return nil, err
	}
	return l.actor.Revisions(l.evidence)
}

func (g *guest) prepare(ctx context.Context, p *platform, intent watchers.Intent) (a watchers.Action, _ error) {
	l, err := g.readActor(ctx, p, intent.Workload)
	if err != nil {
		return a, err
	}
	plan, err := l.actor.Plan(l.evidence, intent)
	if err != nil {
		return a, err
	}
	a = watchers.Action{
		Intent: intent, From: plan.From, FromContent: plan.FromContent, ToContent: plan.ToContent,
		Effects: plan.Effects, Warnings: plan.Warnings, Owner: l.authorship.owner,
	}
	if plan.Restore != "" {
		// The resource's own template lacks the defaults that a ReplicaSet's has been given.
		a.Changes = watchers.Diff(factsOf(l.inForce().spec), factsOf(l.named(plan.Restore).spec))
	}
	if plan.Status == nil {
		warnOfOwner(&a)
	}
	a.Guard, err = json.Marshal(l.guard(rand.Text()[:12], plan))
	return a, err
}

func guestGuardOf(a watchers.Action) (g guestGuard, _ error) {
	if json.Unmarshal(a.Guard, &g) != nil || g.ID == "" {
		return g, errOtherPreview
	}
	return g, nil
}

func (g *guest) apply(ctx context.Context, p *platform, a watchers.Action, by string) error {
	shown, err := guestGuardOf(a)
	if err != nil {
		return err
	}
	for range maxAttempts {
		l, err := g.readActor(ctx, p, a.Workload)
		if errors.Is(err, watchers.ErrNotFound) {
			return watchers.ErrMoved
		} else if err != nil {
			return err
		}
		plan, err := l.actor.Plan(l.evidence, a.Intent)
		if err != nil || l.guard(shown.ID, plan) != shown || plan.ToContent != a.ToContent || !sameOwner(l.authorship.owner, a.Owner) || recorded(l.meta, shown.ID) {
			return watchers.ErrMoved
		}
		q, annotations := query{resource: l.at.resource, namespace: l.namespace}, sign(l.meta, shown.ID)
		if plan.Restore == "" {
			annotations[steeredAnnotation] = fmt.Sprintf("%s of revision %s by %s", a.Verb, a.From, by)
		} else {
			annotations.credit(summarise(l.uid, custom.Decode[corev1.PodTemplateSpec](l.named(plan.Restore).raw)), "rollback to revision "+a.To, by)
		}
		if shown.OnStatus {
			q.resource = l.at.status()
		}
		switch _, err = p.api.patch(ctx, q, l.name, types.JSONPatchType, l.patch(plan, annotations)); {
		case apierrors.IsConflict(err):
			continue
		case err != nil:
			return p.writeError(err, q)
		case shown.OnStatus:
			// The action stands whether or not it can be signed.
			q.resource = l.at.resource
			if _, err = p.api.patch(ctx, q, l.name, types.MergePatchType, fields{"metadata": fields{"annotations": annotations}}); err != nil {
				p.log.Warn("cannot note who acted", "workload", a.Workload.String(), "error", p.writeError(err, q))
			}
		}
		return nil
	}
	return busy(a.Workload.Name)
}

// patch gives the version that was read, so the API server refuses it after any other write.
func (l live) patch(plan custom.Plan, annotations signature) []operation {
	patch := []operation{{"replace", "/metadata/resourceVersion", l.meta.GetResourceVersion()}}
	section, values := "/status/", plan.Status
	if values == nil {
		section, values = "/spec/", plan.Spec
		patch = append(patch, annotate("", l.meta.GetAnnotations(), annotations)...)
	}
	for _, field := range slices.Sorted(maps.Keys(values)) {
		// Adding first lets a field be removed even if another write has done that, so that the answer is a conflict.
		if patch = append(patch, operation{"add", section + field, values[field]}); values[field] == nil {
			patch = append(patch, operation{Op: "remove", Path: section + field})
		}
	}
	if plan.Restore != "" {
		patch = append(patch, operation{"add", "/spec/template", l.named(plan.Restore).raw})
	}
	return patch
}

func (g *guest) applied(ctx context.Context, p *platform, a watchers.Action) (bool, error) {
	shown, err := guestGuardOf(a)
	if err != nil {
		return false, err
	}
	l, err := g.readActor(ctx, p, a.Workload)
	if err != nil {
		return false, err
	}
	if l.life() != shown.Life {
		return false, watchers.ErrNotFound
	}
	return recorded(l.meta, shown.ID) || shown.OnStatus && l.actor.Shows(a.Verb, shown.Premise), nil
}
