package kubernetes

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

var _ watchers.Actor = (*platform)(nil)

// guard is what must still hold when an action is applied.
type guard struct {
	// ID is written to the workload with the action, which is how Applied knows.
	ID      string  `json:"id"`
	Premise premise `json:"premise"`
	// Target is the id of the template that a rollback restores.
	Target string `json:"target,omitempty"`
	// Frees are the pods that a rollback may delete.
	Frees []string `json:"frees,omitempty"`
}

// premise is what a preview rests on. Counts and status are no part of it.
type premise struct {
	Life      string `json:"life"`
	Revision  int64  `json:"revision"`
	Template  string `json:"template"`
	Paused    bool   `json:"paused,omitempty"`
	OnDelete  bool   `json:"on_delete,omitempty"`
	Partition int32  `json:"partition,omitempty"`
}

func (s *state) premise() premise {
	return premise{s.life(), s.inForce().number, s.template.id(), s.strategy.paused, s.strategy.onDelete, s.strategy.partition}
}

func (p *platform) Revisions(ctx context.Context, w rollout.Workload) ([]watchers.Revision, error) {
	if g := p.guests[w.Kind]; g != nil {
		return g.revisions(ctx, p, w)
	}
	s, err := p.readState(ctx, w)
	if err != nil {
		return nil, err
	}
	var revisions []watchers.Revision
	for _, r := range slices.Backward(s.revisions) {
		listed := watchers.Revision{Number: formatNumber(r.number), Content: r.template.content}
		for _, number := range r.formerly {
			listed.Formerly = append(listed.Formerly, formatNumber(number))
		}
		revisions = append(revisions, listed)
	}
	return revisions, nil
}

func (p *platform) Prepare(ctx context.Context, intent watchers.Intent) (watchers.Action, error) {
	if g := p.guests[intent.Workload.Kind]; g != nil {
		return g.prepare(ctx, p, intent)
	}
	if err := offered(intent); err != nil {
		return watchers.Action{}, err
	}
	s, err := p.readState(ctx, intent.Workload)
	if err != nil {
		return watchers.Action{}, err
	}
	a := watchers.Action{Intent: intent, From: formatNumber(s.inForce().number), FromContent: s.template.content, Owner: s.authorship.owner}
	g := guard{ID: rand.Text()[:12], Premise: s.premise()}
	switch intent.Verb {
	case watchers.Rollback:
		err = p.prepareRollback(ctx, s, &a, &g)
	case watchers.Pause:
		if s.strategy.paused {
			err = watchers.Refuse("%s is paused already", s.name)
		}
		a.Effects = []string{"No more pods are replaced until it is resumed. Scaling goes on."}
	case watchers.Resume:
		if !s.strategy.paused {
			err = watchers.Refuse("%s is not paused", s.name)
		}
		a.Effects = []string{"Kubernetes goes on with revision " + a.From + "."}
		if n := len(s.revisions); n > 1 && s.inForce().name == "" {
			a.Changes = watchers.Diff(factsOf(s.revisions[n-2].spec), factsOf(s.spec))
			a.Effects = []string{"The template was edited while it was paused, and that edit rolls out now."}
		}
	case watchers.Restart:
		if s.strategy.paused {
			err = watchers.Refuse("%s is paused: resume it first", s.name)
		}
		a.ToContent, a.Warnings = a.FromContent, s.strategyWarnings()
		a.Effects = []string{fmt.Sprintf("Replaces %s, with nothing else changed.", plural(s.wanted(), unit))}
	}
	if err != nil {
		return watchers.Action{}, err
	}
	if intent.Verb != watchers.Rollback {
		warnOfOwner(&a)
	}
	a.Guard, err = json.Marshal(g)
	return a, err
}

// offered refuses what Kubernetes lacks, and says what to use instead.
func offered(intent watchers.Intent) error {
	switch k := kind(intent.Workload.Kind); intent.Verb {
	case watchers.Rollback, watchers.Restart:
		return nil
	case watchers.Pause, watchers.Resume:
		if k == deployment {
			return nil
		}
		return watchers.Refuse("Kubernetes can %s only a Deployment: to stop the rollout of a %s, use rollback", intent.Verb, k.title())
	case watchers.Promote:
		return watchers.Refuse("Kubernetes has no promotion: use resume for a paused Deployment, or lower the partition of a StatefulSet")
	case watchers.Abort:
		return watchers.Refuse("Kubernetes cannot abort a rollout: use rollback, or pause to hold a Deployment where it is")
	}
	return watchers.Refuse("Kubernetes has no action %q", intent.Verb)
}

func (p *platform) prepareRollback(ctx context.Context, s *state, a *watchers.Action, g *guard) error {
	target, err := s.numbered(a.To)
	if err != nil {
		return err
	}
	if target.template == s.template {
		return watchers.Refuse("revision %s is what %s is set to run already", a.To, s.name)
	}
	g.Target, a.ToContent = target.template.id(), target.template.content
	a.Changes = watchers.Diff(factsOf(s.spec), factsOf(target.spec))
	if s.kind != daemonSet {
		a.Effects = append(a.Effects, "Keeps today's "+plural(s.counts.desired, "replica")+".")
	}
	warnOfOwner(a)
	if s.strategy.paused {
		a.Warnings = append(a.Warnings, "The Deployment is paused, and would not roll back. This resumes it too.")
	}
	a.Warnings = append(a.Warnings, s.strategyWarnings()...)

	stuck, err := p.stuckPods(ctx, s, target.revision)
	if errors.As(err, new(watchers.Refusal)) {
		a.Warnings = append(a.Warnings, fmt.Sprintf("A pod that is not ready would block the rollback until it is deleted, and %s.", err))
		return nil
	}
	for _, blocker := range stuck {
		if apierrors.IsForbidden(p.deletePod(ctx, s.namespace, blocker, true)) {
			a.Warnings = append(a.Warnings, fmt.Sprintf("Pod %[1]s is not ready and will block the rollback, and rollcall may not delete it. Afterwards run: kubectl delete pod %[1]s -n %[2]s",
				blocker.name, s.namespace))
			continue
		}
		g.Frees = append(g.Frees, blocker.name)
		a.Effects = append(a.Effects, "Deletes pod "+blocker.name+", which is not ready and would block the rollback. Its volume claims stay.")
	}
	return err
}

func (s *state) strategyWarnings() []string {
	switch {
	case s.strategy.onDelete:
		return []string{"The update strategy is OnDelete, so no pod changes until someone deletes it."}
	case s.strategy.partition > 0:
		return []string{fmt.Sprintf("Partition %d keeps the pods below it as they are. Lower it to reach them.", s.strategy.partition)}
	case s.strategy.recreate:
		return []string{"The strategy is Recreate, so every pod stops before a new one starts."}
	}
	return nil
}

// warnOfOwner warns if something else may undo a change of the specification.
func warnOfOwner(a *watchers.Action) {
	switch owner := a.Owner; {
	case owner == nil:
	case a.Verb == watchers.Rollback:
		a.Warnings = append(a.Warnings, ownerWarning(*owner, a.Workload.Namespace))
	case owner.Reconciles:
		a.Warnings = append(a.Warnings, fmt.Sprintf("%s manages this workload and may undo this. To make it last, do it there.", owner))
	}
}

func ownerWarning(owner rollout.Owner, namespace string) string {
	switch owner.Kind {
	case helmRelease:
		return fmt.Sprintf("%s manages this workload, and its next upgrade will overwrite this or fail on a conflict. The lasting fix is: helm rollback %s -n %s", owner, owner.Name, namespace)
	case argoApplication:
		return owner.String() + " manages this workload and will undo this at its next sync, within seconds if it self-heals. The lasting fix is to revert the commit."
	case fluxKustomization:
		return owner.String() + " manages this workload and will undo this when it next reconciles. The lasting fix is to revert the commit."
	case fluxHelmRelease:
		return owner.String() + " manages this workload and will undo this at its next upgrade, or sooner if it corrects drift. The lasting fix is to revert the commit."
	}
	return fmt.Sprintf("%s owns this workload, and its operator will probably undo this. The lasting fix is to change the %s.", owner, owner.Kind)
}

func plural(n int32, word string) string {
	if n != 1 {
		word += "s"
	}
	return fmt.Sprintf("%d %s", n, word)
}
