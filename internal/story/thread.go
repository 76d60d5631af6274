package story

import (
	"time"

	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/rollout"
)

// Root is a thread's first message. thread[0] began the thread, each later one
// undoes the one before, and offer is the last one's. It shows no running
// clock, so it changes only when they do.
func Root(thread []rollout.Rollout, offer record.Offer, _ time.Time) view.Message {
	last := thread[len(thread)-1]
	m := view.Message{Title: stillHeadline(last), Buttons: Buttons(last, offer)}
	Body(&m, last)
	var earlier []view.Line
	for _, r := range thread[:len(thread)-1] {
		earlier = append(earlier, view.Join(view.Line{view.Text(Icon(r.State) + " " + Capital(standing(r)))}, Cause(r), Changes(r)))
	}
	m.AddAside(append(earlier, Footer(last))...)
	return m
}

// Footer names a rollout's origin and its id.
func Footer(r rollout.Rollout) view.Line {
	return view.Join(view.Line{view.Text(r.Workload.Kind)}, Origin(r.Origin), view.Line{view.Text("id " + r.ID.Short())})
}

// Reply words a state change or a note for a rollout's thread. Bad news names
// the workload in full, since it may be broadcast to the channel.
func Reply(u record.Update) view.Message {
	r := u.Rollout
	if u.Note != nil && u.Note.Kind != record.Relapsed {
		return view.Message{Title: note(u)}
	}
	if r.Workload.IsPlan() {
		return runReply(r)
	}
	if r.State.Bad() || r.Relapse != nil || r.Reapplied {
		m := view.Message{Title: stillHeadline(r)}
		m.Add(Cause(r), reappliedBy(r))
		return m
	}
	var counts view.Line
	// Some platforms count no instances.
	if p := r.Progress; p.Unit != "" || p.Desired > 0 {
		counts = view.Line{view.Textf("%d of %d ready", p.Ready, p.Desired)}
	}
	say := func(format string, args ...any) view.Line {
		return view.Line{view.Text(Icon(r.State) + " "), view.Textf(format, args...)}
	}
	took := Span(r.Duration(r.ChangedAt))
	var title view.Line
	switch {
	case r.State == rollout.Succeeded && r.Restores != "":
		title = view.Join(say("Rolled back to %s in %s", restored(r), took), counts)
	case r.State == rollout.Succeeded:
		title = view.Join(say("Revision %s succeeded in %s", r.Revision, took), counts)
	case r.State == rollout.Progressing && r.PreviousState == rollout.Failing:
		title = view.Join(say("The fault has cleared, and revision %s is progressing", r.Revision), counts)
	case r.State == rollout.Progressing && r.PreviousState == "" && r.Automatic:
		title = view.Line{view.Text("↩️ Rolling back automatically to " + restored(r))}
	case r.State == rollout.Progressing && r.PreviousState == "" && r.Restores != "":
		title = view.Join(view.Line{view.Text("↩️ Rolling back to " + restored(r))}, Origin(r.Origin))
	default:
		title = view.Join(say("Revision %s %s", r.Revision, Phrase(r.State)), Cause(r), counts)
	}
	return view.Message{Title: title}
}

func restored(r rollout.Rollout) string {
	if version := Version(r); version != "" {
		return "revision " + r.Restores + " (" + version + ")"
	}
	return "revision " + r.Restores
}

func reappliedBy(r rollout.Rollout) view.Line {
	if !r.Reapplied || r.PreviousState != "" {
		return nil
	}
	return view.Join(view.Line{view.Textf("Revision %s had failed or been rolled back. If that was not meant, fix it at its source", r.Restores)}, Origin(r.Origin))
}

func note(u record.Update) view.Line {
	switch r, n := u.Rollout, u.Note; n.Kind {
	case record.Acted:
		return view.Line{Person(*n.By), view.Text(" " + n.Text)}
	case record.Reminder:
		return view.Line{view.Textf("⏰ Reminder: %s, and has waited %s for a decision", standing(r), Span(u.At.Sub(r.ChangedAt)))}
	default:
		return view.Line{view.Text(n.Text)}
	}
}

// Person names someone, as a mention where they are in Slack.
func Person(p record.Person) view.Span {
	return view.Span{Text: p.Name, Mention: p.SlackID}
}

// Alone words a state change or a note where there is no thread to give it context.
func Alone(u record.Update) view.Message {
	r := u.Rollout
	if u.Note != nil && u.Note.Kind != record.Relapsed {
		return view.Message{Title: view.Join(note(u), view.Line{view.Bold(r.Workload.Name)}, view.Line{view.Text(r.Workload.Place())})}
	}
	m := view.Message{Title: stillHeadline(r)}
	if r.PreviousState == "" {
		Body(&m, r)
		m.AddAside(Footer(r))
	} else {
		m.Add(Cause(r), Progress(r))
	}
	return m
}

// Sight says that a cluster is out of view, or back.
func Sight(s record.Sight) view.Message {
	if s.Fault == "" {
		return view.Message{Title: view.Line{view.Text("✅ Cluster "), view.Bold(s.Cluster), view.Text(" is back in view, and rollcall has caught up with it")}}
	}
	m := view.Message{Title: view.Line{view.Text("⚠️ rollcall cannot see cluster "), view.Bold(s.Cluster), view.Text(" since " + Clock(s.Since))}}
	m.Add(view.Line{view.Text(s.Fault)})
	m.AddAside(view.Line{view.Text("Its rollouts are reported when it is back. Until then, answers about it are marked stale.")})
	return m
}
