package plan_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/agent"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/plan"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// spec is what a target is meant to run.
type spec struct {
	Image string
	Count int
	Gone  bool
}

type target struct {
	spec
	ready  int
	busy   bool
	landed []string
}

// world is a cluster, a gate and a store in memory, around the machine.
type world struct {
	t       require.TestingT
	now     time.Time
	run     plan.Run
	targets map[string]*target
	closed  bool
	freeze  string
	// writes are those that landed, and ungated those sent with no open gate in their turn.
	writes, ungated []string
	// late are writes that are still on their way.
	late []agent.RunEdit
}

// fate is what becomes of a write.
type fate int

const (
	answered fate = iota
	lost
	unanswered
	delayed
	refused
)

var gate = config.Gate{URL: "http://gate/health"}

func newWorld(t require.TestingT) *world {
	w := &world{t: t, now: time.Unix(1e9, 0).UTC(), targets: map[string]*target{}}
	for name, count := range map[string]int{"a": 1, "b": 1, "c": 2} {
		w.targets[name] = &target{spec: spec{Image: "app:v1", Count: count}, ready: count}
	}
	return w
}

func (w *world) specs() map[string]spec {
	specs := map[string]spec{}
	for name, t := range w.targets {
		specs[name] = t.spec
	}
	return specs
}

func (w *world) survey(e watchers.Edit) agent.Surveyed {
	t := w.targets[e.Target.Name]
	s := watchers.Standing{
		Life: "1", Base: strconv.Itoa(len(t.landed)), Landed: slices.Contains(t.landed, e.ID), Gone: t.Gone && !t.busy,
		Images: map[string]string{"app": t.Image}, Count: t.Count, Ready: t.ready, Steady: !t.busy && t.ready == t.Count,
	}
	s.Needed = !s.Landed && edited(t.spec, e) != t.spec
	return agent.Surveyed{Standing: s, Judged: true}
}

func edited(s spec, e watchers.Edit) spec {
	switch {
	case e.Image != "":
		s.Image = e.Image
	case e.Count != nil:
		s.Count = *e.Count
	case e.Remove:
		s.Gone = true
	}
	return s
}

func (w *world) edit(e agent.RunEdit) agent.Edited {
	switch s, t := w.survey(e.Edit), w.targets[e.Target.Name]; {
	case s.Landed:
	case s.Base != e.Base:
		return agent.Edited{Result: agent.Result{Outcome: agent.Moved}}
	default:
		t.spec, t.busy, t.landed = edited(t.spec, e.Edit), true, append(t.landed, e.ID)
		w.writes = append(w.writes, fmt.Sprint(e.Target.Name, t.spec))
	}
	return agent.Edited{Result: agent.Result{Outcome: agent.Applied}}
}

func (w *world) settle() {
	for _, t := range w.targets {
		if t.busy {
			t.busy, t.ready = false, t.Count
		}
	}
}

func (w *world) deliverLate() {
	for _, e := range w.late {
		w.edit(e)
	}
	w.late = nil
}

func (w *world) store(r plan.Run) {
	encoded, err := json.Marshal(r)
	require.NoError(w.t, err)
	w.run = plan.Run{}
	require.NoError(w.t, json.Unmarshal(encoded, &w.run))
}

// turn is one of the Runner's. A write with no answer stands for a crash.
func (w *world) turn(write fate) {
	w.now = w.now.Add(5 * time.Second)
	r, f := &w.run, plan.Facts{Now: w.now}
	move := r.Advance(f)
	for ; move >= plan.AskSurvey; move = r.Advance(f) {
		switch move {
		case plan.AskSurvey:
			f.Survey = new(w.survey(r.Tasks[r.At()].Edit))
		case plan.AskAllDown:
			f.AllDown = new(w.targets["a"].ready+w.targets["b"].ready == 0)
		case plan.AskFreeze:
			f.Freeze = &w.freeze
		default:
			f.Gate = &agent.GateAnswer{Open: !w.closed, Reason: "it is yellow"}
		}
	}
	if w.store(*r); move != plan.Write {
		return
	}
	require.False(w.t, r.Paused(), "a paused run wrote")
	e := r.Write(f)
	if f.Gate == nil || !f.Gate.Open {
		w.ungated = append(w.ungated, r.Tasks[r.At()].Name)
	}
	switch write {
	case answered:
		r.Wrote(w.now, w.edit(e))
	case unanswered:
		w.edit(e)
	case delayed:
		w.late = append(w.late, e)
	case refused:
		r.Wrote(w.now, agent.Edited{Result: agent.Result{Outcome: agent.Refused, Detail: "forbidden"}})
	case lost:
	}
}

func (w *world) turns(n int) {
	for range n {
		w.turn(answered)
	}
}

// until takes turns in a world that settles at once.
func (w *world) until(done func() bool) {
	for turns := 0; !done(); turns++ {
		require.Less(w.t, turns, 500, "the run is stuck: %+v", w.run.Verdict().Progress)
		w.turn(answered)
		w.settle()
	}
}

func (w *world) ends(state rollout.State) {
	w.until(func() bool { return !w.run.Live() })
	require.Equal(w.t, state, w.run.End, w.run.Cause)
}

func (w *world) order(verb plan.Verb, tasks ...plan.Task) error {
	w.now = w.now.Add(time.Second)
	next, err := w.run.Obey(
		plan.Order{Verb: verb, Plan: "p", Number: w.run.Number, GoAhead: w.run.AwaitsGoAhead(), Tasks: tasks},
		plan.Signature{ID: w.now.String(), At: w.now})
	if err == nil {
		w.store(next)
	}
	return err
}

func (w *world) must(verb plan.Verb) { require.NoError(w.t, w.order(verb)) }

func (w *world) start(steps ...config.Step) {
	tasks, err := plan.Expand(steps, func(s config.Step) (targets []rollout.Workload, _ error) {
		for _, name := range s.Targets {
			targets = append(targets, rollout.Workload{Cluster: "prod", Name: name})
		}
		return targets, nil
	})
	require.NoError(w.t, err)
	surveys := make([]agent.Surveyed, len(tasks))
	for i, t := range tasks {
		if t.Edit.Target.Name != "" {
			surveys[i] = w.survey(t.Edit)
		}
	}
	require.NoError(w.t, plan.Foresee(tasks, surveys))
	require.NoError(w.t, w.order(plan.Start, tasks...))
}
