package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// Verdict presents the run as a rollout. Among its verbs, Promote is the go-ahead and Restart a retry.
func (r *Run) Verdict() watchers.Verdict {
	v := watchers.Verdict{
		Key: r.Key, Content: r.Key, Revision: strconv.Itoa(r.Number), StartedAt: r.StartedAt, EndedAt: r.EndedAt,
		State: r.End, Cause: r.Cause, Progress: r.progress(),
		// A run is no revision that a rollback could return to.
		Unproven:    true,
		Description: &watchers.Description{Origin: rollout.Origin{Actor: r.By.Name, Note: r.Why}, Retries: r.Retries, Targets: r.Targets()},
	}
	if r.Undoes > 0 {
		v.Description.Restores = strconv.Itoa(r.Undoes)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Params)) {
		v.Description.Changes = append(v.Description.Changes, rollout.Change{Field: "parameter", Name: name, Op: rollout.Added, To: r.Params[name]})
	}
	switch {
	case !r.Live():
		if r.stopped() {
			v.Verbs, v.Progress.Note = append(v.Verbs, watchers.Restart), r.Left()
		}
		if len(r.reversed()) > 0 {
			v.Verbs = append(v.Verbs, watchers.Rollback)
		}
	case r.Paused():
		v.State, v.Verbs = rollout.Paused, []watchers.Verb{watchers.Resume, watchers.Abort}
		v.Progress.Note = r.AtZero()
	case r.AwaitsGoAhead() > 0:
		v.State, v.Verbs = rollout.AwaitingPromotion, []watchers.Verb{watchers.Promote, watchers.Abort}
		v.Progress.Note = strings.TrimSpace(r.AtZero() + " " + r.Tasks[r.At()].Name)
	case r.Held != "":
		v.State, v.Verbs = rollout.Paused, []watchers.Verb{watchers.Pause, watchers.Abort}
		v.Cause, v.Progress.Note = &rollout.Cause{Reason: "Held", Message: r.Held}, r.AtZero()
	default:
		v.State, v.Verbs = rollout.Progressing, []watchers.Verb{watchers.Pause, watchers.Abort}
	}
	return v
}

func (r *Run) progress() rollout.Progress {
	p, at := rollout.Progress{Unit: "step", Desired: len(r.Tasks)}, r.At()
	for i, t := range r.Tasks {
		step := rollout.Step{Name: t.Name, State: rollout.StepRunning, Detail: t.Detail}
		switch {
		case t.Phase == Done:
			step.State = rollout.StepDone
		case t.Phase == Skipped:
			step.State = rollout.StepSkipped
		case i != at && t.Phase == Pending:
			step.State = rollout.StepPending
		case r.stopped():
			step.State, step.Detail = rollout.StepFailed, "stopped here"
		case t.Phase != Settling && (r.Paused() || r.Held != "" || t.Kind == GoAhead):
			step.State = rollout.StepWaiting
		}
		if t.Finished() {
			p.Ready++
		}
		p.Steps = append(p.Steps, step)
	}
	p.Updated = p.Ready
	return p
}

// Left says in what state the run has left its targets.
func (r *Run) Left() string {
	var changed, removed, unfinished, unsure []string
	untouched := 0
	for _, t := range r.Tasks {
		name := cmp.Or(t.Edit.Object, t.Edit.Target.Name)
		switch {
		case !t.Touched() && !t.Finished():
			untouched++
		case !t.Touched():
		case t.Phase == Writing:
			unsure = append(unsure, t.Name)
		case !t.Finished():
			unfinished = append(unfinished, t.Name)
		case t.Kind == Remove:
			removed = append(removed, name)
		case !slices.Contains(changed, name):
			changed = append(changed, name)
		}
	}
	done := sentence("Written, but not seen to succeed", unfinished) + sentence("Perhaps written", unsure) + sentence("Changed", changed) + sentence("Removed", removed)
	if done != "" && untouched > 0 {
		done += "Not done: " + story.Count(untouched, "step") + "."
	}
	return strings.TrimSpace(r.AtZero() + " " + cmp.Or(done, "Nothing was changed."))
}

// AtZero warns of the targets that the plan has scaled to zero and not restored, if there are any.
func (r *Run) AtZero() string {
	var down []string
	for _, t := range r.Tasks {
		if count, parked := r.Parked[t.counted()]; parked && t.counts() {
			down = append(down, fmt.Sprintf("%s, down from %d", strings.TrimSuffix(t.Edit.Target.Name+"/"+t.Edit.Part, "/"), count))
		}
	}
	slices.Sort(down)
	return strings.TrimSpace(sentence("⚠️ At zero", slices.Compact(down)))
}

func sentence(lead string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return lead + ": " + strings.Join(items, "; ") + ". "
}
