package inframanager

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"cloud.google.com/go/config/apiv1/configpb"
	"github.com/google/uuid"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// guard is what a preview rested on.
type guard struct {
	Life string `json:"life"`
	// Head is the newest revision.
	Head string `json:"head"`
	// Setup is a hash of the settings that Terraform will run with.
	Setup string `json:"setup"`
	// RequestID makes the service ignore a repeat of the write.
	RequestID string `json:"request_id"`
}

func (s snapshot) guard(requestID string) guard {
	return guard{s.version().Life, newest(s.revisions).id, s.salted(s.full.GetServiceAccount(), s.full.GetTfVersionConstraint()), requestID}
}

// Revisions implements watchers.Actor. After the newest, it lists those that were applied.
func (p *platform) Revisions(ctx context.Context, w rollout.Workload) ([]watchers.Revision, error) {
	s, err := p.read(ctx, w)
	if err != nil {
		return nil, err
	}
	var revisions []watchers.Revision
	for _, r := range slices.Backward(s.revisions) {
		if len(revisions) == 0 || r.GetState() == configpb.Revision_APPLIED {
			revisions = append(revisions, watchers.Revision{Number: r.number(), Content: s.content(r)})
		}
	}
	return revisions, nil
}

// Prepare implements watchers.Actor.
func (p *platform) Prepare(ctx context.Context, intent watchers.Intent) (watchers.Action, error) {
	if intent.Verb != watchers.Rollback {
		return watchers.Action{}, watchers.Refuse("Infrastructure Manager has no %s: its only action is rollback.", intent.Verb)
	}
	s, err := p.read(ctx, intent.Workload)
	if err != nil {
		return watchers.Action{}, err
	}
	target, err := s.rollbackTarget(intent.To)
	if err != nil {
		return watchers.Action{}, err
	}
	head := newest(s.revisions)
	action := watchers.Action{
		Intent: intent, From: head.number(), FromContent: s.content(head), ToContent: s.content(target),
		Changes: watchers.Diff(blueprintFacts(head.GetTerraformBlueprint()), blueprintFacts(target.GetTerraformBlueprint())),
		Effects: []string{
			fmt.Sprintf("Applies the blueprint and inputs of revision %s as a new revision.", intent.To),
			"Terraform may destroy resources that were added or changed since, and it restores no data.",
		},
	}
	differs := func(what, then, now string) {
		if then != now && then != "" && now != "" {
			action.Warnings = append(action.Warnings, fmt.Sprintf("Revision %s ran with %s %s, and the rollback keeps today's %s: change the deployment first if that matters.", intent.To, what, then, now))
		}
	}
	differs("Terraform", target.GetTfVersion(), s.full.GetTfVersion())
	differs("service account", account(target.GetServiceAccount()), account(s.full.GetServiceAccount()))
	action.Guard, err = json.Marshal(s.guard(uuid.NewString()))
	return action, err
}

// rollbackTarget returns the revision to apply again. Its only errors are refusals.
func (s snapshot) rollbackTarget(number string) (revision, error) {
	target, err := s.revision(number)
	if err != nil {
		return target, err
	}
	if err := target.repeatable(); err != nil {
		return target, err
	}
	return target, s.writable()
}

// repeatable refuses unless applying a revision again would do what it did.
func (r revision) repeatable() error {
	if r.GetState() != configpb.Revision_APPLIED {
		return watchers.Refuse("Revision %s was never applied in full: choose one that was.", r.number())
	}
	if why := unpinned(r.GetTerraformBlueprint()); why != "" {
		return watchers.Refuse("Revision %s is not pinned, as %s.", r.number(), why)
	}
	return nil
}

// Apply implements watchers.Actor. The service has no compare-and-set, so the
// deployment is read again just before the write.
func (p *platform) Apply(ctx context.Context, action watchers.Action, by string) error {
	var g guard
	if err := json.Unmarshal(action.Guard, &g); err != nil || action.Verb != watchers.Rollback {
		return watchers.Refuse("The preview is damaged: ask for a new one.")
	}
	s, err := p.readToWrite(ctx, action.Workload)
	if errors.Is(err, watchers.ErrNotFound) || err == nil && (s.guard(g.RequestID) != g || s.busy()) {
		return watchers.ErrMoved
	}
	if err != nil {
		return err
	}
	target, err := s.rollbackTarget(action.To)
	if err != nil {
		return err
	}
	s.full.Blueprint = &configpb.Deployment_TerraformBlueprint{TerraformBlueprint: target.GetTerraformBlueprint()}
	_, err = p.locations[action.Workload.Namespace].write(ctx, s, g.RequestID, by)
	return err
}

// Applied implements watchers.Actor.
func (p *platform) Applied(ctx context.Context, action watchers.Action) (bool, error) {
	var g guard
	if err := json.Unmarshal(action.Guard, &g); err != nil {
		return false, fmt.Errorf("the action's record is damaged: %w", err)
	}
	s, err := p.read(ctx, action.Workload)
	if errors.Is(err, watchers.ErrNotFound) || err == nil && s.version().Life != g.Life {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	// A later update may have wiped the annotation, but not the revision that the write made.
	next := slices.IndexFunc(s.revisions, func(r revision) bool { return r.id == g.Head }) + 1
	if s.requestedAfter(g.Head) {
		return s.annotations[requestKey] == g.RequestID, nil
	}
	return next > 0 && next < len(s.revisions) && s.content(s.revisions[next]) == action.ToContent, nil
}
