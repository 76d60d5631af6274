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
	case r.AwaitsGoAhead() > 0:
		v.State, v.Verbs = rollout.AwaitingPromotion, []watchers.Verb{watchers.Promote, watchers.Abort}
		v.Progress.Note = r.Tasks[r.At()].Name
	case r.Held != "":
		v.State, v.Verbs = rollout.Paused, []watchers.Verb{watchers.Pause, watchers.Abort}
		v.Cause = &rollout.Cause{Reason: "Held", Message: r.Held}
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
		case t.Phase == Pending && (r.Paused() || r.Held != "" || t.Kind == GoAhead):
			step.State = rollout.StepWaiting
		}
		if t.finished() {
			p.Ready++
		}
		p.Steps = append(p.Steps, step)
	}
	p.Updated = p.Ready
	return p
}

// Left says in what state the run has left its targets.
func (r *Run) Left() string {
	var changed, unfinished, unsure []string
	down := map[string]string{}
	for _, t := range r.Tasks {
		name := cmp.Or(t.Edit.Object, t.Edit.Target.Name)
		switch {
		case !t.touched():
			continue
		case t.Phase == Writing:
			unsure = append(unsure, t.Name)
		case !t.finished():
			unfinished = append(unfinished, t.Name)
		case !slices.Contains(changed, name):
			changed = append(changed, name)
		}
		if t.parks() {
			down[t.counted()] = fmt.Sprintf("%s, down from %d", name, t.WasCount)
		} else if t.Edit.Count != nil && t.Writes > 0 {
			delete(down, t.counted())
		}
	}
	var sentences []string
	say := func(lead string, items []string) {
		if len(items) > 0 {
			sentences = append(sentences, lead+": "+strings.Join(items, "; ")+".")
		}
	}
	say("Left at zero", slices.Sorted(maps.Values(down)))
	say("Written, but not seen to succeed", unfinished)
	say("Perhaps written", unsure)
	say("Changed", changed)
	if len(sentences) == 0 {
		return "Nothing was changed."
	}
	untouched := len(slices.DeleteFunc(slices.Clone(r.Tasks), func(t Task) bool { return t.finished() || t.touched() }))
	return strings.Join(sentences, " ") + " Not begun: " + story.Count(untouched, "step") + "."
}
