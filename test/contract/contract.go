// Package contract checks that a platform keeps the promises in package
// watchers. Every platform runs the same suite, with a Fixture of its own.
package contract

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// Secret is for a fixture to plant wherever its platform keeps values that must not come out.
const Secret = "c0ntract-s3cret"

const patience = 3 * time.Minute

// Step does something to the workload. It need not wait for the effect.
type Step func(context.Context) error

// Fixture is one workload on one platform. Its steps are called once each, in this order.
type Fixture struct {
	// Platform is open, and not yet watching.
	Platform watchers.Platform
	Workload rollout.Workload
	// Create makes a workload whose first rollout succeeds or, if Change is nil, stays in flight.
	Create Step
	// Change begins a rollout that stays in flight. It is nil where a workload has only one.
	Change Step
	// Break brings about a fault, in that rollout or a newer one.
	Break Step
	// Finish brings about a success, of that rollout or a newer one with content of its own.
	Finish Step
	Delete Step
	// Rollback is true if the platform can restore what Create made.
	Rollback bool
}

// Run takes the workload through its life, looking at it only when the platform signals.
func Run(t *testing.T, f Fixture) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	s := &suite{T: t, Fixture: f, ctx: ctx, signal: make(chan struct{}, 1)}
	succeeded := func(v watchers.Verdict) bool { return v.State == rollout.Succeeded }
	inFlight := func(v watchers.Verdict) bool { return v.State == rollout.Progressing }

	_, err := f.Platform.Head(ctx, f.Workload)
	require.ErrorIs(t, err, watchers.ErrNotFound)
	require.NoError(t, f.Create(ctx))
	stop := s.watch()
	defer func() { stop() }()

	var first watchers.Verdict
	if f.Change == nil {
		first = s.await("the first rollout to be in flight", inFlight)
	} else {
		first = s.await("the first rollout to succeed", succeeded)
		before := s.caughtUp()
		require.NoError(t, f.Change(ctx))
		second := s.await("the change to be in flight", func(v watchers.Verdict) bool { return v.Key != first.Key && inFlight(v) })
		require.NotEqual(t, first.Revision, second.Revision)
		require.True(t, first.Content != second.Content || first.Content == "" && !f.Rollback, "a change has the same content")
		after := s.caughtUp()
		require.Equal(t, before.Life, after.Life)
		require.Greater(t, after.Generation, before.Generation)
	}

	require.NoError(t, f.Break(ctx))
	bad := s.await("a fault", func(v watchers.Verdict) bool { return v.State.Bad() })
	require.NotNil(t, bad.Cause)
	require.Regexp(t, `^\w+$`, bad.Cause.Reason)
	require.NotEmpty(t, bad.Cause.Message)

	require.NoError(t, f.Finish(ctx))
	good := s.await("a success", succeeded)
	require.Nil(t, good.Cause)
	s.caughtUp()

	lists := s.lists()
	f.Platform.Relist()
	s.until("a list after Relist", func() bool { return s.lists() > lists })
	stop()
	s.known = watchers.Known{}
	stop = s.watch()
	require.Equal(t, good.Key, s.await("the same success from a new Watch that knows nothing", succeeded).Key)

	s.rollBack(first, good)

	require.NoError(t, f.Delete(ctx))
	s.until("the workload to be gone", func() bool { return s.last.Gone })
	_, err = f.Platform.Head(ctx, f.Workload)
	require.ErrorIs(t, err, watchers.ErrNotFound)
}

// rollBack checks that a rollback happens once or, where there is none, is refused.
func (s *suite) rollBack(to, from watchers.Verdict) {
	actor, acts := s.Platform.(watchers.Actor)
	intent := watchers.Intent{Verb: watchers.Rollback, Workload: s.Workload, To: to.Revision}
	if !s.Rollback {
		if acts {
			_, err := actor.Prepare(s.ctx, intent)
			require.ErrorAs(s, err, new(watchers.Refusal))
		}
		return
	}
	require.True(s, acts, "the platform is no Actor")
	revisions, err := actor.Revisions(s.ctx, s.Workload)
	require.NoError(s, err)
	require.Equal(s, from.Content, revisions[0].Content)

	action, err := actor.Prepare(s.ctx, intent)
	require.NoError(s, err)
	rival, err := actor.Prepare(s.ctx, intent)
	require.NoError(s, err)
	s.keepsSecret(action)
	require.Equal(s, []string{from.Revision, from.Content, to.Content}, []string{action.From, action.FromContent, action.ToContent})
	applied, err := actor.Applied(s.ctx, action)
	require.NoError(s, err)
	require.False(s, applied, "a preview changes nothing")

	require.NoError(s, actor.Apply(s.ctx, action, "oncall"))
	require.ErrorIs(s, actor.Apply(s.ctx, rival, "second"), watchers.ErrMoved)
	applied, err = actor.Applied(s.ctx, action)
	require.NoError(s, err)
	require.True(s, applied)
	back := s.await("the rollback", func(v watchers.Verdict) bool { return v.Key != from.Key })
	require.Equal(s, to.Content, back.Content)
	require.NotEqual(s, to.Key, back.Key, "a rollback is a rollout of its own")
}
