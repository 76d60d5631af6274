package argo

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
	"github.com/rollcall/rollcall/watchers/kubernetes/custom"
)

const (
	unit           = "pod"
	analysisFailed = "AnalysisFailed"
	// longAgo is the age at which a first revision that is short of pods is taken to have finished once.
	longAgo = 15 * time.Minute
)

var missedDeadline = &rollout.Cause{Reason: "ProgressDeadlineExceeded", Message: "no progress within progressDeadlineSeconds"}

var _ custom.Owner = (*resource)(nil)

func (r *resource) Generation() int64 { return r.generation + r.referredGeneration }

// current reports whether the status describes the specification.
func (r *resource) current() bool {
	return number(r.status.ObservedGeneration) >= r.generation && number(r.status.WorkloadObservedGeneration) >= r.referredGeneration
}

func (r *resource) promoted() bool { return r.status.StableRS == r.status.CurrentPodHash }

func (r *resource) healthy() bool { return r.promoted() && r.status.Phase == "Healthy" }

func (r *resource) replicas() int { return ptr.Deref(r.spec.Replicas, 1) }

// content is empty with a workloadRef, since the template to restore is then another object's.
func (r *resource) content(hash string) string {
	if r.spec.WorkloadRef != nil {
		return ""
	}
	return rollout.Digest(r.uid, hash)
}

// A key is a revision's number and hash, and a + for each time that it has been retried.
func keyOf(m custom.Mark) string { return fmt.Sprintf("%d-%s", m.Number, m.Hash) }

func isKnown(known watchers.Known, m custom.Mark) bool {
	return strings.TrimRight(known.Key, "+") == keyOf(m)
}

func (r *resource) mark() custom.Mark {
	return custom.Mark{Number: r.number, Hash: r.status.CurrentPodHash}
}

func (r *resource) Settled(known watchers.Known) bool {
	if known.Key == "" {
		return r.healthy()
	}
	ended := known.State == rollout.Succeeded && !known.Probation || known.State.Final() && r.status.Abort
	return ended && isKnown(known, r.mark())
}

func (r *resource) Stamp() string {
	s := r.status
	return fmt.Sprint(r.number, r.Generation(), s.ObservedGeneration, s.WorkloadObservedGeneration, s.CurrentPodHash, s.StableRS, s.Phase, s.UpdatedReplicas > 0)
}

// inForce returns the revision that the status describes, if there is one yet.
func (r *resource) inForce(e custom.Evidence) (custom.Revision, bool) {
	if e.Revisions == nil {
		return custom.Revision{Mark: r.mark(), Name: r.name + "-" + r.status.CurrentPodHash, Images: r.images}, r.number > 0
	}
	// Argo numbers a ReplicaSet before its status names it.
	if n := len(e.Revisions); n > 0 && e.Revisions[n-1].Hash == r.status.CurrentPodHash {
		return e.Revisions[n-1], true
	}
	return custom.Revision{}, false
}

func (r *resource) Judge(e custom.Evidence, known watchers.Known, now time.Time) custom.Finding {
	rev, found := r.inForce(e)
	switch {
	case !r.current():
		return custom.Finding{}
	case r.invalid != "" && r.status.CurrentPodHash == "":
		cause := &rollout.Cause{Reason: "InvalidSpec", Message: r.invalid}
		return custom.Finding{Current: true, Verdicts: []watchers.Verdict{{Key: "invalid", Revision: "0", State: rollout.Failing, Cause: cause}}}
	case !found && r.spec.Paused:
		return custom.Finding{Current: true, Held: "the Rollout is paused, so its new template will not roll out until it is resumed"}
	case !found:
		return custom.Finding{}
	}
	v := r.verdict(e, rev, known, now)
	finding := custom.Finding{Current: true, Verdicts: append(r.earlier(e, rev, known), v)}
	if r.invalid != "" && v.State.Final() {
		finding.Held = r.invalid + ", so nothing rolls out until that is corrected"
	}
	return finding
}

func (r *resource) identify(rev custom.Revision, known watchers.Known) watchers.Verdict {
	v := watchers.Verdict{
		Key: keyOf(rev.Mark), Revision: strconv.FormatInt(rev.Number, 10), Content: r.content(rev.Hash),
		State: rollout.Progressing, Images: rev.Images, Description: &rev.Description,
	}
	if isKnown(known, rev.Mark) {
		v.Key = known.Key
	} else if len(rev.Formerly) == 0 {
		v.StartedAt = rev.Created
	}
	if v.StartedAt.IsZero() && rev.Number == 1 {
		v.StartedAt = r.created
	}
	return v
}

// earlier judges the revisions before current: with nothing known, the stable
// one; otherwise the known one and those that came and went unseen.
func (r *resource) earlier(e custom.Evidence, current custom.Revision, known watchers.Known) (verdicts []watchers.Verdict) {
	for _, rev := range e.Revisions {
		v := r.identify(rev, known)
		v.Progress = rollout.Progress{Unit: unit, Desired: rev.Total, Updated: rev.Total, Ready: rev.Ready}
		missed := known.Key != "" && rev.Number > number(known.Revision)
		// Argo calls a first revision stable from the start, so its pods have to bear that out.
		good := rev.Hash == r.status.StableRS && rev.Ready > 0 && rev.Ready == rev.Total
		switch {
		case rev.Number >= current.Number:
			continue
		case good && (missed || known.Key == "" || v.Key == known.Key && !known.State.Final()):
			v.State = rollout.Succeeded
		case !missed:
			continue
		case rev.Fault != nil:
			v.State, v.Cause = rollout.Failing, rev.Fault
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}

func (r *resource) verdict(e custom.Evidence, rev custom.Revision, known watchers.Known, now time.Time) watchers.Verdict {
	v := r.identify(rev, known)
	// On first sight, a promoted revision that is short of pods is being scaled or has a sick one.
	finished := known.Key == "" && r.promoted() && r.status.Replicas == r.status.UpdatedReplicas && (rev.Number > 1 || now.Sub(r.created) > longAgo)
	if v.Key != known.Key {
		known = watchers.Known{}
	}
	// A container that crashes again and again is ready in between.
	flapping := known.State == rollout.Failing && rev.Crash != nil
	fault := r.fault(rev)
	switch {
	case known.State == rollout.Succeeded, finished, r.healthy() && !flapping:
		v.State, v.Unproven = rollout.Succeeded, !r.healthy() || r.status.UpdatedReplicas == 0
		if known.Probation {
			v.Relapse = rev.Crash
		}
	case r.status.Abort:
		v.State, v.Cause, v.EndedAt = rollout.Failed, r.whyAborted(fault, known), r.status.AbortedAt
		if v.Cause == nil {
			v.State, v.Cause = rollout.Cancelled, &rollout.Cause{Reason: "Aborted", Message: "someone aborted it"}
		}
	case r.gaveUp(rev, known):
		v.State, v.Cause = rollout.Failed, cmp.Or(fault, missedDeadline)
	case fault != nil:
		v.State, v.Cause = rollout.Failing, fault
	default:
		v.State = r.waiting()
	}
	// What had ended is under way again, which only a rollout of its own can show.
	if known.State.Final() && !v.State.Final() || known.State == rollout.Cancelled && v.State == rollout.Succeeded {
		v.Key, v.StartedAt = v.Key+"+", time.Time{}
		v.Description = &watchers.Description{Changes: rev.Description.Changes, Origin: rollout.Origin{Note: "tried again"}}
	}
	v.Progress, v.Verbs = r.progress(e, rev, v.State), r.verbs(v.State)
	return v
}

func (r *resource) fault(rev custom.Revision) *rollout.Cause {
	for _, analysis := range r.runs() {
		if analysis.Status == "Failed" || analysis.Status == "Error" {
			return &rollout.Cause{Reason: analysisFailed, Message: strings.TrimSuffix("analysis "+analysis.Name+" failed: "+analysis.Message, ": ")}
		}
	}
	switch {
	case rev.Fault != nil:
		return rev.Fault
	case r.refused != "":
		return &rollout.Cause{Reason: "FailedCreate", Message: r.refused}
	case r.invalid != "":
		return &rollout.Cause{Reason: "InvalidSpec", Message: r.invalid}
	}
	return nil
}

// whyAborted is nil if nothing was wrong. An abort takes away the pods that showed a fault, so the one reported counts.
func (r *resource) whyAborted(fault *rollout.Cause, known watchers.Known) *rollout.Cause {
	if known.State.Bad() {
		fault = cmp.Or(fault, known.Cause)
	}
	if fault != nil && fault.Reason != analysisFailed && r.aborted != nil && r.aborted.Reason == analysisFailed {
		return r.aborted
	}
	return cmp.Or(fault, r.aborted)
}

// gaveUp believes a missed deadline only if it is this rollout's: the condition can outlast an undo.
func (r *resource) gaveUp(rev custom.Revision, known watchers.Known) bool {
	return r.deadline == rev.Name && (len(rev.Formerly) == 0 || known.Key != "" && r.deadlineAt.After(known.StartedAt))
}

// pause returns why Argo has paused by itself, if it has.
func (r *resource) pause() string {
	if len(r.status.PauseConditions) == 0 {
		return ""
	}
	return r.status.PauseConditions[0].Reason
}

func (r *resource) inconclusive() bool { return strings.HasPrefix(r.pause(), "Inconclusive") }

// waiting is the state of a rollout with nothing wrong. A pause that ends by itself waits for nobody.
func (r *resource) waiting() rollout.State {
	switch {
	case r.spec.Paused, r.inconclusive():
		return rollout.Paused
	case r.pause() != "" && !r.timed():
		return rollout.AwaitingPromotion
	}
	return rollout.Progressing
}

func (r *resource) verbs(state rollout.State) []watchers.Verb {
	if state.Final() {
		return nil
	}
	return slices.DeleteFunc([]watchers.Verb{watchers.Promote, watchers.Resume, watchers.Pause, watchers.Abort}, func(verb watchers.Verb) bool {
		return r.refusal(verb) != nil || verb == watchers.Promote && state == rollout.Failing || verb == watchers.Pause && state.Waiting()
	})
}
