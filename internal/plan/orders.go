package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// Verb is what a person asks of a plan.
type Verb string

// Start, Retry and Rollback each begin a run. The others steer the one under way.
const (
	Start    Verb = "run"
	Retry    Verb = "retry"
	Rollback Verb = "rollback"
	Pause    Verb = "pause"
	Resume   Verb = "resume"
	Abort    Verb = "abort"
)

const ordersKept = 20

// Order is a verb as it was previewed.
type Order struct {
	Verb Verb   `json:"verb"`
	Plan string `json:"plan"`
	// Number is the plan's latest run at the preview.
	Number int `json:"number"`
	// GoAhead is the step to which Resume gives the go-ahead; 0 if it ends a pause.
	GoAhead int `json:"go_ahead,omitempty"`
	// Params and Tasks are for Start.
	Params map[string]string `json:"params,omitempty"`
	Tasks  []Task            `json:"tasks,omitempty"`
	// Frees has, by the index of a task, the blocking instances that the preview said it would delete.
	Frees map[int][]string `json:"frees,omitempty"`
}

// Signature is who gives an order, and when. Its ID is the preview's.
type Signature struct {
	ID  string
	By  record.Person
	Why string
	At  time.Time
}

// ErrMoved means that a plan is no longer as an order's preview showed it.
var ErrMoved = errors.New("the run has moved on since the preview")

// AwaitsGoAhead returns the step that waits for a person, or 0.
func (r *Run) AwaitsGoAhead() int {
	if i := r.At(); r.Live() && !r.Paused() && i >= 0 && r.Tasks[i].Kind == GoAhead {
		return r.Tasks[i].Step
	}
	return 0
}

// Obey returns the plan's latest run as an order leaves it. r is zero if the plan has never run.
func (r Run) Obey(o Order, s Signature) (Run, error) {
	if o.Number != r.Number {
		return r, ErrMoved
	}
	r.Tasks, r.Parked = slices.Clone(r.Tasks), maps.Clone(r.Parked)
	var err error
	if o.Verb == Start || o.Verb == Retry || o.Verb == Rollback {
		r, err = r.successor(o, s)
		for i := range r.Tasks {
			r.Tasks[i].Edit.Frees = o.Frees[i]
		}
	} else {
		err = r.steer(o, s)
	}
	r.Orders = append(slices.Clone(r.Orders[max(len(r.Orders)-ordersKept, 0):]), s.ID)
	return r, err
}

func (r *Run) steer(o Order, s Signature) error {
	switch {
	case !r.Live():
		return fmt.Errorf("plan %s has no run under way", o.Plan)
	case o.Verb == Abort:
		r.end(s.At, rollout.Cancelled, &rollout.Cause{Reason: "Aborted", Message: "by " + s.By.Name})
	case o.Verb == Pause && r.Paused():
		return fmt.Errorf("plan %s is already paused", o.Plan)
	case o.Verb == Pause:
		r.PausedAt = s.At
	case o.GoAhead != r.AwaitsGoAhead():
		return ErrMoved
	case o.GoAhead > 0:
		r.finish(&r.Tasks[r.At()], Done, "given by "+s.By.Name)
	case r.Paused():
		r.PausedAt, r.Deadline = time.Time{}, time.Time{}
	case r.Held != "":
		return fmt.Errorf("plan %s is not paused but held, and goes on by itself once that ends: %s", o.Plan, r.Held)
	default:
		return fmt.Errorf("plan %s is not paused, and waits for no go-ahead", o.Plan)
	}
	return nil
}

func (r *Run) successor(o Order, s Signature) (Run, error) {
	next := Run{
		Plan: o.Plan, Number: r.Number + 1, Params: r.Params, Parked: r.Parked, Spoilt: r.spoilt(),
		Key: s.ID, Orders: r.Orders, By: s.By, Why: s.Why, StartedAt: s.At,
	}
	if r.Number > 0 {
		next.Previous = new(r.Verdict())
	}
	switch {
	case r.Live():
		return next, fmt.Errorf("run %d of plan %s is still under way; wait for it, or abort it", r.Number, o.Plan)
	case o.Verb == Start:
		next.Params, next.Tasks = o.Params, slices.Clone(o.Tasks)
	case o.Verb == Retry && !r.stopped():
		return next, fmt.Errorf("plan %s has no stopped run to retry", o.Plan)
	case o.Verb == Retry:
		next.Tasks, next.Undoes, next.Retries, next.NotBefore = r.Tasks, r.Undoes, true, r.NotBefore
		for i := range next.Tasks {
			// A write in doubt keeps its id, so that it is still not made twice.
			if t := &next.Tasks[i]; !t.Finished() && t.Phase != Writing {
				t.Phase, t.Detail, t.Edit.ID, t.Edit.Receipt = Pending, "", "", ""
			}
		}
	default:
		if next.Tasks, next.Undoes = r.reversed(), r.Number; len(next.Tasks) == 0 {
			return next, fmt.Errorf("the latest run of plan %s has nothing that can be rolled back", o.Plan)
		}
	}
	return next, nil
}

// spoilt is the Spoilt of the run that follows r.
func (r *Run) spoilt() map[string]string {
	if !r.stopped() {
		return nil
	}
	images := maps.Collect(maps.All(r.Spoilt))
	for _, t := range r.Tasks {
		if t.Kind == Image && t.Touched() && !t.Finished() && r.Undoes == 0 {
			images[t.spoilt(t.Edit.Image)] = t.WasImage
		}
	}
	return images
}

func (r *Run) stopped() bool { return r.End == rollout.Failed || r.End == rollout.Cancelled }

// reversed undoes what the run changed, last first, except on targets that it removed or created.
func (r *Run) reversed() (tasks []Task) {
	if r.Undoes > 0 {
		return nil
	}
	lost, down := map[rollout.Workload]bool{}, map[string]bool{}
	for counted := range r.Parked {
		down[counted] = true
	}
	for _, t := range slices.Backward(r.Tasks) {
		if t.Irreversible() && t.Touched() {
			lost[t.Edit.Target] = true
		}
		// An earlier run may have made the scale to zero that this one found done.
		inherited := t.parks() && !t.Touched() && down[t.counted()]
		if lost[t.Edit.Target] || !t.Touched() && !inherited {
			continue
		}
		back := t.reverse()
		if back.Step = len(tasks) + 1; back.counts() {
			down[t.counted()] = back.parks()
		}
		tasks = append(tasks, back)
	}
	return tasks
}

func (t Task) reverse() Task {
	back := Task{
		Life: t.Life, Gate: t.Gate, BypassIfDown: t.BypassIfDown, Timeout: t.Timeout, Risky: t.WasBad,
		Edit: watchers.Edit{Target: t.Edit.Target, Part: t.Edit.Part, Object: t.Edit.Object},
	}
	switch {
	case t.Kind == Image:
		back.Kind, back.Edit.Image, back.WasImage = Image, t.WasImage, t.Edit.Image
	case t.Kind == Patch || t.Kind == Apply:
		back.Kind, back.Edit.Undo, back.Optional = Undo, cmp.Or(t.Made, t.Edit.ID), t.Writes == 0
	case t.Kind == Scale && t.WasCount > 0:
		back.Kind, back.Edit.Count = Scale, &t.WasCount
	case !t.Touched():
		back.Kind = Restore
	default:
		back.Kind, back.Edit.Count = Set, &t.WasCount
	}
	back.Name = back.describe()
	// What failed may be what keeps the gate closed, and what is at zero cannot answer it.
	if t.Gate.URL != "" && (t.parks() || !t.Finished() && back.Kind != Scale) {
		back.Gate, back.Name = config.Gate{}, back.Name+", without the gate"
	}
	return back
}
