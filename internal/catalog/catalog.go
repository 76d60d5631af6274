// Package catalog is the hub's read side: a small index of every workload, in
// memory, over records and history that stay in the store.
package catalog

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/rollout"
)

// Entry is enough of a workload to find, filter and sort it. It is never changed once made.
type Entry struct {
	Workload rollout.Workload
	Labels   map[string]string
	Gone     bool
	// AutoRollback is the workload's own preference.
	AutoRollback string
	// The rest is of its latest rollout, and zero until it has one.
	ID        rollout.ID
	State     rollout.State
	StartedAt time.Time
	EndedAt   time.Time
	BadSince  time.Time
	Announced bool
	Relapsed  bool
	// PlatformIDs are those of its recent rollouts.
	PlatformIDs []string
}

// Unsettled reports whether the latest rollout is in flight, or has failed and not been replaced.
func (e *Entry) Unsettled() bool {
	return e.Announced && !e.Gone && (!e.State.Final() || e.State == rollout.Failed)
}

func entryOf(rec *record.Record) *Entry {
	e := &Entry{Workload: rec.Workload, Gone: !rec.GoneAt.IsZero(), AutoRollback: rec.Preferences.AutoRollback}
	if rec.Current == nil {
		return e
	}
	r := rec.Current.Rollout
	e.Labels, e.ID, e.State, e.StartedAt, e.Announced, e.Relapsed = r.Labels, r.ID, r.State, r.StartedAt, r.Transition > 0, r.Relapse != nil
	e.EndedAt, e.BadSince = r.EndedAt, rec.Current.BadSince
	for _, o := range rec.Outcomes() {
		if o.PlatformID != "" {
			e.PlatformIDs = append(e.PlatformIDs, o.PlatformID)
		}
	}
	return e
}

// Catalog follows the store. It is safe for concurrent use.
type Catalog struct {
	bus    *bus.Bus
	wanted func(cluster string) bool
	kinds  map[string]string
	ready  chan struct{}

	mu        sync.RWMutex
	entries   map[string]*Entry
	unsettled map[string]*Entry
	// changes has a channel for each record that is waited on, closed when it next changes.
	changes map[string]chan struct{}
}

// New returns a catalog of the wanted clusters. kinds maps what people type to a kind.
func New(b *bus.Bus, wanted func(cluster string) bool, kinds map[string]string) *Catalog {
	return &Catalog{
		bus: b, wanted: wanted, kinds: kinds, ready: make(chan struct{}),
		entries: map[string]*Entry{}, unsettled: map[string]*Entry{}, changes: map[string]chan struct{}{},
	}
}

// Run keeps the catalog current until ctx ends.
func (c *Catalog) Run(ctx context.Context) error {
	return store.AllRecords(c.bus).Watch(ctx, c.put, func() { close(c.ready) })
}

// Ready is closed once Run has caught up.
func (c *Catalog) Ready() <-chan struct{} { return c.ready }

func (c *Catalog) put(key string, rec *record.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.entries, key)
	delete(c.unsettled, key)
	if rec != nil && c.wanted(rec.Workload.Cluster) {
		e := entryOf(rec)
		c.entries[key] = e
		if e.Unsettled() {
			c.unsettled[key] = e
		}
	}
	if changed, ok := c.changes[key]; ok {
		close(changed)
		delete(c.changes, key)
	}
}

// Filter selects entries. It must be quick, and must not call the catalog.
type Filter func(*Entry) bool

// Select returns the entries that pass keep, in no order.
func (c *Catalog) Select(keep Filter) []*Entry { return c.pick(c.entries, keep) }

// Entry returns a workload's entry, or nil if it has none.
func (c *Catalog) Entry(w rollout.Workload) *Entry {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.entries[store.RecordKey(w)]
}

// Unsettled returns the entries that are, at a cost that does not depend on the rest.
func (c *Catalog) Unsettled() []*Entry {
	return c.pick(c.unsettled, func(*Entry) bool { return true })
}

func (c *Catalog) pick(from map[string]*Entry, keep Filter) (entries []*Entry) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, e := range from {
		if keep(e) {
			entries = append(entries, e)
		}
	}
	return entries
}

// Record reads a workload's record from the store.
func (c *Catalog) Record(ctx context.Context, w rollout.Workload) (record.Record, error) {
	rec, _, err := store.AllRecords(c.bus).Get(ctx, store.RecordKey(w))
	return rec, err
}

// Await returns a workload's record once it satisfies done, or as it stands after patience.
func (c *Catalog) Await(ctx context.Context, w rollout.Workload, patience time.Duration, done func(record.Record) bool) (record.Record, error) {
	giveUp := time.After(patience)
	for {
		changed := c.nextChange(store.RecordKey(w))
		rec, err := c.Record(ctx, w)
		if err != nil || done(rec) {
			return rec, err
		}
		select {
		case <-changed:
		case <-giveUp:
			return rec, nil
		case <-ctx.Done():
			return rec, ctx.Err()
		}
	}
}

func (c *Catalog) nextChange(key string) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.changes[key] == nil {
		c.changes[key] = make(chan struct{})
	}
	return c.changes[key]
}

// InFlight returns where each rollout under way stands.
func (c *Catalog) InFlight(ctx context.Context) (updates []record.Update, err error) {
	for _, e := range c.Unsettled() {
		rec, err := c.Record(ctx, e.Workload)
		if err != nil && !errors.Is(err, bus.ErrNotFound) {
			return nil, err
		}
		// One with an outbox has news on its way, which must not be overtaken.
		if rec.Current != nil && !rec.Current.Rollout.State.Final() && len(rec.Outbox) == 0 {
			updates = append(updates, rec.Update())
		}
	}
	return updates, nil
}
