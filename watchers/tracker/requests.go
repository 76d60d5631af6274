package tracker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/internal/agent"
	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

const logLines = 30

// serve answers the hub until ctx ends.
func (t *term) serve(ctx context.Context) error {
	api := agent.Of(t.Cluster)
	return errors.Join(
		api.Health.Serve(ctx, t.Bus, func(context.Context, struct{}) (agent.Health, error) { return t.Health(), nil }),
		api.Head.Serve(ctx, t.Bus, t.head),
		api.Prepare.Serve(ctx, t.Bus, func(ctx context.Context, intent watchers.Intent) (agent.Prepared, error) {
			prepared, err := t.prepare(ctx, intent)
			if errors.As(err, new(watchers.Refusal)) {
				return agent.Prepared{Refusal: watchers.Refusal(err.Error())}, nil
			}
			return prepared, err
		}),
		api.Apply.Serve(ctx, t.Bus, t.apply),
		api.Settle.Serve(ctx, t.Bus, t.settle),
		api.Remark.Serve(ctx, t.Bus, t.remark),
		t.servePlans(ctx),
		api.Instances.Serve(ctx, t.Bus, func(ctx context.Context, r agent.Revision) ([]watchers.Instance, error) {
			inspector, err := ability[watchers.Inspector](ctx, t, r.Workload, "show instances")
			if err != nil {
				return nil, err
			}
			instances, err := inspector.Instances(ctx, r.Workload, r.Number)
			return instances[:min(len(instances), maxItems)], err
		}),
		api.Logs.Serve(ctx, t.Bus, func(ctx context.Context, r agent.Revision) (watchers.Logs, error) {
			inspector, err := ability[watchers.Inspector](ctx, t, r.Workload, "show logs")
			if err != nil {
				return watchers.Logs{}, err
			}
			return inspector.Logs(ctx, r.Workload, r.Number, logLines)
		}),
	)
}

// ability returns the platform as an A, for a workload that this tracker follows.
func ability[A any](ctx context.Context, t *term, w rollout.Workload, to string) (A, error) {
	able, ok := t.Platform.(A)
	if !ok {
		return able, watchers.Refuse("rollcall cannot %s on %s", to, w.Platform)
	}
	_, _, err := store.Records(t.Bus, t.Cluster).Get(ctx, w.Digest())
	if errors.Is(err, bus.ErrNotFound) {
		err = watchers.Refuse("%s is not watched by the agent of %s", w, t.Cluster)
	}
	return able, err
}

func (t *term) writable() error {
	if t.ReadOnly {
		return watchers.Refuse("cluster %s is read-only; to allow actions, remove read_only from its entry in its agent's configuration", t.Cluster)
	}
	return nil
}

func (t *term) actor(ctx context.Context, w rollout.Workload) (watchers.Actor, error) {
	if err := t.writable(); err != nil {
		return nil, err
	}
	return ability[watchers.Actor](ctx, t, w, "take actions")
}

func (t *term) head(ctx context.Context, w rollout.Workload) (watchers.Version, error) {
	version, err := t.Platform.Head(ctx, w)
	if errors.Is(err, watchers.ErrNotFound) {
		return watchers.Version{}, nil
	}
	return version, err
}

func (t *term) prepare(ctx context.Context, intent watchers.Intent) (p agent.Prepared, err error) {
	actor, err := t.actor(ctx, intent.Workload)
	if err != nil {
		return p, err
	}
	rec, _, err := store.Records(t.Bus, t.Cluster).Get(ctx, intent.Workload.Digest())
	if err != nil {
		return p, err
	}
	if intent.Verb == watchers.Rollback {
		revisions, err := actor.Revisions(ctx, intent.Workload)
		if err != nil {
			return p, err
		}
		known, rolledBack := withUndo(rec, revisions)
		target, err := chooseTarget(known, revisions, intent.To)
		if err != nil {
			return p, err
		}
		intent.To, p.TargetHealth, p.AfterRollback = target.Number, known.HealthOf(target.Content), rolledBack
	}
	if p.Action, err = actor.Prepare(ctx, intent); err != nil {
		return p, err
	}
	p.Action.Changes = boundedChanges(p.Action.Changes)
	if c := rec.Current; c != nil && (rec.Held != "" || cmp.Or(p.Action.FromContent, c.Content) == c.Content) {
		p.Rollout = c.Rollout.ID
		if intent.Verb == watchers.Promote {
			p.Action.Changes = c.Rollout.Changes
		}
	}
	return p, nil
}

// apply holds the workload's lock, so the thread hears who acted before it hears the effect.
func (t *term) apply(ctx context.Context, order agent.Order) (agent.Result, error) {
	w := order.Action.Workload
	defer t.lock(w)()
	actor, err := t.actor(ctx, w)
	if err != nil {
		return agent.Result{Outcome: agent.Refused, Detail: err.Error()}, nil
	}
	var left watchers.Unfinished
	if err := actor.Apply(ctx, order.Action, order.By.String()); err != nil && !errors.As(err, &left) {
		return resultOf(err), nil
	}
	return t.credit(ctx, order, left), nil
}

// resultOf tells a write's certain failures from those after which it may have landed.
func resultOf(err error) agent.Result {
	switch {
	case err == nil:
		return agent.Result{Outcome: agent.Applied}
	case errors.Is(err, watchers.ErrMoved):
		return agent.Result{Outcome: agent.Moved, Detail: err.Error()}
	case errors.As(err, new(watchers.Refusal)) || errors.Is(err, watchers.ErrNotFound):
		return agent.Result{Outcome: agent.Refused, Detail: err.Error()}
	}
	return agent.Result{Outcome: agent.Unsure, Detail: err.Error()}
}

func (t *term) settle(ctx context.Context, order agent.Order) (agent.Result, error) {
	w := order.Action.Workload
	defer t.lock(w)()
	rec, _, err := store.Records(t.Bus, t.Cluster).Get(ctx, w.Digest())
	if err == nil && rec.Request != nil && rec.Request.ID == order.ID {
		return agent.Result{Outcome: agent.Applied, Unfinished: rec.Request.Unfinished}, nil
	}
	actor, err := ability[watchers.Actor](ctx, t, w, "take actions")
	if err != nil {
		return agent.Result{}, err
	}
	var left watchers.Unfinished
	switch applied, err := actor.Applied(ctx, order.Action); {
	case errors.Is(err, watchers.ErrNotFound):
		return agent.Result{Outcome: agent.Unsure, Detail: "the workload was deleted before rollcall could check"}, nil
	case err != nil && !errors.As(err, &left):
		return agent.Result{}, err
	case !applied:
		return agent.Result{Outcome: agent.NotApplied}, nil
	}
	return t.credit(ctx, order, left), nil
}

// credit records an action that took effect, and tells the thread. The caller holds the lock.
func (t *term) credit(ctx context.Context, order agent.Order, left watchers.Unfinished) agent.Result {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	a, said := order.Action, order.Said
	if left != "" {
		said += " ⚠️ " + string(left)
	}
	err := t.note(ctx, a.Workload, func(rec *record.Record) *record.Note {
		rec.Request = &record.Request{ID: order.ID, Verb: a.Verb, By: order.By, At: time.Now().UTC(), Rollout: order.Rollout, To: a.To, Content: a.ToContent, Unfinished: left}
		switch a.Verb {
		case watchers.Restart:
			rec.Request.Content = a.FromContent
		case watchers.Pause:
			if rec.Current.Rollout.State.Final() {
				rec.Current.Reminders = 0
			}
		}
		return &record.Note{Kind: record.Acted, By: &order.By, Verb: a.Verb, Text: said}
	})
	result := agent.Result{Outcome: agent.Applied, Unfinished: left}
	if err != nil {
		result.Detail = fmt.Sprintf("its thread could not be told: %v", err)
	}
	return result
}

func (t *term) remark(ctx context.Context, r agent.Remark) (struct{}, error) {
	defer t.lock(r.Workload)()
	return struct{}{}, t.note(ctx, r.Workload, func(rec *record.Record) *record.Note {
		if rec.Current.Rollout.ID != r.Rollout {
			return nil
		}
		return &record.Note{Kind: record.Remark, Text: clip(r.Text)}
	})
}

// note adds a note to the current rollout's thread, if it has been announced.
func (t *term) note(ctx context.Context, w rollout.Workload, write func(*record.Record) *record.Note) error {
	l, err := t.open(ctx, w)
	if err != nil || l.Current == nil {
		return err
	}
	if note := write(&l.Record); note != nil && l.Current.Rollout.Transition > 0 {
		t.machine(&l.Record).tell(false, note)
	}
	if err = l.commit(ctx); err != nil {
		t.queue.Add(w) // A look publishes whatever was saved.
	}
	return err
}
