package tracker

import (
	"cmp"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// begin ends the current rollout and makes a new one current, with no state yet.
func (m *machine) begin(id rollout.ID, v watchers.Verdict) {
	rec := m.rec
	if old := rec.Current; old != nil {
		if old.Rollout.State == rollout.Failing {
			m.retire(rollout.Failed, old.Rollout.Cause)
		} else {
			m.retire(rollout.Superseded, nil)
		}
		m.archive(old.Outcome())
	}
	// A platform's time is often whole seconds, so a recent one is less exact than now.
	started := m.now
	if !v.StartedAt.IsZero() && v.StartedAt.Before(m.now.Add(-2*time.Second)) {
		started = v.StartedAt.UTC()
	}
	rec.Current = &record.Tracked{
		Life: rec.Version.Life, Key: v.Key, Content: v.Content,
		Rollout: rollout.Rollout{ID: id, Revision: v.Revision, Workload: rec.Workload, StartedAt: started},
	}
	m.honourClaim()
	if i := slices.IndexFunc(rec.Past, func(o record.Outcome) bool { return o.Life == rec.Version.Life && o.Content == v.Content }); i > 0 && v.Content != "" {
		m.restore(rec.Past[i].Revision)
	}
}

// archive adds to the past, and forgets the oldest but never the last good one.
func (m *machine) archive(o record.Outcome) {
	rec := m.rec
	rec.Current, rec.Past = nil, slices.Insert(rec.Past, 0, o)
	if len(rec.Past) <= maxPast {
		return
	}
	oldest := len(rec.Past) - 1
	if slices.IndexFunc(rec.Past, func(o record.Outcome) bool { return o.Health == record.Good }) == oldest {
		oldest--
	}
	rec.Past = slices.Delete(rec.Past, oldest, oldest+1)
}

func (m *machine) describe(d watchers.Description) {
	t := m.rec.Current
	r := &t.Rollout
	t.Described, r.Changes, r.Origin = true, d.Changes, d.Origin
	r.Automatic = r.Automatic || d.Automatic
	if r.Targets = d.Targets; d.Retries && len(m.rec.Past) > 0 {
		r.RetryOf, r.Restores = m.rec.Past[0].ID, d.Restores
	} else if d.Restores != "" {
		m.restore(d.Restores)
	}
	if request := m.request(); request != nil {
		r.Origin.Actor = request.By.Name
	}
}

// restore marks the current rollout as a return to an earlier revision.
func (m *machine) restore(revision string) {
	rec := m.rec
	r := &rec.Current.Rollout
	r.Restores = revision
	request := m.request()
	if request != nil {
		r.Restores, r.Automatic = cmp.Or(request.To, revision), r.Automatic || request.By.Automatic
	}
	if r.RollbackOf != "" || len(rec.Past) == 0 || rec.Past[0].Life != rec.Current.Life {
		return
	}
	undone := &rec.Past[0]
	r.RollbackOf = undone.ID
	health := rec.HealthOf(rec.Current.Content)
	r.Reapplied = request == nil && undone.Content != rec.Current.Content && (health == record.Bad || health == record.RolledBack)
	// Whatever puts a bad revision back says nothing against the one that it replaces.
	if !r.Reapplied && undone.Health != record.Bad && undone.Content != rec.Current.Content {
		undone.Health = record.RolledBack
	}
}

// request returns the action of rollcall's that caused the current rollout, if one did.
func (m *machine) request() *record.Request {
	rec := m.rec
	if q := rec.Request; q != nil && len(rec.Past) > 0 && q.Rollout == rec.Past[0].ID && q.Content == rec.Current.Content {
		return q
	}
	return nil
}
