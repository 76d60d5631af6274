package slackstub

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
)

// Fault makes matching calls fail. Set one of Hang, Drop, Status and Code; with none, the answer is internal_error.
type Fault struct {
	Method  string // a Web API method or MethodResponseURL; empty matches all
	Channel string // empty matches all
	Times   int    // how many calls it spoils; 0 means until cleared

	Store bool // the call takes effect first, so only its answer is lost

	Hang       bool          // no answer until the caller gives up or the fault is cleared, then as Drop
	Drop       bool          // the connection is closed without an answer
	Status     int           // an HTTP status, such as 429 or 503
	RetryAfter time.Duration // with 429; rounded up to whole seconds, and at least one
	Code       string        // a Slack error code, such as "token_revoked"
}

type activeFault struct {
	Fault
	used    int
	cleared chan struct{}
	release func()
}

// Inject adds a fault and returns the function that clears it. Where several match a call, the oldest applies.
func (s *Server) Inject(f Fault) (clearFault func()) {
	active := &activeFault{Fault: f, cleared: make(chan struct{})}
	active.release = sync.OnceFunc(func() { close(active.cleared) })
	s.change(func() { s.faults = append(s.faults, active) })
	return func() {
		s.change(func() { s.faults = slices.DeleteFunc(s.faults, func(f *activeFault) bool { return f == active }) })
		active.release()
	}
}

// Outage answers every call with 503 and drops the sockets, until the returned function is called.
func (s *Server) Outage() (end func()) {
	end = s.Inject(Fault{Status: http.StatusServiceUnavailable})
	s.DropSockets()
	return end
}

// ClearFaults clears every fault, an outage included.
func (s *Server) ClearFaults() {
	s.change(func() {
		for _, f := range s.faults {
			f.release()
		}
		s.faults = nil
	})
}

func (s *Server) takeFault(method, channelID string) *activeFault {
	for _, f := range s.faults {
		channel := f.Channel
		if c := s.channel(channel); c != nil {
			channel = c.ID
		}
		if (f.Method == "" || f.Method == method) && (channel == "" || channel == channelID) && (f.Times == 0 || f.used < f.Times) {
			f.used++
			return f
		}
	}
	return nil
}

func (f Fault) refusal() error {
	switch {
	case f.Hang:
		return refuse(OutcomeHung)
	case f.Drop:
		return refuse(OutcomeDropped)
	case f.Status == http.StatusTooManyRequests:
		return rateLimited(f.RetryAfter)
	case f.Status != 0:
		return &refusal{code: fmt.Sprintf("http_%d", f.Status), status: f.Status}
	}
	return refuse(cmp.Or(f.Code, "internal_error"))
}
