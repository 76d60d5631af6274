package bot

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/catalog"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/rollout"
)

const (
	// idDigitsToAct is how much of an id a command needs if it changes something.
	idDigitsToAct = 8
	maxMatches    = 10
)

// notFound is a target that fits nothing.
type notFound struct{ answered }

func (e notFound) Unwrap() error { return e.answered }

// resolve returns the one thing that the request's target names.
func (s *session) resolve(ctx context.Context) (catalog.Match, error) {
	target := s.request.Target
	matches, err := s.Catalog.Resolve(ctx, target, s.access.visible)
	switch {
	case err != nil:
		return catalog.Match{}, err
	case len(matches) == 1:
		return matches[0], nil
	case len(matches) == 0:
		m := view.Message{Title: view.Line{view.Text("No workload or rollout matches "), view.Code(target)}}
		if near := s.Catalog.Nearest(target, s.access.visible); near != nil {
			m.Title = append(m.Title, view.Text("; did you mean "), view.Code(near.Workload.String()), view.Text("?"))
		} else {
			m.Add(view.Line{s.example("list --all"), view.Text(" shows what is watched.")})
		}
		reply := Reply{Message: m}
		reply.markStale(s.stale(func(string) bool { return true }))
		return catalog.Match{}, notFound{answered{reply.Message}}
	}
	m := view.Message{Title: view.Line{view.Code(target), view.Textf(" is ambiguous: it matches %d. Name one of them:", len(matches))}}
	var lines []view.Line
	for _, match := range matches[:min(len(matches), maxMatches)] {
		line := view.Line{view.Code(match.Workload.String())}
		if r := match.Rollout; r != nil {
			line = view.Join(view.Line{view.Code(r.ID.Short())}, view.Line{view.Textf("%s · revision %s · %s", r.Workload, r.Revision, r.State)}, view.Line{view.Text(r.PlatformID)})
		}
		lines = append(lines, line)
	}
	if more := len(matches) - maxMatches; more > 0 {
		lines = append(lines, view.Line{view.Textf("and %d more", more)})
	}
	m.Add(lines...)
	return catalog.Match{}, answered{m}
}

// subjectOfQuery is a target's record, and the rollout that it names: by id, or else the latest.
type subjectOfQuery struct {
	*catalog.Entry
	record  record.Record
	rollout rollout.Rollout
}

func (q subjectOfQuery) isCurrent() bool { return q.rollout.ID == q.record.Current.Rollout.ID }

func (s *session) resolveRollout(ctx context.Context) (q subjectOfQuery, err error) {
	match, err := s.resolve(ctx)
	if err != nil {
		return q, err
	}
	q.Entry = match.Entry
	if q.record, err = s.Catalog.Record(ctx, match.Workload); err != nil {
		return q, err
	}
	if q.record.Current == nil {
		return q, fmt.Errorf("%s has no revision yet: its controller has not taken it up", match.Workload)
	}
	if q.rollout = q.record.Current.Rollout; match.Rollout != nil {
		q.rollout = *match.Rollout
	}
	return q, nil
}

// retiredAfter is how long a cluster's silence is mentioned in answers that are not about it.
const retiredAfter = 7 * 24 * time.Hour

// stale says which of the clusters that an answer concerns are out of view.
func (s *session) stale(concerns func(cluster string) bool) (reasons []string) {
	all := s.Roster.All()
	for _, cluster := range slices.Sorted(maps.Keys(all)) {
		if h := all[cluster]; h.Fault != "" && concerns(cluster) && s.access.seesInto(cluster) && s.now.Sub(h.Since) < retiredAfter {
			reasons = append(reasons, s.staleReason(cluster, h.Since, h.Fault))
		}
	}
	return reasons
}

func (s *session) staleAbout(w rollout.Workload) []string {
	if h := s.Roster.All()[w.Cluster]; h.Fault != "" {
		return []string{s.staleReason(w.Cluster, h.Since, h.Fault)}
	}
	return nil
}

func (s *session) staleReason(cluster string, since time.Time, fault string) string {
	if !s.access.seesAll() {
		fault = hiddenFault
	}
	return fmt.Sprintf("rollcall cannot see cluster %s since %s: %s", cluster, story.Clock(since), fault)
}

// markStale puts the reasons straight under the title.
func (r *Reply) markStale(reasons []string) {
	r.Stale = reasons
	var mark view.Message
	for _, reason := range reasons[:min(len(reasons), maxMatches)] {
		mark.Add(view.Line{view.Text("⚠️ "), view.Bold("Stale:"), view.Text(" " + reason)})
	}
	r.Message.Blocks = append(mark.Blocks, r.Message.Blocks...)
}

// complete lists the targets that begin as the request's does, for a shell.
func (s *session) complete(context.Context) (Reply, error) {
	const most = 500
	var targets []string
	for _, e := range s.Catalog.Select(func(e *catalog.Entry) bool { return !e.Gone }) {
		w := e.Workload
		for _, form := range []string{w.Name, w.Namespace + "/" + w.Name, w.String()} {
			if strings.HasPrefix(form, s.request.Target) {
				targets = append(targets, form)
				break
			}
		}
	}
	slices.Sort(targets)
	targets = slices.Compact(targets)
	return Reply{Data: data(targets[:min(len(targets), most)])}, nil
}
