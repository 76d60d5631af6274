package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollcall/rollcall/internal/loop"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
	"github.com/rollcall/rollcall/watchers/kubernetes/custom"
)

// lookForEvery is how often a cluster is asked for a kind that it does not have.
const lookForEvery = 20 * time.Second

// visit follows one custom kind for one session, whose lock guards it.
type visit struct {
	*session
	guest   *guest
	restart context.CancelFunc
	// members are by the namespace that was listed, in which "" stands for all.
	members map[string]map[types.NamespacedName]member
	// misses counts the times in a row that the cluster did not have the kind.
	misses int
	// began is true once the kind has been looked for. Of its feeds, unheard have
	// yet to succeed or fail, and working are watching.
	began            bool
	unheard, working map[string]bool
	// files are kept for the Owners that are not settled.
	files map[rollout.Workload]file
}

// file is a lineage, as read for one state of its Owner.
type file struct {
	lineage
	stamp string
}

func (v *visit) heard() bool { return v.began && len(v.unheard) == 0 }

func (v *visit) followed() bool { return len(v.working) > 0 }

func (v *visit) run() {
	for v.ctx.Err() == nil {
		ctx, cancel := context.WithCancel(v.ctx)
		v.mu.Lock()
		v.restart = cancel
		v.mu.Unlock()
		loop.Sleep(ctx, v.round(ctx))
		cancel()
	}
}

// round looks for the kind, and follows it for as long as it is there. It returns how long to wait before the next.
func (v *visit) round(ctx context.Context) time.Duration {
	at, err := v.guest.locate(ctx, v.api)
	var places []string
	if err == nil {
		places, err = v.placesFor(ctx, at)
	}
	if ctx.Err() != nil {
		return 0
	}
	v.begin(places, err)
	switch {
	case errors.Is(err, watchers.ErrNotFound):
		return lookForEvery
	case err != nil:
		return reconnect.Cap
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var feeds sync.WaitGroup
	for _, namespace := range places {
		q := query{resource: at.resource, namespace: namespace}
		f := feed[member]{
			api: v.api, query: q, trim: v.guest.trim,
			replace: func(_ context.Context, all []member) error { v.fill(namespace, all); return nil },
			put:     func(m member) { v.file(namespace, m, true) },
			remove:  func(m member) { v.file(namespace, m, false) },
			health: func(err error) {
				if v.hear(q, err); apierrors.IsNotFound(err) {
					stop() // Its CRD, or this version of it, has been removed.
				}
			},
		}
		feeds.Go(func() { f.run(ctx) })
	}
	feeds.Wait()
	return time.Second
}

// placesFor settles for the context's own namespace, if that may be listed and the whole cluster may not.
func (v *visit) placesFor(ctx context.Context, at location) ([]string, error) {
	if at.namespaced && len(v.namespaces) == 0 {
		for _, namespace := range []string{"", v.home} {
			if allowed, err := v.api.allows(ctx, "list", at.resource, namespace); allowed || err != nil {
				return []string{namespace}, err
			}
		}
	}
	return at.places(v.platform), nil
}

// begin takes the outcome of looking for the kind.
func (v *visit) begin(places []string, err error) {
	absent := errors.Is(err, watchers.ErrNotFound)
	if absent {
		// Counted first, so that no look takes the empty lists below for deletions.
		v.mu.Lock()
		v.misses++
		v.mu.Unlock()
	}
	if absent && v.misses == 1 {
		// With none listed now, those that come with the CRD are news, and not history.
		for _, namespace := range v.places() {
			v.fill(namespace, nil)
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.began, v.unheard, v.working = true, map[string]bool{}, map[string]bool{}
	switch {
	case absent:
		if v.guest.configured {
			v.warnOnce(v.guest.absence())
		}
	case err == nil:
		maps.DeleteFunc(v.members, func(namespace string, _ map[types.NamespacedName]member) bool {
			return v.misses > 0 || !slices.Contains(places, namespace)
		})
		v.misses = 0
	case v.guest.configured:
		v.warnOnce(fmt.Sprintf("cannot look for kind %s: %v", v.guest.Title, err))
	}
	for _, namespace := range places {
		v.unheard[namespace] = true
	}
	v.tell()
}

// hear takes a feed's health.
func (v *visit) hear(q query, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.unheard, q.namespace)
	delete(v.working, q.namespace)
	var answer apierrors.APIStatus
	switch {
	case err == nil:
		v.working[q.namespace] = true
	case errors.As(err, &answer) && !apierrors.IsNotFound(err):
		v.warnOnce(fmt.Sprintf("%v; until then kind %s is not followed", v.api.explain(err, "list and watch", q), v.guest.Title))
	}
	v.tell()
}

func (v *visit) fill(namespace string, all []member) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.members == nil {
		v.members, v.files = map[string]map[types.NamespacedName]member{}, map[rollout.Workload]file{}
	}
	old := v.members[namespace]
	v.members[namespace] = make(map[types.NamespacedName]member, len(all))
	names := make([]rollout.Workload, len(all))
	for i, m := range all {
		delete(old, keyOf(m.workload))
		v.members[namespace][keyOf(m.workload)], names[i] = m, v.nameOf(m.workload)
	}
	v.sink.Listed(watchers.Scope{Kind: v.guest.Name, Namespace: namespace}, names)
	for _, gone := range old {
		v.sink.Changed(v.nameOf(gone.workload))
	}
}

func (v *visit) file(namespace string, m member, present bool) {
	v.mu.Lock()
	if delete(v.members[namespace], keyOf(m.workload)); present {
		v.members[namespace][keyOf(m.workload)] = m
	}
	v.mu.Unlock()
	v.sink.Changed(v.nameOf(m.workload))
}

func (v *visit) member(name rollout.Workload) (member, file, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	members := v.members[name.Namespace]
	if members == nil {
		members = v.members[""]
	}
	// A server that is starting may not know its CRDs yet, so one miss shows no deletion.
	if members == nil || v.misses == 1 {
		return member{}, file{}, fmt.Errorf("kind %s has not been listed", v.guest.Title)
	}
	return members[types.NamespacedName{Namespace: name.Namespace, Name: name.Name}], v.files[name], nil
}

func (v *visit) observe(ctx context.Context, name rollout.Workload, known watchers.Known) (watchers.Observation, error) {
	m, f, err := v.member(name)
	if err != nil {
		return watchers.Observation{}, err
	}
	if m.workload == nil {
		v.dismiss(name)
		return watchers.Observation{Gone: true}, nil
	}
	j := &hearing{snapshot: snapshot{workload: m.workload}, known: knownOf(m.workload, known)}
	owner, unsettled := m.resource.(custom.Owner)
	if unsettled = unsettled && !owner.Settled(j.known); !unsettled {
		v.dismiss(name)
		f = file{}
	} else if f, err = v.investigate(ctx, name, j, f, string(m.uid)+owner.Stamp()); err != nil {
		return watchers.Observation{}, err
	}

	j.now = time.Now()
	found := m.resource.Judge(f.evidence(j), j.known, j.now)
	o := m.observation()
	if o.Held, o.Verdicts = found.Held, found.Verdicts; found.Current {
		o.Version.Generation = uint64(m.resource.Generation())
	}
	for _, verdict := range o.Verdicts {
		if verdict.Description != nil {
			verdict.Description.Origin.Owner = m.authorship.owner
		}
	}
	if n := len(o.Verdicts); unsettled && n > 0 && endsNow(o.Verdicts[n-1], j.known) {
		j.lookAgainAt(j.now.Add(time.Second))
	}
	o.LookAgain = j.lookAgain
	return o, nil
}

// investigate gives j an Owner's revisions and pods.
func (v *visit) investigate(ctx context.Context, name rollout.Workload, j *hearing, f file, stamp string) (_ file, err error) {
	if f.stamp != stamp {
		q := j.workload.related(replicaSets)
		all, err := v.guest.replicaSets(ctx, v.api, j.workload)
		switch f = (file{stamp: stamp}); {
		case apierrors.IsForbidden(err):
			v.warnOnce(missingRight("list", q) + "; until then verdicts rest on counts alone")
		case err != nil:
			return f, v.api.explain(err, "list", q)
		default:
			f.lineage = lineageOf(all)
		}
		v.mu.Lock()
		v.files[name] = f
		v.mu.Unlock()
	}
	if j.history = f.history; len(f.history) > 0 {
		j.snapshot, err = v.evidence.gather(ctx, name, j.snapshot, true)
	}
	return f, err
}

func (v *visit) dismiss(name rollout.Workload) {
	v.evidence.release(name)
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.files, name)
}
