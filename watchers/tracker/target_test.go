package tracker

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

func TestASecondRollbackNeverReturnsToWhatTheFirstLeft(t *testing.T) {
	b := newBench()
	see := func(v watchers.Verdict) {
		m := machine{rec: &b.rec, now: epoch, frozen: func(rollout.Workload, map[string]string) *rollout.Freeze { return nil }}
		m.observe(watchers.Observation{Version: watchers.Version{Life: b.life}, Verdicts: []watchers.Verdict{v}})
		b.rec.Outbox = nil
	}
	defaultOf := func(revisions ...watchers.Revision) (number string, afterRollback bool) {
		known, afterRollback := withUndo(b.rec, revisions)
		target, err := chooseTarget(known, revisions, "")
		require.NoError(t, err)
		return target.Number, afterRollback
	}
	v1, v2, v3 := watchers.Revision{Number: "1", Content: "a"}, watchers.Revision{Number: "2", Content: "b"}, watchers.Revision{Number: "3", Content: "c"}
	for i, r := range []watchers.Revision{v1, v2, v3} {
		see(verdict(i+1, r.Content, rollout.Succeeded))
	}
	number, after := defaultOf(v3, v2, v1)
	require.Equal(t, "2", number)
	require.False(t, after)

	number, after = defaultOf(watchers.Revision{Number: "4", Content: "d"}, v3, v2, v1)
	require.Equal(t, "3", number, "a change that is not recorded yet undoes nothing")
	require.False(t, after)

	for _, when := range []string{"before the record has the first", "once it has"} {
		number, after = defaultOf(watchers.Revision{Number: "4", Content: "b"}, v3, v1)
		require.Equal(t, "1", number, when)
		require.True(t, after, when)
		see(verdict(4, "b", rollout.Progressing))
	}
}
