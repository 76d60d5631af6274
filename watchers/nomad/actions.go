package nomad

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// guard is what an action's preview rested on.
type guard struct {
	Life string `json:"life"`
	// Version is the job's latest version at the preview. Later ones may only have scaled it.
	Version uint64 `json:"version"`
	// RestartID is the mark that a restart leaves in the job.
	RestartID string `json:"restart_id,omitempty"`
	// Deployment is the one that is steered, and Groups are those that a promotion covers.
	Deployment string   `json:"deployment,omitempty"`
	Groups     []string `json:"groups,omitempty"`
}

// subject is a job as an action finds it.
type subject struct {
	snapshot
	name jobName
	// jobs are the snapshot's versions in full.
	jobs []*api.Job
}

// plan is an action with the means to carry it out.
type plan struct {
	watchers.Action
	guard      guard
	capability string
	run        func(ctx context.Context, by string) error
}

// errRaced means that a compare-and-set lost, perhaps only to scaling.
var errRaced = errors.New("the job changed during the write")

// Revisions implements watchers.Actor.
func (p *platform) Revisions(ctx context.Context, w rollout.Workload) ([]watchers.Revision, error) {
	versions, err := p.readVersions(ctx, nameOf(w))
	if err != nil {
		return nil, err
	}
	var revisions []watchers.Revision
	for i, v := range slices.Backward(versions) {
		revisions = append(revisions, watchers.Revision{Number: revisionName(v.number), Content: v.content, CountsOnly: i > 0 && !v.beginsAfter(versions[i-1])})
	}
	return revisions, nil
}

// Prepare implements watchers.Actor.
func (p *platform) Prepare(ctx context.Context, intent watchers.Intent) (watchers.Action, error) {
	s, err := p.readSubject(ctx, intent.Workload)
	if err != nil {
		return watchers.Action{}, err
	}
	pl, err := p.plan(s, intent, "")
	if err != nil {
		return watchers.Action{}, err
	}
	pl.Guard, err = json.Marshal(pl.guard)
	return pl.Action, err
}

// Apply implements watchers.Actor. It works the action out again, and goes ahead
// only if that comes to the same.
func (p *platform) Apply(ctx context.Context, action watchers.Action, by string) error {
	var g guard
	if err := json.Unmarshal(action.Guard, &g); err != nil {
		return watchers.Refuse("The preview is damaged: ask for a new one.")
	}
	for range 3 {
		s, err := p.readSubject(ctx, action.Workload)
		if errors.Is(err, watchers.ErrNotFound) {
			return watchers.ErrMoved
		}
		if err != nil {
			return watchers.Refusal(err.Error())
		}
		pl, err := p.plan(s, action.Intent, g.RestartID)
		if err != nil || s.movedSince(g) || pl.FromContent != action.FromContent || pl.ToContent != action.ToContent ||
			pl.guard.Deployment != g.Deployment || !slices.Equal(pl.guard.Groups, g.Groups) {
			return watchers.ErrMoved
		}
		if err := p.outcome(pl.run(ctx, by), pl); !errors.Is(err, errRaced) {
			return err
		}
	}
	return watchers.ErrMoved
}

// outcome tells Nomad's certain refusals, most of which come as HTTP 500, from
// errors after which a write may still have happened.
func (p *platform) outcome(err error, pl plan) error {
	switch status, text := answer(err); {
	case denied(err):
		return watchers.Refusal(lacks(pl.capability, pl.Workload.Namespace).Error())
	case containsAny(text, "Enforcing job modify index"):
		return errRaced
	case containsAny(text, "terminal deployment", "deployment not found", "healthy allocations", "no canaries to promote"):
		return watchers.ErrMoved
	case status == http.StatusBadRequest || containsAny(text, "error occurred", "errors occurred", "nonexistent"):
		return watchers.Refuse("Nomad rejected the %s as invalid. Its reason can quote the job, so read it in the Nomad agent's log.", pl.Verb)
	}
	return p.explain(err, pl.capability, pl.Workload.Namespace)
}

// Applied implements watchers.Actor.
func (p *platform) Applied(ctx context.Context, action watchers.Action) (bool, error) {
	var g guard
	if err := json.Unmarshal(action.Guard, &g); err != nil {
		return false, fmt.Errorf("the action's record is damaged: %w", err)
	}
	s, err := p.readSubject(ctx, action.Workload)
	if errors.Is(err, watchers.ErrNotFound) || err == nil && s.head().version.Life != g.Life {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	switch action.Verb {
	case watchers.Rollback:
		return s.rolledBack(g, action.ToContent), nil
	case watchers.Restart:
		return slices.ContainsFunc(s.versions, func(v version) bool { return v.restartID == g.RestartID }), nil
	}
	return s.steered(action.Verb, g), nil
}

func (p *platform) readSubject(ctx context.Context, w rollout.Workload) (s subject, err error) {
	s.name = nameOf(w)
	if s.jobs, err = p.readJobs(ctx, s.name); err != nil {
		return s, err
	}
	if s.versions, err = summarize(s.jobs, p.labelKeys); err != nil {
		return s, err
	}
	s.deployments, err = p.readDeployments(s.name, p.query(ctx, w.Namespace))
	return s, p.explain(err, readJob, w.Namespace)
}

// plan works out an intent. Its only errors are refusals. A restart is marked
// with restartID, or with a new one if that is empty.
func (p *platform) plan(s subject, intent watchers.Intent, restartID string) (plan, error) {
	head := s.head()
	runs := s.runs(watchers.Known{})
	pl := plan{
		Action: watchers.Action{Intent: intent, From: revisionName(runs[len(runs)-1].number), FromContent: head.content},
		guard:  guard{Life: head.version.Life, Version: head.number, RestartID: restartID},
	}
	var err error
	switch {
	case head.stopped:
		err = watchers.Refuse("The job is stopped, and rollcall does not start jobs: use `nomad job start` or `nomad job revert`.")
	case intent.Verb == watchers.Rollback:
		err = p.planRollback(&pl, s)
	case intent.Verb == watchers.Restart:
		err = p.planRestart(&pl, s)
	case slices.Contains(watchers.Verbs(), intent.Verb):
		err = p.planSteering(&pl, s)
	default:
		err = watchers.Refuse("Nomad has no action %q.", intent.Verb)
	}
	return pl, err
}

// movedSince reports whether anything but scaling has happened to the job since a preview.
func (s snapshot) movedSince(g guard) bool {
	return s.head().version.Life != g.Life || s.firstRunAfter(g.Version) != nil
}

// firstRunAfter returns the first rollout that is seen to begin after a version.
func (s snapshot) firstRunAfter(number uint64) *run {
	for _, r := range s.runs(watchers.Known{}) {
		if r.number > number {
			return r
		}
	}
	return nil
}
