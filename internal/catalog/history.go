package catalog

import (
	"context"
	"slices"

	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/rollout"
)

// History calls fn with each of a workload's rollouts as it last stood, newest
// first, until fn returns false. It reads no further back than it has to.
func (c *Catalog) History(ctx context.Context, rec record.Record, fn func(rollout.Rollout) (more bool)) error {
	if rec.Current == nil || !fn(rec.Current.Rollout) {
		return nil
	}
	// The record's own past fills in what the stream lacks: rollouts from before
	// the first sight, and those whose events have expired.
	past, last, more := rec.Past, rec.Current.Rollout.ID, true
	tellPast := func(n int) {
		for _, o := range past[:n] {
			more = more && fn(rollout.Rollout{
				ID: o.ID, PlatformID: o.PlatformID, State: o.State, Revision: o.Revision, Workload: rec.Workload,
				Images: o.Images, StartedAt: o.StartedAt, ChangedAt: o.EndedAt, EndedAt: o.EndedAt,
			})
		}
		past = past[n:]
	}
	err := c.bus.EventsBackward(ctx, rec.Workload, func(e rollout.Event) bool {
		r := e.Data
		if r.ID == last || r.ID == rec.Current.Rollout.ID || !r.State.Final() {
			return true
		}
		last = r.ID
		if i := slices.IndexFunc(past, func(o record.Outcome) bool { return o.ID == r.ID }); i >= 0 {
			tellPast(i)
			r.Relapse, past = past[0].Relapse, past[1:]
		}
		more = more && fn(r)
		return more
	})
	if err == nil {
		tellPast(len(past))
	}
	return err
}
