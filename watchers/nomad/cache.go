package nomad

import (
	"maps"
	"sync"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// cache remembers enough of each job to spare requests. It holds nothing unless
// a Watch is running to keep it true.
type cache struct {
	mu      sync.Mutex
	entries map[jobName]*entry
}

// entry is replaced whenever its job's specification changes, so what was read
// for an older one is written to an entry that nobody will look up.
type entry struct {
	specIndex uint64
	// versions are kept only while a rollout is in flight.
	versions []version
	settled  *settled
	// quiet is true while only a new specification could matter.
	quiet bool
}

// settled is a job whose latest rollout has ended.
type settled struct {
	revision uint64
	state    rollout.State
	outline
}

func (c *cache) open() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries = map[jobName]*entry{}
}

func (c *cache) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries = nil
}

// note takes in a hint, and reports whether the job needs another look.
func (c *cache) note(h hint) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[h.job]
	if h.removed || h.specIndex > value(e).specIndex {
		c.entries[h.job] = &entry{specIndex: h.specIndex}
		return true
	}
	return e != nil && !e.quiet
}

// replace takes in the list of a namespace, or of all if that is empty, and
// returns the jobs that need another look.
func (c *cache) replace(namespace string, listed map[jobName]entry) (changed []jobName) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.entries, func(name jobName, e *entry) bool {
		return (namespace == "" || namespace == name.namespace) && listed[name].specIndex != e.specIndex
	})
	for name, e := range listed {
		if c.entries[name] == nil {
			c.entries[name] = &e
		}
		if !c.entries[name].quiet {
			changed = append(changed, name)
		}
	}
	return changed
}

// recall returns a job's entry, for a later remember or forget, and a copy of it.
// The copy is quiet if known says all that there is to say.
func (c *cache) recall(name jobName, known watchers.Known) (*entry, entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[name]
	if e == nil {
		return &entry{}, entry{}
	}
	e.quiet = e.settled != nil && e.settled.version.Life == known.Life && revisionName(e.settled.revision) == known.Key &&
		known.State.Final() && !known.State.CanBecome(e.settled.state) && known.Described && !known.Probation
	return e, *e
}

func (c *cache) remember(e *entry, versions []version, s *settled) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.versions, e.settled = versions, s
}

func (c *cache) forget(name jobName, e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[name] == e {
		delete(c.entries, name)
	}
}
