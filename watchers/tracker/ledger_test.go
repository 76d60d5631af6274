package tracker

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// decided returns a ledger that has saved three state changes and published none.
func decided(t *testing.T) (*bus.Bus, *ledger) {
	b, err := bus.OpenMemory(t.Context())
	require.NoError(t, err)
	t.Cleanup(b.Close)
	l, err := openLedger(t.Context(), b, web)
	require.NoError(t, err)
	decide(l, verdict(1, "v1", rollout.Succeeded), verdict(2, "v2", rollout.Failed), verdict(3, "v3", rollout.Progressing))
	require.NoError(t, l.save(t.Context()))
	return b, l
}

func decide(l *ledger, verdicts ...watchers.Verdict) {
	m := machine{rec: &l.Record, now: epoch, frozen: func(rollout.Workload, map[string]string) *rollout.Freeze { return nil }}
	m.observe(watchers.Observation{Version: watchers.Version{Life: "a"}, Verdicts: verdicts})
}

func published(t *testing.T, b *bus.Bus) (events []string) {
	require.NoError(t, b.EventsBackward(t.Context(), web, func(e rollout.Event) bool {
		events = slices.Insert(events, 0, e.Data.Revision+":"+string(e.Data.State))
		return true
	}))
	return events
}

func TestACrashAfterAnyPublishLosesAndRepeatsNothing(t *testing.T) {
	for landed := range 4 {
		b, crashed := decided(t)
		var sequence uint64
		for _, u := range crashed.Outbox[:landed] {
			var err error
			sequence, err = b.AppendEvent(t.Context(), rollout.NewEvent(u.Rollout), sequence)
			require.NoError(t, err)
		}
		l, err := openLedger(t.Context(), b, web)
		require.NoError(t, err)
		decide(l, verdict(3, "v3", rollout.Succeeded))
		require.NoError(t, l.commit(t.Context()))
		require.Equal(t, []string{"1:succeeded", "2:failed", "3:progressing", "3:succeeded"}, published(t, b), "after %d had landed", landed)
	}
}

func TestADeposedTrackerPublishesNothing(t *testing.T) {
	b, deposed := decided(t)
	l, err := openLedger(t.Context(), b, web)
	require.NoError(t, err)
	decide(l, verdict(3, "v3", rollout.Succeeded))
	require.NoError(t, l.commit(t.Context()))

	require.ErrorIs(t, deposed.publish(t.Context()), bus.ErrConflict)
	require.Equal(t, []string{"1:succeeded", "2:failed", "3:progressing", "3:succeeded"}, published(t, b))
}

func TestPublishingGoesOnAfterEventsHaveExpired(t *testing.T) {
	b, l := decided(t)
	l.EventSequence = 1234 // The stream no longer holds it.
	require.NoError(t, l.commit(t.Context()))
	require.Equal(t, []string{"1:succeeded", "2:failed", "3:progressing"}, published(t, b))
}
