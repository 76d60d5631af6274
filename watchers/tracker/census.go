package tracker

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/agent"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// census knows which workloads there are, which were there at first sight, and
// whether the tracker has caught up. It is safe for concurrent use.
type census struct {
	mu sync.Mutex
	// recorded has every workload with a record.
	recorded map[rollout.Workload]standing
	sights   []record.FirstSight
	// unsaved is true while sights holds more than the store does.
	unsaved bool
	// preexisting were listed at a first sight, and have no record yet.
	preexisting map[rollout.Workload]bool
	// behind were listed while out of view, and have not been looked at since.
	behind map[rollout.Workload]bool

	seeing bool
	fault  string
	since  time.Time
}

// standing is what is known of a record without reading it.
type standing struct {
	// savedAt is when its counts were last saved.
	savedAt time.Time
	rest    *rest
}

func newCensus(sights []record.FirstSight) *census {
	return &census{sights: sights, recorded: map[rollout.Workload]standing{}, preexisting: map[rollout.Workload]bool{}, behind: map[rollout.Workload]bool{}}
}

// listed returns what to look at: all that is there, and all that was.
func (c *census) listed(scope watchers.Scope, present []rollout.Workload, now time.Time) []rollout.Workload {
	c.mu.Lock()
	defer c.mu.Unlock()
	first := !slices.ContainsFunc(c.sights, func(s record.FirstSight) bool { return s.Scope == scope })
	if first {
		c.sights, c.unsaved = append(c.sights, record.FirstSight{Scope: scope, At: now}), true
	}
	var all []rollout.Workload
	for w := range c.recorded {
		if scope.Holds(w) {
			all = append(all, w)
		}
	}
	for _, w := range present {
		if _, recorded := c.recorded[w]; !recorded {
			all = append(all, w)
			if first {
				c.preexisting[w] = true
			}
		}
	}
	if first || !c.seeing {
		for _, w := range all {
			c.behind[w] = true
		}
	}
	return all
}

// origin returns when w's scope was first listed, and whether w was already there.
func (c *census) origin(w rollout.Workload) (firstSight time.Time, preexisting bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.sights, func(s record.FirstSight) bool { return s.Scope.Holds(w) }); i >= 0 {
		firstSight = c.sights[i].At
	}
	return firstSight, c.preexisting[w]
}

func (c *census) record(w rollout.Workload, s standing) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recorded[w] = s
	delete(c.preexisting, w)
}

func (c *census) standing(w rollout.Workload) standing {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.recorded[w]
}

// rouse ends w's rest, since its record may be about to change.
func (c *census) rouse(w rollout.Workload) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s, ok := c.recorded[w]; ok {
		c.recorded[w] = standing{savedAt: s.savedAt}
	}
}

func (c *census) forget(w rollout.Workload) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.recorded, w)
	delete(c.preexisting, w)
}

func (c *census) looked(w rollout.Workload) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A map keeps its room when it is emptied.
	if c.behind[w] && len(c.behind) == 1 {
		c.behind, c.preexisting = map[rollout.Workload]bool{}, maps.Collect(maps.All(c.preexisting))
	}
	delete(c.behind, w)
}

// sightsToSave returns the first sights once all that they listed has been
// looked at, and otherwise nil. Until they are saved, a restart repeats them.
func (c *census) sightsToSave() []record.FirstSight {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.unsaved || len(c.behind) > 0 {
		return nil
	}
	return slices.Clone(c.sights)
}

func (c *census) savedSights(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unsaved = len(c.sights) > n
}

// sight records a platform's report, and returns whether it is news.
func (c *census) sight(err error, now time.Time) (changed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		changed, c.seeing, c.fault, c.since = !c.seeing, true, "", time.Time{}
		return changed
	}
	if changed = c.fault == ""; changed {
		c.since = now
	}
	c.seeing, c.fault = false, clip(err.Error())
	return changed
}

func (c *census) health() agent.Health {
	c.mu.Lock()
	defer c.mu.Unlock()
	return agent.Health{CaughtUp: c.seeing && len(c.behind) == 0 && !c.unsaved, Fault: c.fault, Since: c.since}
}
