package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/plan"
	"github.com/rollcall/rollcall/rollout"
	_ "github.com/rollcall/rollcall/test/seeded"
)

func on(names ...string) []string { return names }

const long = config.Duration(24 * time.Hour)

// outage upgrades a and b while c is down, and then scales a up.
var outage = []config.Step{
	{Targets: on("a", "b"), Check: config.Check{From: "v1", To: "v2"}},
	{Targets: on("c"), Scale: "0", Gate: gate, Timeout: long},
	{Targets: on("a", "b"), Image: "app:v2", Gate: gate, Timeout: long},
	{Targets: on("c"), Scale: config.Restore, Gate: gate, Timeout: long},
	{Targets: on("a"), Scale: "3", Gate: gate, Timeout: long},
	{Gate: gate, Timeout: long},
}

// suffer draws what happens to a run, and then lets the world calm down.
func (w *world) suffer(t *rapid.T, orders ...plan.Verb) {
	for range rapid.IntRange(0, 150).Draw(t, "events") {
		switch event := rapid.IntRange(0, 9).Draw(t, "event"); event {
		case 0, 1:
			w.settle()
		case 2:
			w.closed = !w.closed && rapid.Bool().Draw(t, "closes")
		case 3:
			w.deliverLate()
		case 4:
			_ = w.order(rapid.SampledFrom(orders).Draw(t, "order")) // One that does not apply changes nothing.
		default:
			w.turn(fate(rapid.IntRange(int(answered), int(delayed)).Draw(t, "fate")))
		}
		busy := 0
		for _, target := range w.targets {
			if target.busy {
				busy++
			}
		}
		require.LessOrEqual(t, busy, 1, "two targets are changing at once")
	}
	w.closed = false
	w.deliverLate()
	require.Empty(t, w.ungated)
}

func TestWhateverHappensARunMakesEachWriteOnceBehindItsGate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		w.start(outage...)
		w.suffer(t, plan.Resume, plan.Retry, plan.Pause, plan.Abort)
		_, _ = w.order(plan.Resume), w.order(plan.Retry)
		w.ends(rollout.Succeeded)
		require.Equal(t, []string{"c{app:v1 0 false}", "a{app:v2 1 false}", "b{app:v2 1 false}", "c{app:v1 2 false}", "a{app:v2 2 false}", "a{app:v2 3 false}"}, w.writes)
		require.Empty(t, w.run.AtZero())
	})
}

func TestFromAnyStopARollbackRestoresAllAndAFreshRunFinishes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		before := w.specs()
		w.start(outage...)
		w.suffer(t, plan.Resume, plan.Pause)
		_ = w.order(plan.Abort)
		if w.targets["c"].Count == 0 {
			require.Contains(t, w.run.Left(), "At zero: c, down from 2.")
		}
		if rapid.Bool().Draw(t, "afresh") {
			w.start(outage...)
			w.ends(rollout.Succeeded)
			require.Equal(t, map[string]spec{"a": {"app:v2", 3, false}, "b": {"app:v2", 1, false}, "c": before["c"]}, w.specs())
			before = nil
		}
		if w.order(plan.Rollback) == nil {
			w.ends(rollout.Succeeded)
		}
		require.Equal(t, 2, w.targets["c"].Count)
		if before != nil {
			require.Equal(t, before, w.specs())
		}
	})
}

func TestTheTwoExceptionsToAGate(t *testing.T) {
	for name, c := range map[string]struct {
		down           []string
		bypass, atOnce bool
		writes         int
	}{
		"neither is the default":              {down: on("a", "b")},
		"a target that is down bypasses it":   {down: on("a"), bypass: true, writes: 1},
		"a target that is up does not":        {down: on("b"), bypass: true},
		"a bypass still goes one at a time":   {down: on("a", "b"), bypass: true, writes: 1},
		"a system that is down goes at once":  {down: on("a", "b"), atOnce: true, writes: 2},
		"a system that is partly up does not": {down: on("a"), atOnce: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			for _, name := range c.down {
				w.targets[name].ready = 0
			}
			w.closed = true
			w.start(config.Step{Targets: on("a", "b"), Image: "app:v2", Gate: gate, BypassIfDown: c.bypass, AtOnceIfDown: c.atOnce})
			w.turns(10)
			require.Len(t, w.writes, c.writes)
		})
	}
}

func TestATargetThatComesBackIsGatedAgain(t *testing.T) {
	w := newWorld(t)
	w.targets["a"].ready, w.targets["b"].ready, w.closed = 0, 0, true
	w.start(config.Step{Targets: on("a", "b"), Image: "app:v2", Gate: gate, AtOnceIfDown: true})
	w.turns(1)
	w.targets["b"].ready = 1
	w.until(func() bool { return w.run.Held != "" || !w.run.Live() })
	require.Equal(t, []string{"a{app:v2 1 false}"}, w.writes)
}

func TestEveryWaitHasADeadline(t *testing.T) {
	image := config.Step{Targets: on("a"), Image: "app:v2", Gate: gate}
	for want, c := range map[string]struct {
		step  config.Step
		cause func(*world)
		write fate
	}{
		"took more than 10 min: the gate is closed: it is yellow": {step: image, cause: func(w *world) { w.closed = true }},
		"took more than 10 min: a sale":                           {step: image, cause: func(w *world) { w.freeze = "a sale" }},
		"took more than 10 min: 1 of 1 ready":                     {step: image},
		"took more than 10 min: the write has not gone through":   {step: image, write: lost},
		"took more than 10 min: waiting for it to go":             {step: config.Step{Targets: on("a"), Remove: true}},
		"waiting for a go-ahead":                                  {step: config.Step{GoAhead: "fine?"}},
		"left paused":                                             {step: image, cause: func(w *world) { w.must(plan.Pause) }},
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			if w.start(c.step); c.cause != nil {
				c.cause(w)
			}
			for range 5 {
				w.turn(c.write)
			}
			require.True(t, w.run.Live())
			w.now = w.now.Add(25 * time.Hour)
			w.turn(c.write)
			require.Equal(t, rollout.Failed, w.run.End)
			require.Equal(t, "TimedOut", w.run.Cause.Reason)
			require.Contains(t, w.run.Cause.Message, want)
		})
	}
}

func TestAHeldRunSaysWhatIsAtZeroAndCanBeRolledBackInAFreeze(t *testing.T) {
	w := newWorld(t)
	w.start(outage...)
	w.until(func() bool { return len(w.writes) == 2 })
	w.freeze = "a sale"
	w.until(func() bool { return w.run.Held != "" })
	require.Contains(t, w.run.Verdict().Progress.Note, "At zero: c, down from 2.")
	w.must(plan.Abort)
	require.Equal(t, "⚠️ At zero: c, down from 2. Changed: c; a. Not done: 4 steps.", w.run.Left())
	w.must(plan.Rollback)
	require.NotEmpty(t, w.run.AtZero())
	w.ends(rollout.Succeeded)
	require.Equal(t, []string{"a{app:v1 1 false}", "c{app:v1 2 false}"}, w.writes[2:])
}

func TestARefusedWriteLeavesNothingToRestore(t *testing.T) {
	w := newWorld(t)
	w.start(outage[1:]...)
	w.turn(refused)
	require.Equal(t, rollout.Failed, w.run.End)
	require.Equal(t, "Nothing was changed.", w.run.Left())
	require.ErrorContains(t, w.order(plan.Rollback), "nothing that can be rolled back")
}

func TestARollbackScalesDownStepwiseAndPassesOverWhatWasRemoved(t *testing.T) {
	w := newWorld(t)
	w.start(config.Step{Targets: on("a"), Scale: "3"}, config.Step{Targets: on("b"), Image: "app:v2"}, config.Step{Targets: on("b"), Remove: true})
	w.ends(rollout.Succeeded)
	before := len(w.writes)
	w.must(plan.Rollback)
	w.ends(rollout.Succeeded)
	require.Equal(t, []string{"a{app:v1 2 false}", "a{app:v1 1 false}"}, w.writes[before:])
}

func TestAVersionThatChangesAfterThePreviewStopsTheRun(t *testing.T) {
	w := newWorld(t)
	w.start(outage...)
	w.targets["b"].Image = "app:v0"
	w.ends(rollout.Failed)
	require.Equal(t, "b is at v0, not v1 or v2", w.run.Cause.Message)
	require.Empty(t, w.writes)
}
