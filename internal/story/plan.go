package story

import (
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// runPhrase says where a run of a plan stands.
func runPhrase(r rollout.Rollout) string {
	undoing := r.Restores != ""
	switch {
	case r.State == rollout.Progressing && undoing:
		return "is rolling back run " + r.Restores
	case r.State == rollout.Progressing:
		return "is running"
	case r.State == rollout.Paused && r.Cause != nil:
		return "is held"
	case r.State == rollout.AwaitingPromotion:
		return "awaits a go-ahead"
	case r.State == rollout.Cancelled:
		return "was aborted"
	case r.State == rollout.Succeeded && undoing:
		return "has rolled back run " + r.Restores
	case r.State == rollout.Failed && undoing:
		return "failed to roll back run " + r.Restores
	}
	return Phrase(r.State)
}

// standing says "revision 3 failed", or the like of a run.
func standing(r rollout.Rollout) string {
	if r.Workload.IsPlan() {
		return "run " + r.Revision + " " + runPhrase(r)
	}
	return "revision " + r.Revision + " " + Phrase(r.State)
}

func runHeadline(r rollout.Rollout, now time.Time) view.Line {
	var reason, took view.Line
	if cause := fault(r); cause != nil {
		reason = view.Line{view.Text(cause.Reason)}
	}
	if d := r.Duration(now); d >= time.Second {
		took = view.Line{view.Text(Span(d))}
	}
	title := view.Line{view.Text(Icon(r.State) + " Plan "), view.Bold(r.Workload.Name), view.Text(" " + runPhrase(r))}
	return view.Join(title, reason, view.Line{view.Text("run " + r.Revision)}, took)
}

func runReply(r rollout.Rollout) view.Message {
	m := view.Message{Title: runHeadline(r, r.ChangedAt)}
	if r.PreviousState == "" {
		m.Title = view.Join(m.Title, Origin(r.Origin))
	}
	var next view.Line
	if at := slices.IndexFunc(r.Progress.Steps, func(s rollout.Step) bool { return s.State == rollout.StepWaiting }); at >= 0 && r.State == rollout.Paused {
		next = view.Line{view.Text("Next: " + r.Progress.Steps[at].Name)}
	}
	m.Add(next, Cause(r), view.Line{view.Text(r.Progress.Note)})
	return m
}

var runButtons = map[watchers.Verb]view.Button{
	watchers.Pause:    {Label: "Pause", Command: "pause"},
	watchers.Resume:   {Label: "Resume", Command: "resume", Tone: view.Primary},
	watchers.Promote:  {Label: "Go ahead", Command: "resume", Tone: view.Primary},
	watchers.Abort:    {Label: "Abort", Command: "abort"},
	watchers.Restart:  {Label: "Retry", Command: "retry", Tone: view.Primary},
	watchers.Rollback: {Label: "Roll back", Command: "rollback"},
}

func buttonsOfRun(r rollout.Rollout, offer record.Offer) (buttons []view.Button) {
	for _, verb := range offer.Verbs {
		b := runButtons[verb]
		b.Command = "plan " + b.Command + " " + string(r.ID)
		buttons = append(buttons, b)
	}
	return append(buttons, view.Button{Label: "Details", Command: "plan status " + string(r.ID)})
}

// RunCommands are the words after plan that apply now, for a terminal, which has no buttons.
func RunCommands(offer record.Offer) (words []string) {
	for _, verb := range offer.Verbs {
		words = append(words, runButtons[verb].Command)
	}
	return words
}
