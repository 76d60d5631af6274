package contract

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// suite is the platform's sink, and remembers verdicts as the tracker does.
type suite struct {
	*testing.T
	Fixture
	ctx    context.Context
	signal chan struct{}

	known watchers.Known
	last  watchers.Observation
	// lookErr is the last failure of Observe, and again is when to look with no signal.
	lookErr error
	again   time.Time

	mu        sync.Mutex
	listed    int
	due, seen bool
	sight     error
}

func (s *suite) update(change func()) {
	s.mu.Lock()
	change()
	s.mu.Unlock()
	select {
	case s.signal <- struct{}{}:
	default:
	}
}

func (s *suite) Listed(scope watchers.Scope, workloads []rollout.Workload) {
	assert.False(s, slices.ContainsFunc(workloads, func(w rollout.Workload) bool { return !scope.Holds(w) }), "a list strays from its scope")
	if scope.Holds(s.Workload) {
		s.update(func() { s.listed, s.due = s.listed+1, true })
	}
}

func (s *suite) Changed(w rollout.Workload) {
	if w == s.Workload {
		s.update(func() {
			assert.Positive(s, s.listed, "Changed came before Listed")
			s.due = true
		})
	}
}

func (s *suite) Sight(err error) {
	s.update(func() {
		assert.True(s, err != nil || s.listed > 0, "the cluster is in sight before the workload's scope is listed")
		s.seen, s.sight = err == nil, err
	})
}

func (s *suite) lists() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listed
}

// watch returns once the cluster is in sight. stop returns once Watch has.
func (s *suite) watch() (stop func()) {
	s.update(func() { s.listed, s.due, s.seen = 0, false, false })
	s.last, s.again = watchers.Observation{}, time.Time{}
	ctx, cancel := context.WithCancel(s.ctx)
	var watching sync.WaitGroup
	watching.Go(func() { s.Platform.Watch(ctx, s) })
	stop = func() { cancel(); watching.Wait() }
	s.Cleanup(stop)
	s.until("the cluster to be in sight", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.seen
	})
	return stop
}

// until looks at the workload whenever it is asked to, until done.
func (s *suite) until(what string, done func() bool) {
	s.Helper()
	for !done() {
		var timer <-chan time.Time
		if !s.again.IsZero() {
			timer = time.After(time.Until(s.again))
		}
		due := false
		select {
		case <-s.signal:
		case <-timer:
			due = true
		case <-s.ctx.Done():
		}
		s.mu.Lock()
		due, s.due = due || s.due, false
		sight := s.sight
		s.mu.Unlock()
		require.NoError(s, s.ctx.Err(), "waited for %s\nlast observation: %+v\nlast error: %v\nsight: %v", what, s.last, s.lookErr, sight)
		if due {
			s.look()
		}
	}
}

// await returns the newest verdict once it fits.
func (s *suite) await(what string, fits func(watchers.Verdict) bool) (v watchers.Verdict) {
	s.Helper()
	s.until(what, func() bool {
		if len(s.last.Verdicts) == 0 {
			return false
		}
		v = s.last.Verdicts[len(s.last.Verdicts)-1]
		v.Content = s.known.Content
		return fits(v)
	})
	return v
}

// caughtUp waits until the verdicts account for what Head reads, as rollcall wait does.
func (s *suite) caughtUp() watchers.Version {
	s.Helper()
	head, err := s.Platform.Head(s.ctx, s.Workload)
	require.NoError(s, err)
	s.until("the version that Head reads", func() bool {
		return s.last.Version.Life == head.Life && s.last.Version.Generation >= head.Generation
	})
	return head
}

func (s *suite) look() {
	o, err := s.Platform.Observe(s.ctx, s.Workload, s.known)
	if s.lookErr = err; err != nil {
		s.again = time.Now().Add(100 * time.Millisecond)
		return
	}
	s.last, s.again = o, o.LookAgain
	s.keepsSecret(o)
	require.True(s, o.Gone || o.Version.Life != "", "an observation has no Life")
	keys := map[string]bool{}
	for _, v := range o.Verdicts {
		require.NotEmpty(s, v.Key)
		require.NotEmpty(s, v.Revision)
		require.False(s, keys[v.Key], "two verdicts on one rollout")
		require.Contains(s, rollout.States(), v.State)
		require.NotContains(s, v.Verbs, watchers.Rollback)
		keys[v.Key] = true
		k := &s.known
		if v.Key != k.Key {
			*k = watchers.Known{Life: o.Version.Life, Key: v.Key, Revision: v.Revision, StartedAt: cmp.Or(v.StartedAt, time.Now())}
		}
		require.Equal(s, k.Revision, v.Revision, "a rollout changed its revision")
		k.Content, k.Described = cmp.Or(v.Content, k.Content), k.Described || v.Description != nil
		if !k.State.Final() || k.State.CanBecome(v.State) {
			k.State, k.Cause = v.State, v.Cause
		}
	}
}

func (s *suite) keepsSecret(v any) {
	s.Helper()
	text, err := json.Marshal(v)
	require.NoError(s, err)
	require.NotContains(s, string(text), Secret)
}
