package plan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rollcall/rollcall/internal/agent"
	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/watchers"
)

const (
	// A wait is looked at again after quickest, and then less and less often.
	quickest, slowest = 50 * time.Millisecond, 2 * time.Second
	// patientFor is how long after a start no deadline passes.
	patientFor = 15 * time.Second
)

var (
	writes = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "rollcall_plan_writes_total", Help: "Writes that plans sent, by the agent's answer. What was already done is not written.",
	}, []string{"plan", "action", "outcome"})
	gates = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "rollcall_plan_gate_answers_total", Help: "Answers from the gates of plans.",
	}, []string{"plan", "open"})
)

// Hub is what a Runner needs of the process around it.
type Hub interface {
	Survey(ctx context.Context, e watchers.Edit) (agent.Surveyed, error)
	Edit(ctx context.Context, e agent.RunEdit) agent.Edited
	Gate(ctx context.Context, cluster string, g agent.Gate) (agent.GateAnswer, error)
	// Freeze words the freeze that covers a task's target, if one does.
	Freeze(ctx context.Context, t Task) (string, error)
	// Audit records a task's write: with no result before it is sent, and with one after.
	Audit(ctx context.Context, r *Run, t Task, result agent.Result) error
}

// Runner advances every run that is under way. One process runs it at a time.
type Runner struct {
	Bus *bus.Bus
	Hub Hub
	Log *slog.Logger

	began time.Time
	// admitting is held from looking for a rival until the run is stored as admitted.
	admitting sync.Mutex
}

// Run works until ctx ends.
func (x *Runner) Run(ctx context.Context) error {
	var drivers sync.WaitGroup
	defer drivers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	x.began = time.Now()
	wakes, orders := map[string]chan struct{}{}, map[string][]string{}
	return Runs(x.Bus).Watch(ctx, func(name string, r *Run) {
		if r == nil || slices.Equal(orders[name], r.Orders) {
			return
		}
		if orders[name] = r.Orders; wakes[name] == nil {
			wake := make(chan struct{}, 1)
			wakes[name] = wake
			drivers.Go(func() { x.drive(ctx, name, wake) })
		}
		select {
		case wakes[name] <- struct{}{}:
		default:
		}
	}, func() {})
}

// drive takes turns at one plan's runs. wake signals a new order.
func (x *Runner) drive(ctx context.Context, name string, wake <-chan struct{}) {
	for pause := quickest; ctx.Err() == nil; {
		r, move, err := x.turn(ctx, name)
		var later <-chan time.Time
		switch {
		case errors.Is(err, bus.ErrConflict), err == nil && move == Again:
			pause = quickest
			continue
		case err != nil && ctx.Err() == nil:
			x.Log.Warn("cannot advance a plan yet", "plan", name, "error", err)
			later = time.After(slowest)
		case time.Now().Before(r.NotBefore) && r.Live():
			later = time.After(min(time.Until(r.NotBefore), pause))
		case r.Live():
			later = time.After(pause)
		}
		pause = min(pause*3/2, slowest)
		select {
		case <-ctx.Done():
		case <-wake:
		case <-later:
		}
	}
}

// turn reads the run, and stores it by compare-and-set, so that no write follows a pause or an abort.
func (x *Runner) turn(ctx context.Context, name string) (*Run, Move, error) {
	stored, revision, err := Runs(x.Bus).Get(ctx, name)
	r := &stored
	if err != nil || !r.Live() {
		return r, Wait, err
	}
	if !r.Admitted {
		return r, Again, x.admit(ctx, r, revision)
	}
	at, before := r.At(), encode(r)
	save := func() (err error) {
		if after := encode(r); after != before {
			revision, err = Runs(x.Bus).Put(ctx, name, *r, revision)
			before = after
		}
		return err
	}
	f := Facts{Now: time.Now().UTC(), Patient: time.Since(x.began) < patientFor}
	doubted := at >= 0 && r.Tasks[at].Phase == Writing
	move := r.Advance(f)
	for ; move >= AskSurvey; move = r.Advance(f) {
		if err := x.answer(ctx, r, move, &f); err != nil {
			f.Fault = err.Error()
		}
		f.Now = time.Now().UTC()
	}
	if doubted && f.Survey != nil && f.Survey.Landed {
		err = x.Hub.Audit(ctx, r, r.Tasks[at], agent.Result{Outcome: agent.Applied, Detail: "settled from the platform's state after an interruption"})
	}
	if err == nil {
		err = save()
	}
	if err == nil && move == Write {
		if move, err = x.write(ctx, r, f); err == nil {
			err = save()
		}
	}
	if err == nil && at >= 0 && r.Tasks[at].Finished() {
		x.Log.Info("a plan's step is finished", "plan", name, "run", r.Number, "step", r.Tasks[at].Name)
	}
	return r, move, err
}

func (x *Runner) write(ctx context.Context, r *Run, f Facts) (Move, error) {
	t := r.Tasks[r.At()]
	if err := x.Hub.Audit(ctx, r, t, agent.Result{}); err != nil {
		return Wait, err
	}
	answer := x.Hub.Edit(ctx, r.Write(f))
	writes.WithLabelValues(r.Plan, string(t.Kind), string(answer.Outcome)).Inc()
	return r.Wrote(time.Now().UTC(), answer), x.Hub.Audit(ctx, r, t, answer.Result)
}

func (x *Runner) answer(ctx context.Context, r *Run, question Move, f *Facts) error {
	t := r.Tasks[r.At()]
	switch question {
	case AskSurvey:
		s, err := x.Hub.Survey(ctx, t.Edit)
		f.Survey = &s
		return err
	case AskFreeze:
		why, err := x.Hub.Freeze(ctx, t)
		f.Freeze = &why
		return err
	case AskGate:
		answer, err := x.Hub.Gate(ctx, t.Gate.Cluster, agent.Gate{URL: t.Gate.URL, Expect: t.Gate.Expect})
		if f.Gate = &answer; err != nil {
			answer.Reason = err.Error()
		}
		gates.WithLabelValues(r.Plan, fmt.Sprint(answer.Open)).Inc()
		return nil
	}
	f.AllDown = new(true)
	for _, peer := range r.Tasks {
		if peer.Step == t.Step {
			s, err := x.Hub.Survey(ctx, watchers.Edit{Target: peer.Edit.Target})
			if err != nil || s.Ready > 0 || s.Refusal != "" {
				*f.AllDown = false
				return err
			}
		}
	}
	return nil
}

func (x *Runner) admit(ctx context.Context, r *Run, revision uint64) error {
	x.admitting.Lock()
	defer x.admitting.Unlock()
	err := Rival(ctx, x.Bus, r, func(other *Run) bool { return other.Admitted })
	if refusal, ok := errors.AsType[watchers.Refusal](err); ok {
		r.fail(time.Now().UTC(), "Refused", string(refusal))
	} else if err != nil {
		return err
	}
	r.Admitted = true
	_, err = Runs(x.Bus).Put(ctx, r.Plan, *r, revision)
	return err
}

// Rival returns a watchers.Refusal if another plan's run that counts is under way on one of r's targets.
func Rival(ctx context.Context, b *bus.Bus, r *Run, counts func(*Run) bool) error {
	return Runs(b).Each(ctx, func(_ string, other Run, _ uint64) error {
		if w, shared := r.Shares(&other); shared && other.Plan != r.Plan && other.Live() && counts(&other) {
			return watchers.Refuse("%s is also a target of plan %s, which is under way; wait for it, or abort it", w, other.Plan)
		}
		return nil
	})
}

func encode(r *Run) string {
	encoded, _ := json.Marshal(r) // It is a stored type.
	return string(encoded)
}
