package tracker

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

const (
	// clearFor is how long a fault must stay away before failing ends, so that it does not flap.
	clearFor = 5 * time.Second
	// probation is how long after success a crash still counts against a revision.
	probation = 10 * time.Minute
	// clockSkew is how far a platform's clock is allowed to lag rollcall's.
	clockSkew    = time.Minute
	maxReminders = 3
	maxPast      = 20
	// maxOutbox keeps a record far below NATS's payload limit while it catches up.
	maxOutbox = 3
)

// Timing is the state machine's sense of time.
type Timing struct {
	StallAfter  time.Duration
	RemindAfter time.Duration
}

// machine advances one record by one observation. It does no I/O and reads no
// clock: what is to be published goes in the record's outbox.
type machine struct {
	Timing
	rec *record.Record
	now time.Time
	// firstSight is when the workload's scope was first listed.
	firstSight time.Time
	frozen     func(rollout.Workload, map[string]string) *rollout.Freeze

	// again is when the record next needs a look without a signal.
	again time.Time
}

func (m *machine) observe(obs watchers.Observation) {
	rec := m.rec
	if obs.Gone {
		m.retire(rollout.Cancelled, deleted)
		rec.GoneAt = cmp.Or(rec.GoneAt, m.now)
		return
	}
	newLife := obs.Version.Life != rec.Version.Life
	if !newLife && obs.Version.Generation != 0 && obs.Version.Generation < rec.Version.Generation {
		return // A lagging server shows what has already been replaced.
	}
	if newLife {
		m.retire(rollout.Cancelled, deleted)
		rec.Version = watchers.Version{Life: obs.Version.Life}
	}
	rec.GoneAt, rec.Preferences = time.Time{}, obs.Preferences
	if !obs.LookAgain.IsZero() {
		// It may have passed while the platform was judging.
		m.lookAt(slices.MaxFunc([]time.Time{obs.LookAgain, m.now.Add(time.Millisecond)}, time.Time.Compare))
	}

	judged := rec.Current
	unjudged := rec.Current == nil || rec.Current.Life != obs.Version.Life
	for i, v := range obs.Verdicts {
		if len(rec.Outbox) >= maxOutbox {
			m.again = m.now
			return
		}
		if i < len(obs.Verdicts)-1 && !v.State.Final() {
			v.State = rollout.Superseded
			if obs.Verdicts[i].State == rollout.Failing {
				v.State = rollout.Failed
			}
		}
		predates := !v.StartedAt.IsZero() && v.StartedAt.Before(m.firstSight.Add(-clockSkew))
		history := unjudged && v.State.Final() && (rec.Preexisting || predates)
		m.judge(bounded(v), boundedLabels(obs.Labels), history)
	}
	rec.Version.Generation = max(rec.Version.Generation, obs.Version.Generation)
	// Version includes a held edit, so the hold stands until its outcome is known.
	if obs.Held != "" || obs.Version.Generation != 0 || unjudged || rec.Current != judged {
		rec.Held = obs.Held
	}
	rec.Preexisting = rec.Preexisting && rec.Current == nil
	m.remind()
	if m.known().Probation {
		m.lookAt(rec.Current.Rollout.EndedAt.Add(probation))
	}
}

var deleted = &rollout.Cause{Reason: "Deleted", Message: "the workload was deleted"}

// known is what the platform's judge is told.
func (m *machine) known() watchers.Known {
	t := m.rec.Current
	if t == nil {
		return watchers.Known{}
	}
	r := t.Rollout
	return watchers.Known{
		Life: t.Life, Key: t.Key, Revision: r.Revision, Content: t.Content,
		State: r.State, StartedAt: r.StartedAt, Described: t.Described, Cause: r.Cause,
		Probation: r.State == rollout.Succeeded && r.Transition > 0 && r.Relapse == nil && m.now.Before(r.EndedAt.Add(probation)),
	}
}

// judge applies one verdict, which is either on the current rollout or begins the next.
func (m *machine) judge(v watchers.Verdict, labels map[string]string, history bool) {
	rec := m.rec
	id := rollout.NewID(rec.Workload, rec.Version.Life, v.Key)
	if slices.ContainsFunc(rec.Past, func(o record.Outcome) bool { return o.ID == id }) {
		return
	}
	if rec.Current == nil || rec.Current.Rollout.ID != id {
		m.begin(id, v)
	}
	t := rec.Current
	r, before := &t.Rollout, *t
	r.Labels, before.Rollout.Labels = labels, labels
	t.Content = cmp.Or(v.Content, t.Content)
	if v.Description != nil && !t.Described {
		m.describe(*v.Description)
	}
	if !r.State.Final() || r.State == rollout.Failed {
		r.Progress, r.Images, r.PlatformID = v.Progress, v.Images, cmp.Or(v.PlatformID, r.PlatformID)
	}
	if !r.State.Final() && r.Freeze == nil && !history {
		r.Freeze = m.frozen(rec.Workload, labels)
	}
	if v.State == rollout.Succeeded {
		t.Unproven = v.Unproven && (t.Unproven || r.State != rollout.Succeeded)
	}
	relapsed := v.Relapse != nil && m.known().Probation
	if relapsed {
		r.Relapse = v.Relapse
	}

	state, cause := m.weigh(v, before.Rollout.Progress)
	changed := r.State.CanBecome(state)
	if changed || !r.State.Final() {
		r.Cause = cause
	}
	if changed {
		m.enter(state, v.EndedAt, history)
	}
	t.Offer = record.Offer{Verbs: v.Verbs}
	if good, ok := rec.LastGood(t.Content); ok {
		t.Offer.RollbackTo = good.Revision
	}

	switch {
	case relapsed:
		m.tell(false, &record.Note{Kind: record.Relapsed})
	case r.Transition == 0:
	case changed || !sameJSON(before.Rollout, *r) || !sameJSON(before.Offer, t.Offer):
		m.tell(changed, nil)
	}
}

// weigh returns the state that a verdict comes to, given what came before it.
func (m *machine) weigh(v watchers.Verdict, before rollout.Progress) (rollout.State, *rollout.Cause) {
	t := m.rec.Current
	r := t.Rollout
	if r.State.Final() {
		return v.State, v.Cause
	}
	p := v.Progress
	score := p.Updated + p.Ready - p.Old
	if score > t.Best || t.MovedAt.IsZero() || p.Desired != before.Desired || r.State.Waiting() && !v.State.Waiting() {
		t.Best, t.MovedAt = score, m.now
	}
	if !v.MovedAt.IsZero() {
		t.MovedAt = v.MovedAt.UTC()
	}
	if stall := t.MovedAt.Add(m.StallAfter); v.State == rollout.Progressing && v.NoDeadline {
		m.lookAt(stall)
		if !m.now.Before(stall) {
			v.State = rollout.Failing
			v.Cause = &rollout.Cause{Reason: "Stalled", Message: "no progress for " + story.Span(m.StallAfter) + stuckAt(p)}
		}
	}

	clearSince := cmp.Or(t.ClearSince, m.now)
	t.ClearSince = time.Time{}
	switch {
	case r.State != rollout.Failing || v.State == rollout.Succeeded || v.State == rollout.Cancelled:
	case v.State == rollout.Superseded:
		return rollout.Failed, r.Cause
	case v.State.Bad():
		return v.State, cmp.Or(v.Cause, r.Cause)
	case m.now.Before(clearSince.Add(clearFor)):
		t.ClearSince = clearSince
		m.lookAt(clearSince.Add(clearFor))
		return rollout.Failing, r.Cause
	}
	return v.State, v.Cause
}

// stuckAt ends a sentence on a stall with where the rollout stands.
func stuckAt(p rollout.Progress) string {
	switch i := slices.IndexFunc(p.Steps, func(s rollout.Step) bool { return s.State == rollout.StepRunning }); {
	case p.Unit != "":
		return ", with " + watchers.Among(p.Ready, p.Desired, p.Unit) + " ready"
	case i >= 0:
		return ", stuck at " + p.Steps[i].Name
	}
	return ""
}

// enter changes the current rollout's state. History is recorded but not numbered, so it is never told.
func (m *machine) enter(state rollout.State, endedAt time.Time, history bool) {
	t := m.rec.Current
	r := &t.Rollout
	if state.Bad() && !r.State.Bad() {
		t.BadSince = m.now
	}
	r.PreviousState, r.State, r.ChangedAt, t.Reminders = r.State, state, m.now, 0
	if !history {
		r.Transition++
	}
	if !state.Final() {
		return
	}
	// What was watched ended now; the platform's time is for what was missed.
	r.EndedAt = m.now
	if history {
		r.EndedAt = r.StartedAt
	}
	if !endedAt.IsZero() && endedAt.Before(m.now.Add(-2*time.Second)) {
		r.EndedAt = slices.MaxFunc([]time.Time{endedAt.UTC(), r.StartedAt}, time.Time.Compare)
	}
}

// retire ends the current rollout, if it has not ended, and withdraws its offer.
func (m *machine) retire(state rollout.State, cause *rollout.Cause) {
	t := m.rec.Current
	if t == nil {
		return
	}
	ends, offered := !t.Rollout.State.Final(), !reflect.ValueOf(t.Offer).IsZero()
	t.Offer = record.Offer{}
	if ends {
		t.Rollout.Cause = cause
		m.enter(state, time.Time{}, false)
	}
	// A rollout that is replaced needs no update for its buttons: the next one's says as much.
	if ends || offered && cause == deleted && t.Rollout.Transition > 0 {
		m.tell(ends, nil)
	}
}

// remind notes, at growing intervals, a rollout that is left waiting, or a pause
// of rollcall's that was made after its end and would hold the next one.
func (m *machine) remind() {
	t := m.rec.Current
	if t == nil {
		return
	}
	since, note := t.Rollout.ChangedAt, &record.Note{Kind: record.Reminder}
	switch q := m.rec.Request; {
	case t.Rollout.State.Waiting():
	case t.Rollout.State.Final() && t.Rollout.Transition > 0 && slices.Contains(t.Offer.Verbs, watchers.Resume) &&
		q != nil && q.Verb == watchers.Pause && q.Rollout == t.Rollout.ID:
		since = q.At
		note = &record.Note{Kind: record.Remark, Text: fmt.Sprintf("⏰ Reminder: %s paused %s %s, and no change to it will roll out until it is resumed", q.By.Name, m.rec.Workload.Name, story.Ago(since, m.now))}
	default:
		return
	}
	due := func() time.Time { return since.Add(m.RemindAfter << (2 * t.Reminders)) }
	owed := false
	for ; t.Reminders < maxReminders && !m.now.Before(due()); t.Reminders++ {
		owed = true
	}
	if owed {
		m.tell(false, note)
	}
	if t.Reminders < maxReminders {
		m.lookAt(due())
	}
}

// tell puts the current rollout, as it stands, in the outbox.
func (m *machine) tell(stateChanged bool, note *record.Note) {
	m.rec.Serial++
	u := m.rec.Update()
	u.At, u.StateChanged, u.Note = m.now, stateChanged, note
	m.rec.Outbox = append(m.rec.Outbox, u)
}

func (m *machine) lookAt(t time.Time) {
	if t.After(m.now) && (m.again.IsZero() || t.Before(m.again)) {
		m.again = t
	}
}
