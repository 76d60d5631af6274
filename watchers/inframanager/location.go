package inframanager

import (
	"sync"
	"sync/atomic"

	"cloud.google.com/go/config/apiv1/configpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"golang.org/x/time/rate"

	"github.com/rollcall/rollcall/rollout"
)

// location is one region of the project, with its own quotas, poll and memory.
type location struct {
	id, name   string
	api        configpb.ConfigClient
	operations longrunningpb.OperationsClient
	writes     *rate.Limiter

	wake   chan struct{}
	relist atomic.Bool

	mu sync.Mutex
	// entries is empty unless a Watch is running.
	entries map[string]*entry
}

// entry is a deployment as the last poll listed it, and as the last look found it.
type entry struct {
	deployment
	last look
}

// look is what Observe keeps for the next time.
type look struct {
	stamp stamp
	// key and state are those of the last verdict.
	key    string
	state  rollout.State
	moving bool
	// searched is true if the operation was sought, and operation is its name if it was found.
	searched  bool
	operation string
}

func (e entry) moving() bool { return e.busy() || e.last.moving }

func (l *location) recall(id string) (entry, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.entries[id]; e != nil {
		return *e, true
	}
	return entry{}, false
}

func (l *location) remember(id string, result look) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.entries[id]; e != nil {
		// The poll is slow while it knows of nothing in flight.
		if result.moving && !e.moving() {
			l.pollSoon()
		}
		e.last = result
	}
}

// absorb takes in a list. It returns the deployments that need a look, and whether
// any is in flight. Only a complete list removes any.
func (l *location) absorb(listed map[string]deployment, complete bool) (changed []string, inFlight bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id := range l.entries {
		if _, present := listed[id]; complete && !present {
			delete(l.entries, id)
			changed = append(changed, id)
		}
	}
	for id, d := range listed {
		e := l.entries[id]
		if e == nil {
			e = &entry{}
			l.entries[id] = e
		}
		if e.stamp != d.stamp || e.moving() {
			changed = append(changed, id)
		}
		e.deployment = d
		inFlight = inFlight || e.moving()
	}
	return changed, inFlight
}

func (l *location) pollSoon() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}
