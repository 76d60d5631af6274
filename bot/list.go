package bot

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/catalog"
	"github.com/rollcall/rollcall/internal/scope"
	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/rollout"
)

// overview is what a bare command shows.
func (s *session) overview(ctx context.Context) (Reply, error) {
	entries := slices.DeleteFunc(s.Catalog.Unsettled(), func(e *catalog.Entry) bool { return e.State.Final() || !s.access.visible(e) })
	slices.SortFunc(entries, byUrgency)
	rollouts, err := s.latest(ctx, entries[:min(len(entries), maxMatches)])
	if err != nil {
		return Reply{}, err
	}
	reply := Reply{Message: view.Say("Nothing is rolling out.")}
	if len(entries) > 0 {
		reply.Message = view.Say("%s in flight", story.Count(len(entries), "rollout"))
	}
	s.addRollouts(&reply.Message, rollouts)
	for _, fault := range s.visibleFaults() {
		reply.Message.Add(view.Line{view.Text("⚠️ " + fault)})
	}
	reply.Message.AddAside(view.Line{view.Text("Try "), s.example("list"), view.Text(", "), s.example("status NAME"), view.Text(", "), s.example("rollback NAME"), view.Text(" or "), s.example("help")})
	reply.markStale(s.stale(func(string) bool { return true }))
	return reply, nil
}

func (s *session) list(ctx context.Context) (Reply, error) {
	r := s.request
	clusters, clusterErr := scope.Parse(cmp.Or(r.Cluster, "*"))
	namespaces, namespaceErr := scope.Parse(cmp.Or(r.Namespace, "*"))
	if err := cmp.Or(clusterErr, namespaceErr); err != nil {
		return Reply{Message: view.Say("%s", err), Status: BadUsage}, nil
	}
	within := func(e *catalog.Entry) bool {
		return clusters.Match(e.Workload.Cluster) && namespaces.Match(e.Workload.Namespace) && s.access.visible(e)
	}
	if r.Since > 0 {
		reply, err := s.listSince(ctx, within)
		reply.markStale(s.stale(clusters.Match))
		return reply, err
	}
	entries := s.Catalog.Select(func(e *catalog.Entry) bool {
		return e.ID != "" && (e.Announced || !e.Gone && (r.All || e.State.Bad())) && (r.States == nil || slices.Contains(r.States, e.State)) && within(e)
	})
	slices.SortFunc(entries, byUrgency)
	from, to := s.pageBounds()
	rollouts, err := s.latest(ctx, entries[min(from, len(entries)):min(to, len(entries))])
	if err != nil {
		return Reply{}, err
	}

	var reply Reply
	switch {
	case len(rollouts) > 0 && r.All:
		reply.Message = view.Say("%s%s", story.Count(len(entries), "workload"), tally(entries))
	case len(rollouts) > 0:
		reply.Message = view.Say("%s%s", story.Count(len(entries), "rollout"), tally(entries))
	case len(entries) > 0:
		reply.Message = view.Say("Page %d is past the end of %s.", r.Page, story.Count(len(entries), "rollout"))
	case r.Cluster != "" && len(s.Catalog.Select(func(e *catalog.Entry) bool { return clusters.Match(e.Workload.Cluster) && s.access.visible(e) })) == 0:
		reply.Message = view.Say("No rollouts match: no workload is in cluster %s. Clusters with workloads: %s", r.Cluster, s.clusterNames())
	case r.All:
		reply.Message = view.Say("No workloads match.")
	case r.States != nil:
		reply.Message = view.Say("No rollouts match.")
	default:
		reply.Message.Title = view.Line{view.Text("No rollouts to list. "), s.example("list --all"), view.Text(" adds workloads that have not rolled out since rollcall first saw them.")}
	}
	s.addRollouts(&reply.Message, rollouts)
	s.addNextPage(&reply.Message, len(entries) > to)
	slices.SortStableFunc(rollouts, func(a, b rollout.Rollout) int { return b.StartedAt.Compare(a.StartedAt) })
	reply.Data = data(rollouts)
	reply.markStale(s.stale(clusters.Match))
	return reply, nil
}

// clusterNames lists the clusters in which the caller can see something.
func (s *session) clusterNames() string {
	names := map[string]bool{}
	for _, e := range s.Catalog.Select(s.access.visible) {
		names[e.Workload.Cluster] = true
	}
	return cmp.Or(strings.Join(slices.Sorted(maps.Keys(names)), ", "), "none")
}

func byUrgency(a, b *catalog.Entry) int {
	if a.State != b.State || a.Gone != b.Gone || a.Relapsed != b.Relapsed {
		if order := cmp.Compare(urgency(a), urgency(b)); order != 0 {
			return order
		}
	}
	if order := b.StartedAt.Compare(a.StartedAt); order != 0 {
		return order
	}
	return cmp.Compare(a.ID, b.ID)
}

// urgency is lowest for what most needs a person.
func urgency(e *catalog.Entry) int {
	return slices.Index([]bool{e.State == rollout.Failing, e.State.Waiting(), !e.State.Final(), !e.Gone && (e.State.Bad() || e.Relapsed), true}, true)
}

func tally(entries []*catalog.Entry) string {
	counts := map[rollout.State]int{}
	for _, e := range entries {
		counts[e.State]++
	}
	var parts []string
	for _, state := range rollout.States() {
		if counts[state] > 0 {
			parts = append(parts, view.Textf("%d %s", counts[state], stateWords(state)).Text)
		}
	}
	return ": " + strings.Join(parts, ", ")
}

func stateWords(s rollout.State) string { return strings.ReplaceAll(string(s), "_", " ") }

// latest reads each entry's latest rollout. The result is never nil, so that it encodes as an array.
func (s *session) latest(ctx context.Context, entries []*catalog.Entry) ([]rollout.Rollout, error) {
	rollouts := []rollout.Rollout{}
	for _, e := range entries {
		rec, err := s.Catalog.Record(ctx, e.Workload)
		if err != nil && !errors.Is(err, bus.ErrNotFound) {
			return nil, err
		}
		if rec.Current != nil {
			rollouts = append(rollouts, rec.Current.Rollout)
		}
	}
	return rollouts, nil
}

// addRollouts draws lines for Slack, which wrap on a phone, and a table for a terminal.
func (s *session) addRollouts(m *view.Message, rollouts []rollout.Rollout) {
	var lines []view.Line
	table := [][]string{{"ID", "WORKLOAD", "REVISION", "STATE", "READY", "STARTED", "CAUSE"}}
	for _, r := range rollouts {
		started := story.Ago(r.StartedAt, s.now)
		lines = append(lines, view.Join(story.Headline(r, r.StartedAt), view.Line{view.Text(started)}))
		table = append(table, []string{r.ID.Short(), r.Workload.String(), r.Revision, outcomeWords(r), ready(r), started, reason(r)})
	}
	if s.caller.Slack {
		m.Add(lines...)
	} else {
		m.AddTable(table)
	}
}

func ready(r rollout.Rollout) string {
	return view.Textf("%d/%d", r.Progress.Ready, r.Progress.Desired).Text
}

func reason(r rollout.Rollout) string {
	return cmp.Or(r.Relapse, r.Cause, &rollout.Cause{}).Reason
}

func (s *session) pageBounds() (from, to int) {
	return (s.request.Page - 1) * s.request.Limit, s.request.Page * s.request.Limit
}

func (s *session) addNextPage(m *view.Message, more bool) {
	if more {
		m.AddAside(view.Line{view.Text("There are more: add "), view.Code(view.Textf("--page %d", s.request.Page+1).Text)})
	}
}
