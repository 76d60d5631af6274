package story

import (
	"slices"

	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/rollout"
)

// A long checklist shows shownSteps, of which stepsBefore precede the one at hand.
const shownSteps, stepsBefore = 10, 2

var stepIcons = map[rollout.StepState]string{
	rollout.StepPending: "▫️",
	rollout.StepRunning: "🔵",
	rollout.StepWaiting: "⏸️",
	rollout.StepDone:    "✅",
	rollout.StepFailed:  "❌",
	rollout.StepSkipped: "⏭️",
}

// Checklist draws a line for each step. A long one is cut to those around the first that has not passed.
func Checklist(steps []rollout.Step) (lines []view.Line) {
	at := slices.IndexFunc(steps, func(s rollout.Step) bool { return s.State != rollout.StepDone && s.State != rollout.StepSkipped })
	if at < 0 {
		at = len(steps)
	}
	from := max(min(at-stepsBefore, len(steps)-shownSteps), 0)
	to := min(from+shownSteps, len(steps))
	if from > 0 {
		lines = append(lines, view.Line{view.Text("… " + Count(from, "earlier step"))})
	}
	for _, step := range steps[from:to] {
		lines = append(lines, view.Join(view.Line{view.Text(stepIcons[step.State] + " " + step.Name)}, view.Line{view.Text(step.Detail)}))
	}
	if to < len(steps) {
		lines = append(lines, view.Line{view.Text("… " + Count(len(steps)-to, "more step"))})
	}
	return lines
}
