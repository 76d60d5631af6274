package bot

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rollcall/rollcall/bot/command"
	"github.com/rollcall/rollcall/internal/catalog"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/scope"
	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/rollout"
)

// AuditEntry is one step of an attempt. The steps of one attempt share an ID.
type AuditEntry struct {
	ID string        `json:"id"`
	At time.Time     `json:"at"`
	By record.Person `json:"by"`
	// Approver is the second person, where one was needed.
	Approver *record.Person `json:"approver,omitempty"`
	// Where is a Slack channel's id, "terminal" or "automatic".
	Where   string       `json:"where"`
	Command command.Name `json:"command"`
	// Workload or Scope is what was aimed at. Target is as it was typed, if it named neither.
	Workload *rollout.Workload `json:"workload,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	Scope    *scope.Scope      `json:"scope,omitempty"`
	Target   string            `json:"target,omitempty"`
	Targets  []PlanTarget      `json:"targets,omitempty"`
	What     string            `json:"what,omitempty"`
	Why      string            `json:"why,omitempty"`
	Outcome  Outcome           `json:"outcome"`
	Detail   string            `json:"detail,omitempty"`
}

// Outcome is how far an attempt has come: one of these, or an agent.Outcome.
type Outcome string

const (
	previewed        Outcome = "previewed"
	awaitingApproval Outcome = "awaiting approval"
	started          Outcome = "started"
	cancelled        Outcome = "cancelled"
	refused          Outcome = "refused"
	shown            Outcome = "shown"
)

// maxAuditSearch bounds how far back one audit command reads.
const maxAuditSearch = 20_000

func newID() string { return strings.ToLower(rand.Text()) }

func (s *session) where() string {
	switch {
	case s.caller.Slack:
		return s.caller.Channel
	case s.caller.Person.Automatic:
		return "automatic"
	}
	return "terminal"
}

// newAuditEntry begins the record of this request. about is nil if it is not about one workload.
func (s *session) newAuditEntry(about *catalog.Entry) AuditEntry {
	entry := AuditEntry{ID: newID(), By: s.caller.Person, Where: s.where(), Command: s.request.Name, Why: s.request.Reason}
	if about != nil {
		entry.Workload, entry.Labels = &about.Workload, about.Labels
	}
	return entry
}

func (e AuditEntry) subject() subject {
	switch {
	case e.Workload != nil:
		return workloadSubject(&catalog.Entry{Workload: *e.Workload, Labels: e.Labels})
	case e.Scope != nil:
		return scopeSubject(*e.Scope)
	}
	return subject{e.Target, scopeSubject(scope.Scope{}).within}
}

// record stores a step. Nothing is done unless that has succeeded.
func (b *Bot) record(ctx context.Context, entry AuditEntry, outcome Outcome, detail string) error {
	entry.At, entry.Outcome, entry.Detail = time.Now().UTC(), outcome, detail
	var cluster string
	if entry.Workload != nil {
		cluster = entry.Workload.Cluster
	}
	if err := b.audit.Append(ctx, cluster, entry); err != nil {
		return fmt.Errorf("the audit record cannot be written: %w", err)
	}
	actions.WithLabelValues(string(entry.Command), string(outcome)).Inc()
	b.Log.Info("audit", "command", entry.Command, "target", entry.subject().name, "by", entry.By.String(), "outcome", outcome)
	return nil
}

// refuse records an attempt as refused, and returns why.
func (b *Bot) refuse(ctx context.Context, entry AuditEntry, why error) error {
	return errors.Join(why, b.record(ctx, entry, refused, why.Error()))
}

// TurnAway records an attempt by someone who is given no answer but why. It
// resolves nothing, and leaves out a line that would only have looked.
func (b *Bot) TurnAway(ctx context.Context, c Caller, line, why string) {
	request, help, err := command.Parse(line)
	if err != nil || help != nil || request.IsQuery() {
		return
	}
	entry := (&session{Bot: b, caller: c, request: request}).newAuditEntry(nil)
	entry.Target = request.Target
	if err := b.record(ctx, entry, refused, why); err != nil {
		b.Log.Warn("a refused attempt is not on record", "error", err)
	}
}

func (s *session) showAudit(ctx context.Context) (Reply, error) {
	wanted := func(AuditEntry) bool { return true }
	if s.request.Target != "" {
		match, err := s.resolve(ctx)
		if err != nil {
			return Reply{}, err
		}
		if _, err := s.access.check(config.Audit, workloadSubject(match.Entry)); err != nil {
			return Reply{}, err
		}
		wanted = func(e AuditEntry) bool {
			return e.Workload != nil && *e.Workload == match.Workload || e.Scope != nil && e.Scope.Matches(match.Workload, match.Labels)
		}
	} else if _, err := s.access.check(config.Audit, subject{"anything", func(scope.Scope) bool { return true }}); err != nil {
		return Reply{}, err
	}
	from, to := s.pageBounds()
	page, seen, read := []AuditEntry{}, map[string]bool{}, 0
	err := s.audit.Backward(ctx, func(e AuditEntry) bool {
		if _, denied := s.access.check(config.Audit, e.subject()); !seen[e.ID] && denied == nil && wanted(e) && s.access.sees(e.subject()) {
			if seen[e.ID] = true; from < len(seen) && len(seen) <= to {
				page = append(page, e)
			}
		}
		read++
		return len(seen) <= to && read < maxAuditSearch
	})
	if err != nil {
		return Reply{}, err
	}
	reply := Reply{Message: s.auditMessage(page), Data: data(page)}
	s.addNextPage(&reply.Message, len(seen) > to)
	if read == maxAuditSearch {
		reply.Message.AddAside(view.Line{view.Textf("Only the newest %d entries were searched.", maxAuditSearch)})
	}
	return reply, nil
}

func (s *session) auditMessage(page []AuditEntry) view.Message {
	if len(page) == 0 {
		return view.Say("There are no attempts on record to show.")
	}
	m := view.Say("Attempts, newest first")
	var lines []view.Line
	table := [][]string{{"WHEN", "WHO", "WHERE", "WHAT", "OUTCOME", "WHY", "DETAIL"}}
	for _, e := range page {
		who, what := e.By.String(), cmp.Or(e.What, string(e.Command)+" "+e.subject().name)
		if e.Approver != nil {
			who += ", approved by " + e.Approver.String()
		}
		text := func(t string) view.Line { return view.Line{view.Text(t)} }
		lines = append(lines, view.Join(view.Line{view.Bold(string(e.Outcome))}, text(what), text(who), view.Line{channel(e.Where)}, text(story.Ago(e.At, s.now)), text(e.Why), text(e.Detail)))
		table = append(table, []string{e.At.Format(time.RFC3339), who, e.Where, what, string(e.Outcome), e.Why, e.Detail})
	}
	if s.caller.Slack {
		m.Add(lines...)
	} else {
		m.AddTable(table)
	}
	return m
}
