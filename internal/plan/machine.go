package plan

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/agent"
	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

const (
	defaultTimeout = 10 * time.Minute
	// personTimeout is how long a pause lasts at most, and a go-ahead by default.
	personTimeout = 24 * time.Hour
	defaultEvery  = 5 * time.Second
)

// Facts are the answers of one turn. Each turn begins with none, so none is ever stale.
type Facts struct {
	Now time.Time
	// Patient suspends deadlines while agents come back after a start.
	Patient bool
	// Fault is why a question went unanswered.
	Fault string

	Survey  *agent.Surveyed
	AllDown *bool
	// Freeze is empty if there is none.
	Freeze *string
	Gate   *agent.GateAnswer
}

// Move is what the machine wants next.
type Move int

// An Ask is answered in Facts, within the turn. The other moves end the turn, and the run is then stored.
const (
	// Wait wants another turn in a while, and Again at once.
	Wait Move = iota
	Again
	// Write wants Run.Write to be sent, once the run is stored.
	Write
	AskSurvey
	AskAllDown
	AskFreeze
	AskGate
)

// Advance takes the run as far as the facts allow. It does no I/O and reads no clock.
func (r *Run) Advance(f Facts) Move {
	i := r.At()
	switch {
	case !r.Live():
		return Wait
	case i < 0:
		return r.end(f.Now, rollout.Succeeded, nil)
	}
	t := &r.Tasks[i]
	r.Deadline = cmp.Or(r.Deadline, f.Now.Add(t.Timeout))
	if t.Edit.Target.Name != "" && t.Edit.ID == "" {
		t.Edit.ID, t.Edit.By = rollout.Digest(r.Key, strconv.Itoa(i), strconv.Itoa(t.Writes)), r.By.String()
		if count, ok := r.Parked[t.counted()]; ok && t.Kind == Restore {
			t.Edit.Count = &count
		}
	}
	switch {
	case r.Paused() && t.Phase == Pending:
		return r.wait(t, f, "")
	case t.Kind == GoAhead:
		return r.wait(t, f, "waiting for a go-ahead")
	case f.Fault != "":
		return r.wait(t, f, f.Fault)
	case t.Kind == Verify:
		if move, open := r.pass(t, f); !open {
			return move
		}
		return r.finish(t, Done, "")
	case f.Survey == nil:
		return AskSurvey
	}

	s := f.Survey
	if t.Phase == Writing && s.Landed {
		t.Writes, t.Made = t.Writes+1, t.Edit.ID
		return r.enter(t, Settling)
	}
	if t.counts() && s.Count > 0 && t.Phase != Writing {
		delete(r.Parked, t.counted())
	}
	switch err := t.Obstacle(*s); {
	case s.Refusal != "" && t.Optional:
		return r.finish(t, Skipped, s.Refusal)
	case err != nil:
		return r.fail(f.Now, "Refused", err.Error())
	case t.Kind == Check:
		version, _ := t.version(s.Standing)
		return r.finish(t, Done, "at "+version)
	case t.Phase == Settling:
		return r.settle(t, f)
	}
	return r.prepare(t, f)
}

// prepare decides on a write. The gate comes last, so that its answer is the freshest.
func (r *Run) prepare(t *Task, f Facts) Move {
	s := f.Survey
	down := s.Ready == 0
	if r.Rushing == t.Step && !down && s.Needed {
		// The system is coming back, so the rest go one at a time and behind the gate.
		r.Rushing = 0
		return Again
	}
	if t.AtOnceIfDown && down && r.Rushing != t.Step {
		if f.AllDown == nil {
			return AskAllDown
		}
		if *f.AllDown {
			r.Rushing = t.Step
		}
	}
	ungated := r.Rushing == t.Step || t.BypassIfDown && down
	switch {
	case t.Kind == Restore && s.Count > 0:
		// Someone has brought it back, at a count of their own.
		t.Edit.Count = nil
		return r.enter(t, Settling)
	case !s.Needed:
		return r.enter(t, Settling)
	case r.Paused():
		return r.wait(t, f, "")
	case s.Rolls && !s.Judged:
		return r.wait(t, f, "waiting for an earlier change to be taken up")
	case t.Kind == Scale && s.Count < *t.Edit.Count && !s.Steady && !ungated:
		return r.wait(t, f, readiness(s.Standing))
	// A freeze stops neither the end of an outage nor a rollback.
	case t.Kind == Restore || r.Undoes > 0:
	case f.Freeze == nil:
		return AskFreeze
	case *f.Freeze != "":
		return r.hold(t, f, *f.Freeze)
	}
	if t.Gate.URL != "" && !ungated {
		if move, open := r.pass(t, f); !open {
			return move
		}
	}
	if t.Phase == Pending {
		r.enter(t, Writing)
	} else if r.overdue(f) {
		return r.wait(t, f, cmp.Or(t.Detail, "the write has not gone through"))
	}
	r.Held, t.Detail, t.Edit.Base = "", "", s.Base
	r.remember(t, s)
	return Write
}

// remember notes what the write at hand sets, and what it replaces.
func (r *Run) remember(t *Task, s *agent.Surveyed) {
	if t.Writes == 0 {
		part, _ := t.Edit.PartFor(s.Images) // For an image, the survey has found it.
		earlier := r.Spoilt[t.spoilt(s.Images[part])]
		t.WasImage, t.WasCount = cmp.Or(earlier, s.Images[part]), s.Count
		t.WasBad = s.Rolls && (earlier == "" || t.Kind != Image) && s.Rollout != nil && (s.Rollout.State.Bad() || s.Rollout.Relapse != nil)
	}
	if t.Edit.Count != nil {
		t.Wrote = *t.Edit.Count
	}
	if t.Kind == Scale {
		t.Wrote = s.Count + cmp.Compare(t.Wrote, s.Count)
	}
	if t.parks() {
		if r.Parked == nil {
			r.Parked = map[string]int{}
		}
		r.Parked[t.counted()] = s.Count
	}
}

// Write returns the edit that the move Write asks for.
func (r *Run) Write(f Facts) agent.RunEdit {
	t := r.Tasks[r.At()]
	if t.Edit.Count != nil {
		t.Edit.Count = &t.Wrote
	}
	t.Edit.Target.Platform = f.Survey.Platform
	return agent.RunEdit{Edit: t.Edit, Run: r.ID(), Rolls: f.Survey.Rolls}
}

// Wrote takes in the answer to a write. If that leaves it in doubt, the next survey tells.
func (r *Run) Wrote(now time.Time, answer agent.Edited) Move {
	t := &r.Tasks[r.At()]
	switch answer.Outcome {
	case agent.Applied:
		t.Edit.Receipt, t.Writes, t.Made = answer.Receipt, t.Writes+1, t.Edit.ID
		return r.enter(t, Settling)
	case agent.Refused:
		if t.Phase = Pending; t.parks() {
			delete(r.Parked, t.counted())
		}
		return r.fail(now, "Refused", answer.Detail)
	}
	t.Detail = answer.Detail
	return Wait
}

func (r *Run) pass(t *Task, f Facts) (_ Move, open bool) {
	switch {
	case f.Gate == nil && f.Now.Before(r.NotBefore):
		return Wait, false
	case f.Gate == nil:
		return AskGate, false
	case f.Gate.Open:
		return Again, true
	}
	r.NotBefore = f.Now.Add(t.every())
	why := "the gate is closed: " + f.Gate.Reason
	if f.Gate.Answer != "" {
		why += "; last answer: " + f.Gate.Answer
	}
	return r.hold(t, f, why), false
}

func (t Task) every() time.Duration { return cmp.Or(time.Duration(t.Gate.Every), defaultEvery) }

// settle waits for the target, whether or not it had to be changed.
func (r *Run) settle(t *Task, f Facts) Move {
	s := f.Survey
	made := t.Made == t.Edit.ID
	if cause := r.trouble(t, s); cause != nil {
		return r.end(f.Now, rollout.Failed, cause)
	}
	switch {
	case !made && s.Needed:
		return r.enter(t, Pending)
	case t.Kind == Remove && !s.Gone:
		return r.wait(t, f, "waiting for it to go")
	case t.Kind == Remove:
	case made && t.Edit.Count != nil && s.Count != t.Wrote:
		return r.fail(f.Now, "Changed", fmt.Sprintf("something else has scaled %s to %d", t.Edit.Target.Name, s.Count))
	case len(s.Blockers) > 0:
		return r.wait(t, f, "blocked by "+strings.Join(s.Blockers, ", ")+", which is not ready: mend or delete it")
	case s.Own && s.Rollout.State != rollout.Succeeded:
		return r.wait(t, f, fmt.Sprintf("revision %s %s · %s", s.Rollout.Revision, story.Phrase(s.Rollout.State), story.Progress(*s.Rollout)))
	case !s.Steady || !s.Judged:
		return r.wait(t, f, readiness(s.Standing))
	}
	if made {
		// A system's health can lag behind a change, so the next gate is not asked at once.
		r.NotBefore = f.Now.Add(r.nextEvery())
	}
	switch {
	case t.Kind == Scale && s.Count != *t.Edit.Count:
		t.Edit.ID, t.Detail = "", readiness(s.Standing)
		return r.enter(t, Pending)
	case t.Writes == 0 && t.Kind == Restore && s.Count == 0:
		return r.finish(t, Skipped, "it was at zero before the plan")
	case t.Writes == 0:
		return r.finish(t, Skipped, "already done")
	case s.Own:
		return r.finish(t, Done, "revision "+s.Rollout.Revision)
	}
	return r.finish(t, Done, "")
}

// nextEvery is the interval of the next gate, if there is one.
func (r *Run) nextEvery() time.Duration {
	for _, t := range r.Tasks {
		if !t.Finished() && t.Gate.URL != "" {
			return t.every()
		}
	}
	return 0
}

// trouble is a fault in the task's own rollout, or in one that keeps its target from being steady.
func (r *Run) trouble(t *Task, s *agent.Surveyed) *rollout.Cause {
	name, latest := t.Edit.Target.Name, s.Rollout
	blocking := s.Judged && !s.Steady && s.Count > 0 && t.Kind != Remove && r.Undoes == 0
	switch {
	case s.Fault != "":
		return &rollout.Cause{Reason: "Failed", Message: name + ": " + s.Fault}
	case latest == nil || !s.Own && !blocking:
	case latest.State.Bad() || latest.Relapse != nil:
		cause := cmp.Or(latest.Relapse, latest.Cause, &rollout.Cause{Reason: "Failed", Message: "its platform gave up"})
		return &rollout.Cause{Reason: cause.Reason, Message: fmt.Sprintf("%s, revision %s: %s", name, latest.Revision, cause.Message)}
	case s.Own && latest.State.Final() && latest.State != rollout.Succeeded:
		return &rollout.Cause{Reason: "Changed", Message: fmt.Sprintf("revision %s of %s %s", latest.Revision, name, story.Phrase(latest.State))}
	}
	return nil
}

func readiness(s watchers.Standing) string {
	if s.Count == 0 {
		return "waiting for it to settle"
	}
	return fmt.Sprintf("%d of %d ready", s.Ready, s.Count)
}

// enter begins a phase, with a deadline of its own.
func (r *Run) enter(t *Task, phase Phase) Move {
	t.Phase, r.Held, r.Deadline = phase, "", time.Time{}
	return Again
}

func (r *Run) finish(t *Task, phase Phase, detail string) Move {
	t.Detail = detail
	return r.enter(t, phase)
}

func (r *Run) hold(t *Task, f Facts, why string) Move {
	r.Held = why
	return r.stay(t, f, "held")
}

func (r *Run) wait(t *Task, f Facts, detail string) Move {
	r.Held = ""
	return r.stay(t, f, detail)
}

func (r *Run) stay(t *Task, f Facts, detail string) Move {
	t.Detail = detail
	switch {
	case r.Paused() && f.Now.Sub(r.PausedAt) > personTimeout:
		return r.fail(f.Now, "TimedOut", "the run was left paused for "+story.Span(personTimeout))
	case r.overdue(f):
		return r.fail(f.Now, "TimedOut", fmt.Sprintf("%s took more than %s: %s", t.Name, story.Span(t.Timeout), cmp.Or(r.Held, detail)))
	}
	return Wait
}

func (r *Run) overdue(f Facts) bool { return !r.Paused() && !f.Patient && f.Now.After(r.Deadline) }

func (r *Run) fail(now time.Time, reason, message string) Move {
	return r.end(now, rollout.Failed, &rollout.Cause{Reason: reason, Message: message})
}

func (r *Run) end(now time.Time, state rollout.State, cause *rollout.Cause) Move {
	r.End, r.Cause, r.EndedAt, r.Held = state, cause, now, ""
	return Wait
}
