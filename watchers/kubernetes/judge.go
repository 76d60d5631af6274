package kubernetes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// The reasons of a Deployment's Progressing condition that end a rollout.
const (
	completed = "NewReplicaSetAvailable"
	timedOut  = "ProgressDeadlineExceeded"
)

// snapshot is everything that a verdict rests on.
type snapshot struct {
	workload *workload
	// history is nil if it was not read. If there is none yet for a template that
	// is rolling out, its last revision is a pending one.
	history history
	// pods are those of every revision, sorted by name, and mean nothing unless podsKnown.
	pods      []*pod
	podsKnown bool
	// events are keyed by what they are about.
	events map[types.UID][]*event
}

// hearing is one run of the judge.
type hearing struct {
	snapshot
	known     watchers.Known
	now       time.Time
	lookAgain time.Time
}

// judge is a pure function of its arguments. Success is only ever read from a
// status that describes the current template, and a fault only from pods and
// events of that template's revision.
func judge(s snapshot, known watchers.Known, now time.Time) watchers.Observation {
	w := s.workload
	j := &hearing{snapshot: s, known: knownOf(w, known), now: now}
	o := w.observation()
	r, found := j.newest()
	switch {
	case found && r.runs(w) && (w.current() || announced(w, j.known)):
		r.template = w.template
		o.Verdicts = append(j.earlier(r), j.verdict(r))
	case w.current() && w.strategy.paused:
		o.Held = "the Deployment is paused, so its new template will not roll out until it is resumed"
		if found {
			o.Verdicts = append(j.earlier(r), j.heldVerdict(r))
		}
	default:
		return o
	}
	if w.current() {
		o.Version = w.version()
	}
	o.LookAgain = j.lookAgain
	return o
}

// knownOf forgets what is known of an earlier workload of the same name.
func knownOf(w *workload, known watchers.Known) watchers.Known {
	if known.Life != w.life() {
		return watchers.Known{}
	}
	return known
}

// announced reports whether a Deployment bears a new revision number, which it
// does a moment before its status follows.
func announced(w *workload, known watchers.Known) bool {
	return w.kind == deployment && w.number > parseNumber(known.Revision) && (known.Key != "" || w.witnessed)
}

func (j *hearing) lookAgainAt(t time.Time) {
	if t.After(j.now) && (j.lookAgain.IsZero() || t.Before(j.lookAgain)) {
		j.lookAgain = t
	}
}

// newest returns the latest revision, as well as can be told if the history was not read.
func (j *hearing) newest() (revision, bool) {
	if j.history != nil {
		if len(j.history) == 0 {
			return revision{}, false
		}
		return j.history[len(j.history)-1], true
	}
	w := j.workload
	r := revision{number: w.number, template: w.template, templateNotes: w.authorship.templateNotes}
	if w.kind != deployment {
		return r, w.current()
	}
	knownNumber := parseNumber(j.known.Revision)
	switch {
	case !w.current() || w.number == 0:
		return r, false
	case w.number > knownNumber:
		return r, !w.strategy.paused || w.counts.updated > 0 || w.counts.total == 0
	case isKnown(j.known, w.template):
		r.number = knownNumber
		return r, true
	}
	// The template has changed, and the annotation has yet to follow.
	r.number++
	return r, w.strategy.recreate && !w.strategy.paused
}

func isKnown(known watchers.Known, t template) bool { return strings.Contains(known.Key, t.id()) }

// identify starts a verdict. Its key joins the number to the template, because
// under Recreate a template can be replaced before its number is taken.
func (j *hearing) identify(r revision) watchers.Verdict {
	v := watchers.Verdict{Revision: formatNumber(r.number), Content: r.template.content, Images: strings.Fields(r.template.images)}
	v.Key = v.Revision + "-" + r.template.id()
	knownNumber := parseNumber(j.known.Revision)
	switch {
	case isKnown(j.known, r.template) && (r.number == knownNumber || r.number == 0 || knownNumber == 0),
		// An upgrade of Kubernetes can add defaults to a template that nobody changed.
		r.number == knownNumber && r.name != "" && j.known.State == rollout.Succeeded:
		v.Key, v.Revision, v.StartedAt = j.known.Key, j.known.Revision, j.known.StartedAt
	case r.number == 0:
		v.Revision = fmt.Sprintf("g%d", j.workload.since)
		v.Key = v.Revision + "-" + r.template.id()
	case r.number < knownNumber:
		v.Key += "-" + formatNumber(j.workload.since)
	}
	if v.StartedAt.IsZero() && !r.restored {
		v.StartedAt = r.created
	}
	return v
}

func (j *hearing) describe(v *watchers.Verdict, r revision, tool string) {
	if v.Key != j.known.Key || !j.known.Described {
		v.Description = j.description(r, tool)
	}
}

func (j *hearing) description(r revision, tool string) *watchers.Description {
	d := &watchers.Description{Changes: r.changes, Origin: originOf(r, j.history.before(r), tool)}
	d.Origin.Owner = j.workload.authorship.owner
	if len(r.formerly) > 0 {
		d.Restores = formatNumber(slices.Max(r.formerly))
	}
	return d
}

// verdict judges the revision of the current template.
func (j *hearing) verdict(r revision) watchers.Verdict {
	w := j.workload
	r.notes = w.authorship.notes
	if r.name == "" && r.number != 1 && j.history == nil {
		// With no revision to compare with, there is no telling what was carried over.
		r.restored = true
	}
	v := j.identify(r)
	j.describe(&v, r, w.authorship.tool)
	if v.StartedAt.IsZero() {
		v.StartedAt = w.authorship.at
	}
	v.State, v.Progress = rollout.Progressing, rollout.Progress{Unit: unit, Desired: int(w.wanted())}
	if !w.current() {
		v.Progress.Old, v.Verbs = int(w.counts.available), j.verbs(v.State)
		return v
	}
	var known watchers.Known
	if v.Key == j.known.Key {
		known = j.known
	}
	pods := j.podsOf(r)
	v.Progress = j.progress(pods, r)
	// A container that crashes again and again is ready in between.
	flapping := known.State == rollout.Failing && j.diagnose(pods, nil, true) != nil
	if known.State == rollout.Succeeded || !flapping && (w.done() || j.finished(r, pods, v.StartedAt)) {
		j.succeed(&v, pods, known)
	} else {
		j.inFlight(&v, r, pods, known)
	}
	v.Verbs = j.verbs(v.State)
	return v
}

func (j *hearing) succeed(v *watchers.Verdict, pods []*pod, known watchers.Known) {
	w := j.workload
	v.State, v.Unproven = rollout.Succeeded, !w.done() || w.counts.updated == 0
	if c := w.progressing; c.reason == completed && !c.at.Before(v.StartedAt.Truncate(time.Second)) {
		v.EndedAt = c.at
	}
	if held := w.counts.total - w.counts.updated; held > 0 && w.strategy.partition > 0 {
		v.Progress.Note = fmt.Sprintf("partition %d keeps %d of %d pods on an earlier revision", w.strategy.partition, held, w.counts.desired)
	}
	if known.Probation {
		v.Relapse = j.diagnose(pods, nil, true)
	}
}

func (j *hearing) inFlight(v *watchers.Verdict, r revision, pods []*pod, known watchers.Known) {
	w := j.workload
	v.Cause = cmp.Or(j.diagnose(pods, known.Cause, false), j.refusal(r, pods, v.StartedAt))
	waits := w.strategy.paused || w.staged()
	switch {
	case known.State == rollout.Failed:
		v.State, v.Cause = rollout.Failed, known.Cause
	case j.gaveUp(r, v.StartedAt):
		v.State = rollout.Failed
		if v.Cause == nil {
			v.Cause = &rollout.Cause{Reason: timedOut, Message: fmt.Sprintf("no progress for %s, with %s ready",
				w.strategy.deadline, watchers.Among(v.Progress.Ready, v.Progress.Desired, unit))}
		}
	case v.Cause != nil:
		v.State = rollout.Failing
	case waits:
		v.State = rollout.Paused
	}
	c := w.counts
	switch {
	case w.staged():
		v.Progress.Note = fmt.Sprintf("partition %d holds back every pod", w.strategy.partition)
	case w.strategy.onDelete && c.total > c.updated:
		v.Progress.Note, waits = fmt.Sprintf("waiting for pods to be deleted, %d of %d updated", c.updated, c.desired), true
	case w.strategy.recreate && c.updated == 0 && r.number > 1 && v.Cause == nil && !waits:
		v.Progress.Note = "waiting for old pods to stop"
	case c.total > c.updated && v.Progress.Ready >= v.Progress.Desired && w.strategy.partition == 0:
		v.Progress.Note = "waiting for old pods to terminate"
	}
	// The controller keeps no deadline while a stale condition says that it has completed.
	v.NoDeadline = !waits && (w.strategy.deadline == 0 || w.progressing.reason == completed && c.total == c.updated)
}

// heldVerdict judges the revision that a paused Deployment still runs. The
// Deployment's own counts describe the template that is held.
func (j *hearing) heldVerdict(r revision) watchers.Verdict {
	w := *j.workload
	w.template, w.counts.updated = r.template, r.total
	w.authorship = authorship{notes: r.notes, owner: w.authorship.owner}
	held := *j
	held.workload = &w
	v := held.verdict(r)
	j.lookAgainAt(held.lookAgain)
	return v
}

// gaveUp believes a missed deadline only if it is this rollout's: the condition outlasts an undo.
func (j *hearing) gaveUp(r revision, started time.Time) bool {
	c := j.workload.progressing
	switch {
	case c.reason != timedOut:
		return false
	case c.subject != "" && r.name != "":
		return c.subject == r.name && (!r.restored || j.known.Key == "" || c.at.After(started))
	}
	return c.at.After(started)
}

// podsOf returns the revision's pods that count.
func (j *hearing) podsOf(r revision) []*pod {
	return slices.DeleteFunc(slices.Clone(j.pods), func(p *pod) bool { return !p.of(r) || !p.active() })
}

func (j *hearing) progress(pods []*pod, r revision) rollout.Progress {
	w := j.workload
	c := w.counts
	// The status does not say whose pods are available, so assume that old ones are.
	ready := max(c.available-(c.total-c.updated), 0)
	if j.podsKnown && r.name != "" && !w.done() {
		ready = min(countReady(pods), c.available)
	}
	ready = min(ready, c.updated)
	old := max(min(c.available-ready, c.total-c.updated), 0)
	return rollout.Progress{Unit: unit, Desired: int(w.wanted()), Updated: int(c.updated), Ready: int(ready), Old: int(old)}
}

func countReady(pods []*pod) (ready int32) {
	for _, p := range pods {
		if p.ready {
			ready++
		}
	}
	return ready
}

func (j *hearing) verbs(state rollout.State) []watchers.Verb {
	switch w := j.workload; {
	case w.strategy.paused:
		return []watchers.Verb{watchers.Resume}
	case state == rollout.Succeeded:
		return []watchers.Verb{watchers.Restart}
	case w.kind == deployment && !state.Final():
		return []watchers.Verb{watchers.Pause}
	}
	return nil
}
