package story

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// Headline says in one line whether anyone needs to act.
func Headline(r rollout.Rollout, now time.Time) view.Line {
	if r.Workload.IsPlan() {
		return runHeadline(r, now)
	}
	icon, phrase := Mark(r), Phrase(r.State)
	switch {
	case r.Relapse != nil:
		phrase = "is crashing after its rollout succeeded"
	case r.Restores == "":
	case r.Reapplied && (r.State == rollout.Progressing || r.State == rollout.Succeeded):
		icon, phrase = "⚠️", fmt.Sprintf("%s with bad revision %s reapplied", phrase, r.Restores)
	case r.Reapplied:
		phrase = fmt.Sprintf("%s with bad revision %s reapplied", phrase, r.Restores)
	case r.State == rollout.Progressing:
		icon, phrase = "↩️", "is rolling back to revision "+r.Restores
	case r.State == rollout.Succeeded:
		phrase = "is rolled back to revision " + r.Restores
	default:
		phrase += " on its rollback to revision " + r.Restores
	}
	parts := []view.Line{{view.Text(icon + " "), view.Bold(r.Workload.Name), view.Text(" " + phrase)}}
	add := func(text string) { parts = append(parts, view.Line{view.Text(text)}) }
	if cause := fault(r); cause != nil {
		add(cause.Reason)
	}
	add(r.Workload.Place())
	if r.Restores == "" {
		add("revision " + r.Revision)
	}
	if took := r.Duration(now); took >= time.Second && r.Transition > 0 {
		add(Span(took))
	}
	return view.Join(parts...)
}

// stillHeadline is a Headline with no running clock: a rollout in flight is
// timed only to the moment at which it began to fail.
func stillHeadline(r rollout.Rollout) view.Line {
	if r.State == rollout.Failing {
		return Headline(r, r.ChangedAt)
	}
	return Headline(r, r.StartedAt)
}

func fault(r rollout.Rollout) *rollout.Cause {
	if r.State.Bad() {
		return r.Cause
	}
	return r.Relapse
}

// Cause returns the line that says what went wrong, if anything did.
func Cause(r rollout.Rollout) view.Line {
	cause := cmp.Or(r.Relapse, r.Cause)
	if cause == nil {
		return nil
	}
	return view.Line{view.Bold(cause.Reason + ":"), view.Text(" " + cause.Message)}
}

// Progress draws a bar, with the counts in words. It leaves out counts that no longer hold.
func Progress(r rollout.Rollout) view.Line {
	const width = 10
	p := r.Progress
	switch {
	case r.Relapse != nil, r.State == rollout.Superseded, r.State == rollout.Cancelled:
		return view.Join(view.Line{view.Text(p.Note)})
	case r.State == rollout.Succeeded && p.Desired == 0 && p.Unit != "" && p.Note == "":
		return view.Line{view.Textf("no %ss are wanted, so none has run it yet", p.Unit)}
	}
	var counts, old view.Line
	if p.Desired > 0 {
		full := max(min(p.Ready, p.Desired), 0) * width / p.Desired
		words := watchers.Among(p.Ready, p.Desired, p.Unit) + " ready"
		if r.Workload.IsPlan() {
			words = fmt.Sprintf("%d of %s", p.Ready, Count(p.Desired, p.Unit))
		}
		counts = view.Line{view.Textf("%s%s  %s", strings.Repeat("▰", full), strings.Repeat("▱", width-full), words)}
	}
	if p.Old > 0 {
		old = view.Line{view.Textf("%s still serving", Count(p.Old, "old "+p.Unit))}
	}
	return view.Join(counts, old, view.Line{view.Text(p.Note)})
}

// Body adds to m the cause, the changes, the progress, any freeze and any steps.
func Body(m *view.Message, r rollout.Rollout) {
	var frozen view.Line
	if r.Freeze != nil {
		frozen = view.Line{view.Textf("🧊 During a change freeze: %s (until %s)", r.Freeze.Reason, Clock(r.Freeze.Until))}
	}
	var regions []view.Line
	for _, region := range r.Progress.Regions {
		regions = append(regions, view.Line{view.Textf("%s: %s", region.Name, region.Status)})
	}
	m.Add(Cause(r), Changes(r), Progress(r), view.Join(regions...), frozen)
	m.Add(Checklist(r.Progress.Steps)...)
}

// Buttons returns one button for each thing that can be done about r now.
func Buttons(r rollout.Rollout, offer record.Offer) []view.Button {
	if r.Workload.IsPlan() {
		return buttonsOfRun(r, offer)
	}
	var buttons []view.Button
	add := func(label, command string, tone view.Tone) {
		buttons = append(buttons, view.Button{Label: label, Command: command + " " + string(r.ID), Tone: tone})
	}
	troubled := r.State.Bad() || r.Relapse != nil
	switch {
	case offer.RollbackTo == "":
	case troubled || r.Reapplied:
		add("Roll back to "+offer.RollbackTo, string(watchers.Rollback), view.Danger)
	case r.Restores == "":
		add("Roll back to "+offer.RollbackTo, string(watchers.Rollback), "")
	}
	for _, verb := range offer.Verbs {
		switch {
		case verb == watchers.Promote || verb == watchers.Resume:
			add(Capital(string(verb)), string(verb), view.Primary)
		case (verb == watchers.Restart) == r.State.Final():
			// A restart is for what has ended, and the other verbs for what has not.
			add(Capital(string(verb)), string(verb), "")
		}
	}
	if troubled {
		add("Logs", "logs", "")
	}
	add("Details", "status --verbose", "")
	return buttons
}

// Capital puts the first letter of an ASCII word in upper case.
func Capital(text string) string {
	first := min(len(text), 1)
	return strings.ToUpper(text[:first]) + text[first:]
}
