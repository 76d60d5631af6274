package bot

import (
	"context"

	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/rollout"
)

func (s *session) history(ctx context.Context) (Reply, error) {
	q, err := s.resolveRollout(ctx)
	if err != nil {
		return Reply{}, err
	}
	from, to := s.pageBounds()
	page, seen := []rollout.Rollout{}, 0
	err = s.Catalog.History(ctx, q.record, func(r rollout.Rollout) bool {
		if seen++; from < seen && seen <= to {
			page = append(page, r)
		}
		return seen <= to
	})
	if err != nil {
		return Reply{}, err
	}

	m := view.Message{Title: view.Line{view.Text("History of "), view.Bold(q.Workload.Name), view.Text(" · " + q.Workload.Place())}}
	var lines []view.Line
	table := [][]string{{"ID", "REVISION", "STATE", "STARTED", "TOOK", "CHANGE", "NOTE"}}
	for _, r := range page {
		started, took := story.Ago(r.StartedAt, s.now), onlyIf(r.Transition > 0, story.Span(r.Duration(s.now)))
		change, note := story.Changes(r), historyNote(r)
		state := view.Line{view.Text(story.Mark(r) + " "), view.Bold(r.Revision), view.Text(" " + outcomeWords(r))}
		lines = append(lines, view.Join(state, note, change, view.Line{view.Text(started)}, view.Line{view.Code(r.ID.Short())}))
		table = append(table, []string{r.ID.Short(), r.Revision, outcomeWords(r), started, took, change.String(), note.String()})
	}
	switch {
	case len(page) == 0:
		m.Add(view.Line{view.Textf("Page %d is past the end of its %s.", s.request.Page, story.Count(seen, "rollout"))})
	case s.caller.Slack:
		m.Add(lines...)
	default:
		m.AddTable(table)
	}
	s.addNextPage(&m, seen > to)
	reply := Reply{Message: m, Data: data(page)}
	reply.markStale(s.staleAbout(q.Workload))
	return reply, nil
}

// outcomeWords is a rollout's state, with any relapse, which the state alone would hide.
func outcomeWords(r rollout.Rollout) string {
	if r.Relapse != nil {
		return stateWords(r.State) + ", then crashed"
	}
	return stateWords(r.State)
}

func historyNote(r rollout.Rollout) view.Line {
	var restores, actor view.Line
	if r.Restores != "" && r.Workload.IsPlan() {
		restores = view.Line{view.Text("undoes run " + r.Restores)}
	} else if r.Restores != "" {
		restores = view.Line{view.Text("rollback to " + r.Restores)}
	}
	if r.Origin.Actor != "" {
		actor = view.Line{view.Text("by " + r.Origin.Actor)}
	}
	return view.Join(view.Line{view.Text(reason(r))}, restores, actor)
}

func (s *session) diff(ctx context.Context) (Reply, error) {
	q, err := s.resolveRollout(ctx)
	if err != nil {
		return Reply{}, err
	}
	r := q.rollout
	m := view.Message{Title: view.Line{view.Textf("What revision %s of ", r.Revision), view.Bold(r.Workload.Name), view.Text(" changed · " + r.Workload.Place())}}
	addChanges(&m, r.Changes)
	if len(r.Changes) == 0 {
		m.Add(view.Line{view.Text("rollcall saw no earlier revision to compare it with.")}, story.Changes(r))
	}
	m.AddAside(story.Footer(r), view.Line{view.Text("Values of variables, arguments and templates stay in the cluster.")})
	reply := Reply{Message: m, Data: data(append([]rollout.Change{}, r.Changes...))}
	reply.markStale(s.staleAbout(q.Workload))
	return reply, nil
}

func addChanges(m *view.Message, changes []rollout.Change) {
	lines := make([]view.Line, len(changes))
	for i, c := range changes {
		lines[i] = story.Change(c)
	}
	m.Add(lines...)
}
