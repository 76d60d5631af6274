package kubernetes

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// session is one run of Watch: the cache of workloads and the feeds that fill it.
type session struct {
	*platform
	ctx      context.Context
	sink     watchers.Sink
	evidence *evidence
	scopes   []*scope
	// visits follow the custom kinds, by Workload.Kind.
	visits map[string]*visit

	mu sync.Mutex
	// dossiers are kept for the workloads that are not settled.
	dossiers map[rollout.Workload]*dossier
}

// scope is the workloads of one kind in one namespace, or in all. The session's lock guards it.
type scope struct {
	kind      kind
	namespace string
	// workloads is nil until the first complete list.
	workloads map[types.NamespacedName]*workload
	// heard is true once the feed has succeeded or failed, and err is its last failure.
	heard, denied bool
	err           error
	restart       context.CancelFunc
}

func newSession(ctx context.Context, p *platform, sink watchers.Sink) *session {
	s := &session{platform: p, ctx: ctx, sink: sink, dossiers: map[rollout.Workload]*dossier{}}
	s.evidence = newEvidence(ctx, p, sink.Changed)
	s.visits = map[string]*visit{}
	for name, g := range p.guests {
		s.visits[name] = &visit{session: s, guest: g, restart: func() {}}
	}
	for _, k := range slices.Sorted(maps.Keys(kinds)) {
		for _, namespace := range p.places() {
			s.scopes = append(s.scopes, &scope{kind: k, namespace: namespace, restart: func() {}})
		}
	}
	return s
}

func (s *session) run() {
	var feeds sync.WaitGroup
	for _, sc := range s.scopes {
		feeds.Go(func() {
			for s.ctx.Err() == nil {
				s.follow(sc)
			}
		})
	}
	for _, v := range s.visits {
		feeds.Go(v.run)
	}
	feeds.Wait()
	s.evidence.wait()
}

func (s *session) relist() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sc := range s.scopes {
		sc.restart()
	}
	for _, v := range s.visits {
		v.restart()
	}
}

// follow feeds a scope until it is restarted.
func (s *session) follow(sc *scope) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	s.mu.Lock()
	sc.restart = cancel
	q := query{resource: sc.kind.resource(), namespace: sc.namespace}
	s.mu.Unlock()
	f := feed[*workload]{
		api: s.api, query: q, trim: trimWorkload,
		replace: func(ctx context.Context, all []*workload) error {
			if err := s.number(ctx, sc.kind, q.namespace, all); err != nil {
				return err
			}
			return s.replace(ctx, sc, all)
		},
		put:    func(w *workload) { s.put(sc, w) },
		remove: func(w *workload) { s.remove(sc, w) },
		health: func(err error) { s.report(sc, q, err) },
	}
	f.run(ctx)
}

// number gives StatefulSets and DaemonSets their revision numbers, which they
// do not bear themselves, with one list for all of them.
func (s *session) number(ctx context.Context, k kind, namespace string, all []*workload) error {
	if k == deployment || len(all) == 0 {
		return nil
	}
	newest := map[types.UID]revision{}
	_, _, err := list(ctx, s.api, query{resource: controllerRevisions, namespace: namespace}, func(object runtime.Object) struct{} {
		if r := trimRevision(object); r.number > newest[r.owner].number {
			newest[r.owner] = r.revision
		}
		return struct{}{}
	})
	if apierrors.IsForbidden(err) {
		return nil // Each workload asks in its own namespace instead.
	}
	for _, w := range all {
		if r := newest[w.uid]; r.runs(w) {
			w.number = r.number
		}
	}
	return err
}

func keyOf(w *workload) types.NamespacedName {
	return types.NamespacedName{Namespace: w.namespace, Name: w.name}
}

// inherit carries over what only the cache knows. After a gap, a template that
// looks the same may have been away and come back.
func (w *workload) inherit(old *workload, gap bool) {
	if old == nil || old.uid != w.uid {
		w.witnessed = !gap
		return
	}
	w.witnessed = old.witnessed
	if old.template == w.template && (!gap || old.generation == w.generation) {
		w.since, w.number = old.since, cmp.Or(w.number, old.number)
	}
}

func (s *session) replace(ctx context.Context, sc *scope, all []*workload) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err // A newer list may have begun.
	}
	old := sc.workloads
	sc.workloads = make(map[types.NamespacedName]*workload, len(all))
	names := make([]rollout.Workload, len(all))
	for i, w := range all {
		w.inherit(old[keyOf(w)], true)
		delete(old, keyOf(w))
		sc.workloads[keyOf(w)], names[i] = w, s.nameOf(w)
	}
	s.sink.Listed(watchers.Scope{Kind: string(sc.kind), Namespace: sc.namespace}, names)
	for _, gone := range old {
		s.sink.Changed(s.nameOf(gone))
	}
	return nil
}

func (s *session) put(sc *scope, w *workload) {
	s.mu.Lock()
	w.inherit(sc.workloads[keyOf(w)], false)
	sc.workloads[keyOf(w)] = w
	s.mu.Unlock()
	s.sink.Changed(s.nameOf(w))
}

func (s *session) remove(sc *scope, w *workload) {
	s.mu.Lock()
	delete(sc.workloads, keyOf(w))
	s.mu.Unlock()
	s.sink.Changed(s.nameOf(w))
}

// report takes a feed's health, and tells the sink of the cluster's.
func (s *session) report(sc *scope, q query, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	denied := apierrors.IsForbidden(err)
	if denied && sc.namespace == "" && sc.workloads == nil {
		s.warnOnce(missingRight("list", q) + "; until then and a restart, it follows them only in namespace " + s.home)
		sc.namespace = s.home
		sc.restart()
		return
	}
	sc.heard, sc.denied, sc.err = true, denied, nil
	if err != nil {
		sc.err = s.api.explain(err, "list and watch", q)
	}
	s.tell()
}

// tell gives the sink the cluster's health. Trouble with a custom kind is no part of that. The caller holds the lock.
func (s *session) tell() {
	followed, waiting := false, false
	for _, v := range s.visits {
		followed, waiting = followed || v.followed(), waiting || !v.heard()
	}
	for _, other := range s.scopes {
		if other.err != nil && !other.denied {
			s.sink.Sight(other.err)
			return
		}
		followed, waiting = followed || other.heard && other.err == nil, waiting || !other.heard
	}
	switch {
	case waiting:
	case followed:
		for _, other := range s.scopes {
			if other.denied {
				s.warnOnce(other.err.Error())
			}
		}
		s.sink.Sight(nil)
	default:
		s.sink.Sight(s.scopes[slices.IndexFunc(s.scopes, func(sc *scope) bool { return sc.kind == deployment })].err)
	}
}

// holder returns the listed scope that w belongs in, or nil. The caller holds the lock.
func (s *session) holder(w rollout.Workload) *scope {
	for _, sc := range s.scopes {
		if sc.workloads != nil && (watchers.Scope{Kind: string(sc.kind), Namespace: sc.namespace}).Holds(w) {
			return sc
		}
	}
	return nil
}
