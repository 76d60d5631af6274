package kubernetes

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// justBegun allows for timestamps in whole seconds, and for clocks that differ a little.
const justBegun = 5 * time.Second

// dossier is a workload's history, as read for one state of the workload.
type dossier struct {
	readFor *workload
	// history is nil if reading it is forbidden.
	history history
}

// serves reports whether the history need not be read again for w.
func (d *dossier) serves(w *workload) bool {
	switch {
	case d == nil || d.readFor.uid != w.uid || d.readFor.since != w.since:
		return false
	case d.history == nil, d.history.leadsTo(w) && d.history[len(d.history)-1].name != "":
		return true
	}
	// The template had no revision. A controller that makes one also writes to the workload.
	was := d.readFor
	return was.number == w.number && was.observed == w.observed && was.counts.updated == w.counts.updated &&
		(was.counts == w.counts || !w.strategy.paused)
}

// settled reports whether w can be judged by its own fields.
func settled(w *workload, known watchers.Known) bool {
	if known.Key == "" {
		return w.done() && w.number > 0 && !w.witnessed && (!w.strategy.paused || w.counts.updated > 0)
	}
	return known.State == rollout.Succeeded && !known.Probation && isKnown(known, w.template) && w.number == parseNumber(known.Revision)
}

func (s *session) observe(ctx context.Context, name rollout.Workload, known watchers.Known) (watchers.Observation, error) {
	w, d, err := s.cached(name)
	if err != nil {
		return watchers.Observation{}, err
	}
	if w == nil {
		s.close(name)
		return watchers.Observation{Gone: true}, nil
	}
	known = knownOf(w, known)
	if !w.current() && !announced(w, known) {
		return judge(snapshot{workload: w}, known, time.Now()), nil
	}
	if settled(w, known) {
		s.close(name)
		return judge(snapshot{workload: w}, known, time.Now()), nil
	}
	if !d.serves(w) {
		if d, err = s.readDossier(ctx, w, known); err != nil {
			return watchers.Observation{}, err
		}
		s.keep(name, d)
	}

	snap := snapshot{workload: w, history: d.history}
	o := judge(snap, known, time.Now())
	if len(o.Verdicts) == 0 {
		return o, nil
	}
	if !needsPods(w, known, o.Verdicts[len(o.Verdicts)-1]) || d.history == nil {
		s.evidence.release(name)
	} else {
		// News of a rollout that has just begun does not wait for its pods, which signal when they come.
		fresh := len(o.Verdicts) == 1 && o.Verdicts[0].Key != known.Key && (known.Key != "" || w.witnessed) &&
			time.Since(o.Verdicts[0].StartedAt) < justBegun
		if snap, err = s.evidence.gather(ctx, name, snap, !fresh); err != nil {
			return watchers.Observation{}, err
		}
		o = judge(snap, known, time.Now())
	}
	if endsNow(o.Verdicts[len(o.Verdicts)-1], known) {
		o.LookAgain = time.Now().Add(time.Second)
	}
	return o, nil
}

// endsNow reports whether v ends a rollout. Only the next look then shows whether probation has begun, or the pods can be let go.
func endsNow(v watchers.Verdict, known watchers.Known) bool {
	return v.State.Final() && (v.Key != known.Key || v.State != known.State)
}

// needsPods reports whether pods could change v, a verdict from counts alone.
func needsPods(w *workload, known watchers.Known, v watchers.Verdict) bool {
	switch {
	case w.counts.desired == 0:
		return false
	case v.Key == known.Key:
		return !known.State.Final() || known.Probation
	}
	return v.State != rollout.Succeeded || known.Key != "" || w.witnessed
}

func (s *session) cached(name rollout.Workload) (*workload, *dossier, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sc := s.holder(name)
	if sc == nil {
		return nil, nil, fmt.Errorf("%ss in namespace %s have not been listed", name.Kind, name.Namespace)
	}
	return sc.workloads[types.NamespacedName{Namespace: name.Namespace, Name: name.Name}], s.dossiers[name], nil
}

// keep stores a dossier, and notes in the cache the number that it gives a StatefulSet or DaemonSet.
func (s *session) keep(name rollout.Workload, d *dossier) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dossiers[name] = d
	sc := s.holder(name)
	w := sc.workloads[keyOf(d.readFor)]
	if w != nil && w.kind != deployment && d.serves(w) && d.history.leadsTo(w) {
		numbered := *w
		numbered.number = d.history[len(d.history)-1].number
		sc.workloads[keyOf(w)] = &numbered
	}
}

func (s *session) close(name rollout.Workload) {
	s.evidence.release(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.dossiers, name)
}

func (s *session) readDossier(ctx context.Context, w *workload, known watchers.Known) (*dossier, error) {
	q := w.related(w.kind.revisions())
	sources, err := s.api.promptSources(ctx, w)
	switch {
	case apierrors.IsForbidden(err):
		s.warnOnce(missingRight("list", q) + "; until then verdicts rest on counts alone")
		return &dossier{readFor: w}, nil
	case err != nil:
		return nil, s.api.explain(err, "list", q)
	}
	// Under Recreate a template gets its ReplicaSet only once the old pods are gone.
	begun := w.current() && w.strategy.recreate && (!w.strategy.paused || isKnown(known, w.template))
	if begun && len(sources) > 0 && sources[len(sources)-1].number == w.number &&
		!slices.ContainsFunc(sources, func(r source) bool { return r.runs(w) }) {
		object, err := s.read(ctx, s.nameOf(w))
		if err != nil {
			return nil, err
		}
		if trimWorkload(object).template == w.template {
			sources = append(sources, pending(w, templateOf(object), sources))
		}
	}
	return &dossier{readFor: w, history: historyOf(sources)}, nil
}
