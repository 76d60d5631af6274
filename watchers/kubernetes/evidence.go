package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollcall/rollcall/rollout"
)

// evidence watches the pods and events of each namespace in which some workload needs them.
type evidence struct {
	*platform
	ctx     context.Context
	changed func(rollout.Workload)
	feeds   sync.WaitGroup

	mu     sync.Mutex
	scenes map[string]*scene
}

// scene is one namespace. The lock of its evidence guards it.
type scene struct {
	namespace string
	ctx       context.Context
	stop      context.CancelFunc
	// creators says whose pods each workload needs, and interested is the reverse.
	creators   map[rollout.Workload][]types.UID
	interested map[types.UID]rollout.Workload

	// pods are grouped by creator, and creatorOf leads from a pod to its group.
	pods      groups[*pod]
	creatorOf map[types.UID]types.UID
	// podsErr is why pods cannot be followed, and podsKnown is true while they are.
	podsErr   error
	podsKnown bool
	// events are grouped by what they are about, for each field selector that is watched.
	events map[string]groups[*event]
	// heard are closed once pods and warnings have been listed, or have failed to be.
	heard []chan struct{}
}

// groups holds objects by their own UID, under the UID of another.
type groups[T any] map[types.UID]map[types.UID]T

func (g groups[T]) put(group, uid types.UID, item T) {
	if g[group] == nil {
		g[group] = map[types.UID]T{}
	}
	g[group][uid] = item
}

func (g groups[T]) remove(group, uid types.UID) {
	if delete(g[group], uid); len(g[group]) == 0 {
		delete(g, group)
	}
}

func newEvidence(ctx context.Context, p *platform, changed func(rollout.Workload)) *evidence {
	return &evidence{platform: p, ctx: ctx, changed: changed, scenes: map[string]*scene{}}
}

// wait returns when every feed has stopped. It is called after the context has ended.
func (e *evidence) wait() {
	e.mu.Lock()
	clear(e.scenes) // Taking the lock also lets a feed that is starting be counted.
	e.mu.Unlock()
	e.feeds.Wait()
}

// gather adds pods and events to s, and signals changes to them until release.
// If patient, it waits for the namespace's first list.
func (e *evidence) gather(ctx context.Context, name rollout.Workload, s snapshot, patient bool) (snapshot, error) {
	var creators []types.UID
	for _, r := range s.history {
		if r.creator != "" && !slices.Contains(creators, r.creator) {
			creators = append(creators, r.creator)
		}
	}
	sc := e.join(name, creators)
	if patient {
		for _, heard := range sc.heard {
			select {
			case <-heard:
			case <-sc.ctx.Done():
				return s, sc.ctx.Err()
			case <-ctx.Done():
				return s, ctx.Err()
			}
		}
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if patient && sc.podsErr != nil && !apierrors.IsForbidden(sc.podsErr) {
		// Without them a fault would seem to have cleared, or to last.
		return s, fmt.Errorf("cannot follow pods: %w", e.api.explain(sc.podsErr, "watch", query{resource: pods}))
	}
	s.podsKnown, s.events = sc.podsKnown, map[types.UID][]*event{}
	collect := func(about types.UID) {
		for _, group := range sc.events {
			if len(group[about]) > 0 {
				s.events[about] = slices.AppendSeq(s.events[about], maps.Values(group[about]))
			}
		}
	}
	for _, creator := range creators {
		collect(creator)
		if s.podsKnown {
			s.pods = slices.AppendSeq(s.pods, maps.Values(sc.pods[creator]))
		}
	}
	slices.SortFunc(s.pods, func(a, b *pod) int { return cmp.Compare(a.name, b.name) })
	for _, p := range s.pods {
		collect(p.uid)
		if p.unschedulable != "" {
			e.followEvents(sc, "reason="+triggeredScaleUp)
			e.followEvents(sc, "reason="+nominated)
		}
	}
	return s, nil
}

func (e *evidence) join(name rollout.Workload, creators []types.UID) *scene {
	e.mu.Lock()
	defer e.mu.Unlock()
	sc := e.scenes[name.Namespace]
	if sc == nil {
		sc = &scene{
			namespace: name.Namespace, creators: map[rollout.Workload][]types.UID{}, interested: map[types.UID]rollout.Workload{},
			events: map[string]groups[*event]{},
		}
		sc.ctx, sc.stop = context.WithCancel(e.ctx)
		sc.heard = []chan struct{}{e.followPods(sc), e.followEvents(sc, "type=Warning")}
		e.scenes[name.Namespace] = sc
	}
	sc.leave(name)
	sc.creators[name] = creators
	for _, creator := range creators {
		sc.interested[creator] = name
	}
	return sc
}

func (sc *scene) leave(name rollout.Workload) {
	for _, creator := range sc.creators[name] {
		delete(sc.interested, creator)
	}
	delete(sc.creators, name)
}

// release ends a workload's interest, and with the last one the namespace's watches.
func (e *evidence) release(name rollout.Workload) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if sc := e.scenes[name.Namespace]; sc != nil {
		if sc.leave(name); len(sc.creators) == 0 {
			sc.stop()
			delete(e.scenes, name.Namespace)
		}
	}
}

// shelf says how one feed's objects are filed. Its functions run under the lock.
type shelf[T any] struct {
	clear func()
	// file adds or removes an object, and returns the creator that it bears on.
	file   func(item T, present bool) types.UID
	health func(error)
}

// start runs a feed for as long as its scene lasts. The channel is closed at the
// first list or failure. The caller holds the lock.
func start[T any](e *evidence, sc *scene, f feed[T], sh shelf[T]) chan struct{} {
	heard := make(chan struct{})
	hear := sync.OnceFunc(func() { close(heard) })
	signalAll := func() {
		for name := range sc.creators {
			e.changed(name)
		}
	}
	update := func(item T, present bool) {
		e.mu.Lock()
		defer e.mu.Unlock()
		if name, ok := sc.interested[sh.file(item, present)]; ok {
			e.changed(name)
		}
	}
	f.api = e.api
	f.put, f.remove = func(item T) { update(item, true) }, func(item T) { update(item, false) }
	f.replace = func(_ context.Context, all []T) error {
		e.mu.Lock()
		defer e.mu.Unlock()
		sh.clear()
		for _, item := range all {
			sh.file(item, true)
		}
		sh.health(nil)
		signalAll()
		hear()
		return nil
	}
	failed := false
	f.health = func(err error) {
		if apierrors.IsForbidden(err) {
			e.warnOnce(missingRight("list and watch", f.query) + "; until then some causes of failure go unseen")
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		sh.health(err)
		if failed && err == nil {
			signalAll()
		}
		failed = err != nil
		hear()
	}
	if sc.ctx.Err() == nil {
		e.feeds.Go(func() { f.run(sc.ctx) })
	}
	return heard
}

func (e *evidence) followPods(sc *scene) chan struct{} {
	return start(e, sc, feed[*pod]{query: query{resource: pods, namespace: sc.namespace}, trim: trimPod}, shelf[*pod]{
		clear: func() { sc.pods, sc.creatorOf = groups[*pod]{}, map[types.UID]types.UID{} },
		file: func(p *pod, present bool) types.UID {
			// A pod that is relabelled loses its creator.
			before := sc.creatorOf[p.uid]
			sc.pods.remove(before, p.uid)
			delete(sc.creatorOf, p.uid)
			if present && p.creator != "" {
				sc.pods.put(p.creator, p.uid, p)
				sc.creatorOf[p.uid] = p.creator
			}
			return cmp.Or(p.creator, before)
		},
		health: func(err error) { sc.podsErr, sc.podsKnown = err, err == nil },
	})
}

// followEvents does nothing if the selector is followed already.
func (e *evidence) followEvents(sc *scene, selector string) chan struct{} {
	if sc.events[selector] != nil {
		return nil
	}
	filed := groups[*event]{}
	sc.events[selector] = filed
	return start(e, sc, feed[*event]{query: query{resource: events, namespace: sc.namespace, fields: selector}, trim: trimEvent}, shelf[*event]{
		clear: func() { clear(filed) },
		file: func(ev *event, present bool) types.UID {
			switch {
			case ev == nil:
				return ""
			case present:
				filed.put(ev.about, ev.uid, ev)
			default:
				filed.remove(ev.about, ev.uid)
			}
			return cmp.Or(sc.creatorOf[ev.about], ev.about)
		},
		health: func(error) {},
	})
}
