package bot

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/internal/agent"
	"github.com/rollcall/rollcall/internal/catalog"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// workloadAction is a change that an agent makes to one workload.
type workloadAction struct{ agent.Prepared }

func (s *session) proposeAction(ctx context.Context) (Reply, error) {
	match, err := s.resolve(ctx)
	if err == nil && match.Rollout != nil && len(s.request.Target) < idDigitsToAct {
		err = fmt.Errorf("%s needs at least %d characters of an id, such as %s", s.request.Name, idDigitsToAct, match.Rollout.ID.Short())
	}
	if err != nil {
		entry := s.newAuditEntry(nil)
		entry.Target = s.request.Target
		return Reply{}, s.refuse(ctx, entry, err)
	}
	if match.Workload.IsPlan() {
		return Reply{}, answered{view.Message{Title: view.Line{view.Text(match.Workload.Name + " is a plan: see "), s.example("help plan")}}}
	}
	entry := s.newAuditEntry(match.Entry)
	needsApproval, err := s.access.check(rightTo(s.request.Name), entry.subject())
	if err != nil {
		return Reply{}, s.refuse(ctx, entry, err)
	}
	p, err := s.prepare(ctx, match, entry)
	if err != nil {
		return Reply{}, s.refuse(ctx, entry, err)
	}
	return s.offer(ctx, p, needsApproval)
}

// prepare has the agent work out the request's action. One that was aimed at a
// rollout, as a button is, never lands on a later one.
func (s *session) prepare(ctx context.Context, match catalog.Match, entry AuditEntry) (p preview, err error) {
	w := match.Workload
	if match.Gone {
		return p, fmt.Errorf("%s was deleted", w)
	}
	replaced := func() error {
		m := view.Say("Revision %s of %s has been replaced since, so nothing was done.", match.Rollout.Revision, w.Name)
		m.Add(view.Line{view.Text("To act on what runs now: "), s.example("%s %s", s.request.Name, w)})
		return answered{m}
	}
	if match.Rollout != nil && match.Rollout.ID != match.ID {
		return p, replaced()
	}
	verb, _ := s.request.Verb()
	prepared, err := ask(ctx, s.Bus, w.Cluster, agent.Of(w.Cluster).Prepare, watchers.Intent{Verb: verb, Workload: w, To: s.request.To, Group: s.request.Group})
	if err != nil {
		return p, err
	}
	if prepared.Refusal != "" {
		return p, prepared.Refusal
	}
	if match.Rollout != nil && match.Rollout.ID != prepared.Rollout {
		return p, replaced()
	}
	if verb == watchers.Pause && match.State == rollout.Succeeded {
		prepared.Action.Warnings = append(prepared.Action.Warnings, "No rollout is in flight. The next change will be held until someone resumes it.")
	}
	p = preview{Entry: entry, Request: s.request, Action: &workloadAction{prepared}}
	p.Request.Target = w.String()
	p.Entry.What = p.Action.words(w.String())
	p.Shown = p.Action.show(entry.Why, s.Freezes.Seen(s.now).On(w, entry.Labels))
	return p, nil
}

// words says what the action does to object: "roll back checkout from revision 14 to 13".
func (a workloadAction) words(object string) string {
	switch act := a.Action; {
	case act.Verb == watchers.Rollback:
		return fmt.Sprintf("roll back %s from revision %s to %s", object, act.From, act.To)
	case act.Group != "":
		return fmt.Sprintf("%s group %s of %s at revision %s", act.Verb, act.Group, object, act.From)
	default:
		return fmt.Sprintf("%s %s at revision %s", act.Verb, object, act.From)
	}
}

var pastTense = map[watchers.Verb]string{
	watchers.Promote: "promoted", watchers.Pause: "paused", watchers.Resume: "resumed", watchers.Restart: "restarted", watchers.Abort: "aborted",
}

// said is what the thread is told after the name of whoever acted.
func (a workloadAction) said(entry AuditEntry) string {
	act := a.Action
	var text string
	switch {
	case act.Verb == watchers.Rollback:
		text = "started a rollback to revision " + act.To
		if version := story.Version(rollout.Rollout{Changes: act.Changes}); version != "" {
			text += " (" + version + ")"
		}
	case act.Group != "":
		text = fmt.Sprintf("%s group %s of revision %s", pastTense[act.Verb], act.Group, act.From)
	default:
		text = fmt.Sprintf("%s revision %s", pastTense[act.Verb], act.From)
	}
	if entry.Approver != nil {
		text += ", approved by " + entry.Approver.Name
	}
	if entry.Why != "" {
		text += ": " + entry.Why
	}
	return text
}

var healthWarnings = map[record.Health]string{
	record.Bad:        "Revision %s failed when it last ran.",
	record.RolledBack: "Revision %s was itself rolled back from.",
	record.Unknown:    "The health of revision %s is unknown: rollcall has not seen it run well.",
}

func (a workloadAction) show(why string, frozen *rollout.Freeze) view.Message {
	act := a.Action
	m := view.Message{Title: view.Line{view.Bold(story.Capital(a.words(act.Workload.Name)) + "?"), view.Text(" · " + act.Workload.Place())}}
	var warnings, effects []view.Line
	warn := func(text string) { warnings = append(warnings, view.Line{view.Text("⚠️ " + text)}) }
	if a.AfterRollback {
		warn(fmt.Sprintf("It has been rolled back already: revision %s is that rollback. This would be a second one.", act.From))
	}
	if warning, ok := healthWarnings[a.TargetHealth]; ok && act.Verb == watchers.Rollback {
		warn(fmt.Sprintf(warning, act.To))
	} else if act.Verb == watchers.Rollback {
		effects = append(effects, view.Line{view.Textf("Revision %s is known to be good.", act.To)})
	}
	for _, text := range act.Warnings {
		warn(text)
	}
	if frozen != nil {
		warn(fmt.Sprintf("A change freeze is in force: %s (until %s).", frozen.Reason, story.Clock(frozen.Until)))
	}
	for _, text := range act.Effects {
		effects = append(effects, view.Line{view.Text(text)})
	}
	if why != "" {
		effects = append(effects, view.Line{view.Text("Reason: " + why)})
	}
	// Warnings come first, so that a long list of changes cannot push them out.
	m.Add(warnings...)
	m.Add(effects...)
	addChanges(&m, act.Changes)
	return m
}

func (a workloadAction) admit(ctx context.Context, b *Bot, entry AuditEntry) error {
	if verb := a.Action.Verb; verb != watchers.Promote && verb != watchers.Restart {
		return nil
	}
	freezes, err := b.Freezes.Read(ctx, time.Now())
	if f := freezes.On(a.Action.Workload, entry.Labels); f != nil {
		return fmt.Errorf("%s is refused during a change freeze: %s (until %s). A rollback is still possible", a.Action.Verb, f.Reason, story.Clock(f.Until))
	}
	return err
}

func (a workloadAction) order(entry AuditEntry) agent.Order {
	return agent.Order{ID: entry.ID, Prepared: a.Prepared, By: entry.By, Said: a.said(entry)}
}

func (a workloadAction) apply(ctx context.Context, b *Bot, entry AuditEntry) agent.Result {
	cluster := a.Action.Workload.Cluster
	result, err := ask(ctx, b.Bus, cluster, agent.Of(cluster).Apply, a.order(entry))
	switch {
	case errors.As(err, &noAgent{}):
		return agent.Result{Outcome: agent.NotApplied, Detail: err.Error()}
	case err != nil:
		return agent.Result{Outcome: agent.Unsure, Detail: err.Error()}
	}
	return result
}

func (a workloadAction) settle(ctx context.Context, b *Bot, entry AuditEntry) (agent.Result, error) {
	cluster := a.Action.Workload.Cluster
	return ask(ctx, b.Bus, cluster, agent.Of(cluster).Settle, a.order(entry))
}

func (a workloadAction) report(s *session, entry AuditEntry) Reply {
	w := a.Action.Workload
	m := view.Message{Title: view.Join(view.Line{view.Text(entry.By.Name + " " + a.said(entry))}, view.Line{view.Bold(w.Name)}, view.Line{view.Text(w.Place())})}
	if owner := a.Action.Owner; owner != nil && a.Action.Verb == watchers.Rollback {
		m.Add(view.Line{view.Textf("⚠️ %s can undo this, until the change is reverted there too.", owner)})
	}
	switch {
	case a.Action.Verb == watchers.Pause || a.Action.Verb == watchers.Abort:
	case s.caller.Slack:
		m.AddAside(view.Line{view.Text("It is accepted, and not yet done: its thread follows it to the end.")})
	default:
		m.AddAside(view.Line{view.Text("It is accepted, and not yet done. To follow it: "), s.example("wait %s", w)})
	}
	return Reply{Message: m}
}
