package bot

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/agent"
	"github.com/rollcall/rollcall/internal/plan"
	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/internal/view"
)

// maxSlackPreview is a length in bytes that Slack is sure to show whole.
const maxSlackPreview = 7000

// show previews the order that makes next of run. An order that begins a run has a survey for each task.
func (o planOrder) show(run, next *plan.Run, surveys []agent.Surveyed, why string) view.Message {
	m := view.Message{Title: view.Line{view.Bold(story.Capital(o.words()) + "?")}}
	say := func(text string) { m.Add(view.Line{view.Text(text)}) }
	if why != "" {
		say("Reason: " + why)
	}
	switch o.Verb {
	case plan.Pause:
		say("No further change is begun. A rollout that is under way goes on. " + next.AtZero())
		return m
	case plan.Abort:
		say("No further change is begun, and none is undone. " + next.Left())
		return m
	case plan.Rollback:
		for _, t := range run.Tasks {
			switch {
			case !t.Irreversible() || !t.Touched():
			case t.Kind == plan.Remove:
				say("⚠️ " + t.Edit.Target.String() + " was removed, and is not brought back.")
			default:
				say("⚠️ " + t.Edit.Target.String() + " was created, and is not deleted.")
			}
		}
	}
	var lines []view.Line
	for i, t := range next.Tasks {
		if o.Verb != plan.Start && t.Finished() {
			continue
		}
		var now string
		if surveys != nil {
			now = standing(t, surveys[i])
		}
		lines = append(lines, view.Join(view.Line{view.Textf("%d. %s", t.Step, t.Name)}, view.Line{view.Text(t.Edit.Target.Place())}, view.Line{view.Text(now)}))
		if blockers := o.Frees[i]; blockers != nil {
			lines = append(lines, view.Line{view.Textf("↳ ⚠️ deletes %s, which is not ready and would block it", strings.Join(blockers, ", "))})
		}
		if i+1 == len(next.Tasks) || next.Tasks[i+1].Step != t.Step {
			lines = append(lines, terms(t)...)
		}
	}
	m.Add(lines...)
	return m
}

func fitsSlack(m view.Message) bool {
	length := 0
	for _, block := range m.Blocks {
		for _, line := range block.Lines {
			length += len(line.String())
		}
	}
	return length <= maxSlackPreview
}

// standing says what a task would find now.
func standing(t plan.Task, s agent.Surveyed) string {
	switch {
	case t.Phase == plan.Skipped:
		return "skipped: " + t.Detail
	case t.Kind == plan.GoAhead:
		return "waits for a go-ahead"
	case s.Refusal != "":
		return "⚠️ " + s.Refusal
	case !t.Changes() || t.Kind == plan.Restore || s.Platform == "":
		return ""
	case s.Gone && t.Kind == plan.Apply:
		return "to be created"
	case s.Gone:
		return "gone"
	case t.Edit.Count != nil:
		return "now " + story.Count(s.Count, "instance")
	case !s.Needed && t.Writes > 0:
		return "written, and waits for it to succeed"
	case !s.Needed:
		return "already done"
	case t.Kind == plan.Image:
		part, _ := t.Edit.PartFor(s.Images) // The survey has found it.
		if t.WasImage != "" && t.WasImage != s.Images[part] {
			return "⚠️ now " + s.Images[part] + ", which this plan did not set"
		}
		return "now " + s.Images[part]
	}
	return ""
}

// terms are what holds for every target of a step.
func terms(t plan.Task) (lines []view.Line) {
	add := func(applies bool, text string) {
		if applies {
			lines = append(lines, view.Line{view.Text("↳ " + text)})
		}
	}
	fields := t.Fields()
	add(fields != nil, "sets "+strings.Join(slices.Compact(fields), ", "))
	// A query may hold a token.
	address, _, _ := strings.Cut(t.Gate.URL, "?")
	if t.Gate.URL != "" {
		lines = append(lines, view.Line{view.Text("↳ gate: "), view.Code(cmp.Or(t.Gate.Expect.String(), "200 OK")), view.Text(" at "), view.Code(address), view.Text(", asked from " + t.Gate.Cluster)})
	}
	add(t.BypassIfDown && t.Gate.URL != "", "⚠️ a target with nothing ready bypasses the gate")
	add(t.AtOnceIfDown, "⚠️ if no target has anything ready, all are changed at once, with no gate")
	add(t.Risky, "⚠️ this returns to a revision that had failed; rollback "+t.Edit.Target.Name+" returns to the last good one")
	add(t.Kind == plan.Remove && t.Phase != plan.Skipped, "⚠️ a removal cannot be rolled back")
	return lines
}
