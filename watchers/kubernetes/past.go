package kubernetes

import (
	"slices"
	"time"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

const (
	// longAgo is the age at which a revision with no old pods left is taken to have finished.
	longAgo = 15 * time.Minute
	// lateJoin is how long after the others were ready a pod must be made to be no part of their rollout.
	lateJoin = time.Minute
)

// finished reports whether a revision whose counts fall short did finish once,
// and is now only being scaled or has a sick pod.
func (j *hearing) finished(r revision, pods []*pod, started time.Time) bool {
	w := j.workload
	firstSight := j.known.Key == "" && !w.witnessed
	if w.counts.total-w.counts.updated > w.strategy.partition || w.staged() {
		return false
	}
	if w.kind == deployment {
		c := w.progressing
		if c.reason == "DeploymentPaused" || c.reason == "DeploymentResumed" {
			// Pausing overwrites the record of completion.
			return firstSight && j.looksFinished(r, pods, started)
		}
		// An undo can leave the condition from an earlier turn, or from another revision.
		return c.reason == completed && (c.subject == r.name && !r.restored || firstSight && (c.subject == r.name || r.name == "" && j.history == nil))
	}
	if !firstSight {
		return false
	}
	if w.kind == statefulSet && !w.strategy.onDelete && w.strategy.partition == 0 {
		// The two become equal when a rollout completes, but are also equal in the first one and in an undo.
		if w.currentRevision != w.updateRevision {
			return false
		}
		if r.number > 1 && !r.restored {
			return true
		}
	}
	return j.looksFinished(r, pods, started)
}

// looksFinished weighs the circumstances, where Kubernetes keeps no record of completion.
func (j *hearing) looksFinished(r revision, pods []*pod, started time.Time) bool {
	w := j.workload
	if !started.IsZero() && j.now.Sub(started) > longAgo {
		return true
	}
	if w.counts.available == 0 {
		return false
	}
	first := r.number == 1
	if first && w.kind == statefulSet && w.generation > 1 {
		return true // It has been scaled since.
	}
	var lastReady time.Time
	for _, p := range pods {
		if p.ready && p.readyChanged.After(lastReady) {
			lastReady = p.readyChanged
		}
	}
	if !first || w.kind == statefulSet {
		// Pods are made one after another here, and otherwise all at once.
		lastReady = lastReady.Add(lateJoin)
	}
	return countReady(pods) < int32(len(pods)) &&
		!slices.ContainsFunc(pods, func(p *pod) bool { return !p.ready && !p.wasReady && !p.created.After(lastReady) })
}

// earlier judges the revisions before current: with nothing known, the one that
// still serves; otherwise the known one and those that came and went unseen.
func (j *hearing) earlier(current revision) (verdicts []watchers.Verdict) {
	if j.known.Key == "" {
		if r, ok := j.mainstay(current); ok {
			return []watchers.Verdict{j.pastVerdict(r, rollout.Succeeded)}
		}
		return nil
	}
	knownNumber := parseNumber(j.known.Revision)
	for _, r := range j.history.turns(knownNumber, current.number) {
		switch finished := j.tookOver(r); {
		case r.number > knownNumber && finished, r.number == knownNumber && finished && !j.known.State.Final() && !j.known.State.Bad():
			verdicts = append(verdicts, j.pastVerdict(r, rollout.Succeeded))
		case r.number > knownNumber:
			verdicts = append(verdicts, j.pastVerdict(r, rollout.Progressing))
		}
	}
	return verdicts
}

// turns returns a revision for each number in [from, to) that is remembered. One
// that has been restored since appears as it was then, without its pods.
func (h history) turns(from, to int64) (turns history) {
	if from == 0 {
		return nil
	}
	for _, r := range h {
		for i, number := range r.formerly {
			turns = append(turns, revision{number: number, formerly: r.formerly[:i], restored: i > 0, created: r.created, template: r.template})
		}
		turns = append(turns, r)
	}
	turns = slices.DeleteFunc(turns, func(r revision) bool { return r.number < from || r.number >= to })
	slices.SortFunc(turns, func(a, b revision) int { return int(a.number - b.number) })
	return turns
}

func (j *hearing) pastVerdict(r revision, state rollout.State) watchers.Verdict {
	v := j.identify(r)
	j.describe(&v, r, "")
	total, ready := j.serving(r)
	v.State, v.Progress = state, rollout.Progress{Unit: unit, Desired: int(j.workload.counts.desired), Updated: int(total), Ready: int(ready)}
	if state == rollout.Succeeded {
		v.Progress.Desired = int(total)
	} else if v.Cause = j.diagnose(j.podsOf(r), nil, false); v.Cause != nil {
		v.State = rollout.Failing
	}
	return v
}

func (j *hearing) serving(r revision) (total, ready int32) {
	if j.workload.kind == deployment {
		return r.total, r.available
	}
	pods := j.podsOf(r)
	return int32(len(pods)), countReady(pods)
}

// mainstay returns the earlier revision with the most pods, if all of them are healthy.
func (j *hearing) mainstay(current revision) (best revision, ok bool) {
	var most int32
	for _, r := range j.history {
		if total, ready := j.serving(r); r.number < current.number && total > most {
			best, most, ok = r, total, ready == total
		}
	}
	return best, ok
}

// tookOver reports whether r had replaced all before it, and is healthy at full
// strength but for the pods that its successor takes down first.
func (j *hearing) tookOver(r revision) bool {
	for _, older := range j.history {
		if total, _ := j.serving(older); older.number < r.number && total > 0 {
			return false
		}
	}
	total, ready := j.serving(r)
	desired := j.workload.counts.desired
	return ready > 0 && ready == total && ready >= desired-max(desired/4, 1)
}
