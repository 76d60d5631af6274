package bot

import (
	"context"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/catalog"
	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/rollout"
)

// listSince lists every rollout that was under way at some time in a period, newest first.
func (s *session) listSince(ctx context.Context, within catalog.Filter) (Reply, error) {
	since := s.now.Add(-s.request.Since)
	endedBefore := func(ended time.Time) bool { return !ended.IsZero() && ended.Before(since) }
	entries := s.Catalog.Select(func(e *catalog.Entry) bool { return e.Announced && !endedBefore(e.EndedAt) && within(e) })
	slices.SortFunc(entries, func(a, b *catalog.Entry) int { return b.StartedAt.Compare(a.StartedAt) })

	// found is sorted, and holds one more than the pages need. What began before its last cannot get in.
	from, to := s.pageBounds()
	found := []rollout.Rollout{}
	tooOld := func(started time.Time) bool { return len(found) > to && !started.After(found[to].StartedAt) }
	for _, e := range entries {
		if tooOld(e.StartedAt) {
			break
		}
		rec, err := s.Catalog.Record(ctx, e.Workload)
		if err == nil {
			err = s.Catalog.History(ctx, rec, func(r rollout.Rollout) bool {
				if endedBefore(r.EndedAt) || tooOld(r.StartedAt) {
					return false
				}
				if r.Transition > 0 && (s.request.States == nil || slices.Contains(s.request.States, r.State)) {
					i, _ := slices.BinarySearchFunc(found, r, func(a, b rollout.Rollout) int { return b.StartedAt.Compare(a.StartedAt) })
					found = slices.Insert(found, i, r)[:min(len(found)+1, to+1)]
				}
				return true
			})
		}
		if err != nil {
			return Reply{}, err
		}
	}
	page := found[min(from, len(found)):min(to, len(found))]
	reply := Reply{Message: view.Say("Rollouts in the last %s, newest first", story.Span(s.request.Since)), Data: data(page)}
	if len(page) == 0 {
		reply.Message = view.Say("No rollouts to list in the last %s.", story.Span(s.request.Since))
	}
	s.addRollouts(&reply.Message, page)
	s.addNextPage(&reply.Message, len(found) > to)
	return reply, nil
}
