package agent

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/loop"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/store"
)

const (
	askEvery = 2 * time.Second
	// askAgain is the interval while a cluster is not in view, so that answers are not marked stale for long after it is.
	askAgain  = 100 * time.Millisecond
	askWithin = 3 * time.Second
)

// Quiet is the fault of a cluster whose agent does not answer.
const Quiet = "its agent does not answer; check that the rollcall process for it is running and can reach NATS"

// Roster knows how well each cluster is seen, by asking its agent.
type Roster struct {
	bus    *bus.Bus
	wanted func(cluster string) bool

	mu     sync.Mutex
	health map[string]Health
}

// NewRoster returns a roster of the wanted clusters among those ever watched.
func NewRoster(b *bus.Bus, wanted func(cluster string) bool) *Roster {
	return &Roster{bus: b, wanted: wanted, health: map[string]Health{}}
}

// Run keeps the roster current until ctx ends.
func (r *Roster) Run(ctx context.Context) error {
	var askers sync.WaitGroup
	defer askers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	followed := map[string]bool{}
	return store.Clusters(r.bus).Watch(ctx, func(_ string, c *record.Cluster) {
		if c == nil || followed[c.Name] || !r.wanted(c.Name) {
			return
		}
		followed[c.Name] = true
		askers.Go(func() {
			for ctx.Err() == nil {
				if r.ask(ctx, c.Name).CaughtUp {
					loop.Sleep(ctx, askEvery)
				} else {
					loop.Sleep(ctx, askAgain)
				}
			}
		})
	}, func() {})
}

func (r *Roster) ask(ctx context.Context, cluster string) Health {
	asking, cancel := context.WithTimeout(ctx, askWithin)
	defer cancel()
	health, err := Of(cluster).Health.Call(asking, r.bus, struct{}{})
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.health[cluster]
	switch own := r.bus.Healthy(); {
	case own != nil:
		health = before.failing(own.Error(), true)
	case ctx.Err() != nil:
		health = Health{}
	case err != nil:
		health = before.failing(Quiet, false)
	}
	r.health[cluster] = health
	return health
}

// failing returns the health that follows h, given a fault. Time that the hub
// spent in trouble of its own is not held against the agent.
func (h Health) failing(fault string, own bool) Health {
	if h.Fault == "" || h.own != own {
		h.Since = time.Now()
	}
	return Health{Fault: fault, Since: h.Since, own: own}
}

// All returns each cluster's health as last heard.
func (r *Roster) All() map[string]Health {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.health)
}

// Announce reports each cluster once when it has been out of view for grace,
// and once when it is back, until ctx ends. Only one process runs it at a time.
func (r *Roster) Announce(ctx context.Context, grace time.Duration, log *slog.Logger) {
	lost := map[string]bool{}
	loop.Every(ctx, time.Second, func() {
		for cluster, h := range r.All() {
			isLost := h.Fault != "" && !h.own && time.Since(h.Since) >= grace
			if was, known := lost[cluster]; !isLost && !h.CaughtUp || known && was == isLost {
				continue
			}
			sight := record.Sight{Cluster: cluster, Fault: h.Fault, Since: h.Since}
			if !isLost {
				sight.Since = time.Now()
			}
			if err := r.announce(ctx, sight); err == nil {
				lost[cluster] = isLost
			} else if ctx.Err() == nil {
				log.Warn("cannot report on a cluster yet", "cluster", cluster, "error", err)
			}
		}
	})
}

// announcement is stored before it is sent, so that a repeat after a crash is the same Sight.
type announcement struct {
	Sight record.Sight `json:"sight"`
	Owed  bool         `json:"owed,omitempty"`
}

func (r *Roster) announce(ctx context.Context, sight record.Sight) error {
	stored, key := bus.NewBucket[announcement](r.bus, "sight"), bus.Key(sight.Cluster)
	last, revision, err := stored.Get(ctx, key)
	if err != nil && !errors.Is(err, bus.ErrNotFound) {
		return err
	}
	for {
		switch {
		case last.Owed:
			if err := store.News(r.bus).Append(ctx, sight.Cluster, record.News{Sight: &last.Sight}); err != nil {
				return err
			}
			last.Owed = false
		case (last.Sight.Fault == "") != (sight.Fault == ""):
			last = announcement{Sight: sight, Owed: true}
		default:
			return nil
		}
		if revision, err = stored.Put(ctx, key, last, revision); err != nil {
			return err
		}
	}
}
