package tracker

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/robfig/cron/v3"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/keymutex"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

const (
	workers     = 16
	lookTimeout = 20 * time.Second
	// countsEvery is how often a rollout's counts are saved while nothing else changes.
	countsEvery = 500 * time.Millisecond
)

// term is one spell of leading a cluster. It is the platform's Sink.
type term struct {
	*Tracker
	census *census
	queue  workqueue.TypedRateLimitingInterface[rollout.Workload]
	// locks keep a look and an action on one workload apart.
	locks keymutex.KeyMutex
	// sightsDue wakes the saving of first sights.
	sightsDue chan struct{}
}

// lead follows the cluster from its stored state until ctx ends.
func (t *Tracker) lead(ctx context.Context, relist cron.Schedule) error {
	cluster, err := t.register(ctx)
	if err != nil {
		return err
	}
	tm := &term{
		Tracker: t, census: newCensus(cluster.Sights), locks: keymutex.NewHashed(1024), sightsDue: make(chan struct{}, 1),
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[rollout.Workload](20*time.Millisecond, 5*time.Second)),
	}
	var running sync.WaitGroup
	defer running.Wait()
	defer tm.queue.ShutDown()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := tm.load(ctx); err != nil {
		return err
	}
	if err := errors.Join(t.serveIdentity(ctx), tm.serve(ctx)); err != nil {
		return err
	}
	t.term.Store(tm)
	defer t.term.Store(nil)
	defer inView.DeleteLabelValues(t.Cluster)
	inView.WithLabelValues(t.Cluster).Set(0)

	for range workers {
		running.Go(func() { tm.work(ctx) })
	}
	running.Go(func() { tm.saveSights(ctx) })
	schedule := cron.New()
	schedule.Schedule(relist, cron.FuncJob(t.Platform.Relist))
	schedule.Start()
	defer schedule.Stop()
	t.Platform.Watch(ctx, tm)
	return nil
}

// register puts the cluster on the hub's roster.
func (t *Tracker) register(ctx context.Context) (record.Cluster, error) {
	cluster, _, err := store.Clusters(t.Bus).Get(ctx, bus.Key(t.Cluster))
	if errors.Is(err, bus.ErrNotFound) {
		cluster = record.Cluster{Name: t.Cluster}
		_, err = store.Clusters(t.Bus).Put(ctx, bus.Key(t.Cluster), cluster, 0)
	}
	return cluster, err
}

// load counts the stored workloads, and publishes what they still owe without
// waiting for the cluster, which may be away.
func (t *term) load(ctx context.Context) error {
	return store.Records(t.Bus, t.Cluster).Each(ctx, func(_ string, rec record.Record, _ uint64) (err error) {
		t.census.record(rec.Workload, standing{rest: restOf(&rec, t.machine(&rec).known())})
		if len(rec.Outbox) > 0 {
			_, err = openLedger(ctx, t.Bus, rec.Workload)
		}
		return err
	})
}

// Listed implements watchers.Sink.
func (t *term) Listed(scope watchers.Scope, workloads []rollout.Workload) {
	// Where there are replicas, a deposed leader may have made one last write.
	relisted := !t.Bus.Embedded() && t.census.health().CaughtUp
	for _, w := range t.census.listed(scope, workloads, time.Now().UTC()) {
		if relisted {
			t.census.rouse(w)
		}
		t.queue.Add(w)
	}
	t.wakeSights()
}

// Changed implements watchers.Sink.
func (t *term) Changed(w rollout.Workload) { t.queue.Add(w) }

// Sight implements watchers.Sink.
func (t *term) Sight(err error) {
	switch {
	case !t.census.sight(err, time.Now().UTC()):
	case err != nil:
		inView.WithLabelValues(t.Cluster).Set(0)
		t.Log.Error("cannot see the cluster: " + err.Error())
	default:
		inView.WithLabelValues(t.Cluster).Set(1)
		t.Log.Info("following the cluster")
	}
}

func (t *term) work(ctx context.Context) {
	for {
		w, closed := t.queue.Get()
		if closed || ctx.Err() != nil {
			return
		}
		again, err := t.look(ctx, w)
		switch {
		case err == nil:
			t.queue.Forget(w)
			if !again.IsZero() {
				t.queue.AddAfter(w, time.Until(again))
			}
		case ctx.Err() == nil:
			lookErrors.WithLabelValues(t.Cluster).Inc()
			// The first few retries are routine, and one line is enough for the rest.
			if t.queue.NumRequeues(w) == 4 {
				t.Log.Warn("cannot judge a workload yet", "workload", w.String(), "error", err)
			}
			t.queue.AddRateLimited(w)
		}
		t.census.looked(w)
		t.queue.Done(w)
		t.wakeSights()
	}
}

// look brings one workload's record up to date, and says when to look again.
func (t *term) look(ctx context.Context, w rollout.Workload) (again time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	defer t.lock(w)()
	var obs watchers.Observation
	was := t.census.standing(w)
	if was.rest != nil {
		if obs, err = t.Platform.Observe(ctx, w, was.rest.known); err != nil || was.rest.outlasts(obs) {
			return again, err
		}
	}
	l, err := t.open(ctx, w)
	if err != nil {
		return again, err
	}
	before, version := encode(l.Record), l.Version
	firstSight, preexisting := t.census.origin(w)
	l.Preexisting = l.Preexisting || l.isNew() && preexisting
	m := t.machine(&l.Record)
	m.firstSight = firstSight
	if was.rest == nil || was.rest.known != m.known() {
		if obs, err = t.Platform.Observe(ctx, w, m.known()); err != nil {
			return again, err
		}
	}
	m.now = time.Now().UTC()
	m.observe(obs)

	onlyCounts := l.Version == version && len(l.Outbox) == 1 && !l.Outbox[0].StateChanged && l.Outbox[0].Note == nil
	switch due := was.savedAt.Add(countsEvery); {
	case obs.Gone && l.isNew():
		t.census.forget(w)
		return again, nil
	case obs.Gone && m.now.Sub(l.GoneAt) > t.ForgetAfter:
		t.census.forget(w)
		return again, l.delete(ctx)
	case slices.Equal(before, encode(l.Record)):
	case onlyCounts && m.now.Before(due):
		return due, nil
	default:
		if err := l.commit(ctx); err != nil {
			return again, err
		}
		was.savedAt = m.now
	}
	if !l.isNew() {
		t.census.record(w, standing{was.savedAt, restOf(&l.Record, m.known())})
	}
	return m.again, nil
}

// open reads a record in order to change it. The caller holds the workload's lock.
func (t *term) open(ctx context.Context, w rollout.Workload) (*ledger, error) {
	t.census.rouse(w)
	return openLedger(ctx, t.Bus, w)
}

func (t *term) machine(rec *record.Record) *machine {
	return &machine{Timing: t.Timing, rec: rec, now: time.Now().UTC(), frozen: func(w rollout.Workload, labels map[string]string) *rollout.Freeze {
		return t.Freezes.Seen(time.Now()).On(w, labels)
	}}
}

func (t *term) lock(w rollout.Workload) (unlock func()) {
	key := w.String()
	t.locks.LockKey(key)
	return func() { _ = t.locks.UnlockKey(key) }
}

func (t *term) wakeSights() {
	select {
	case t.sightsDue <- struct{}{}:
	default:
	}
}

func (t *term) saveSights(ctx context.Context) {
	clusters, key := store.Clusters(t.Bus), bus.Key(t.Cluster)
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.sightsDue:
		}
		sights := t.census.sightsToSave()
		if sights == nil {
			continue
		}
		_, revision, err := clusters.Get(ctx, key)
		if err == nil {
			_, err = clusters.Put(ctx, key, record.Cluster{Name: t.Cluster, Sights: sights}, revision)
		}
		if err != nil {
			time.AfterFunc(time.Second, t.wakeSights)
			continue
		}
		t.census.savedSights(len(sights))
	}
}
