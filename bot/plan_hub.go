package bot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/bot/command"
	"github.com/rollcall/rollcall/internal/agent"
	"github.com/rollcall/rollcall/internal/plan"
	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/watchers"
)

// RunPlans advances the runs of plans until ctx ends. One process runs it at a time.
func (b *Bot) RunPlans(ctx context.Context) error {
	select {
	case <-b.Catalog.Ready():
		return (&plan.Runner{Bus: b.Bus, Hub: planHub{b}, Log: b.Log}).Run(ctx)
	case <-ctx.Done():
		return nil
	}
}

// planHub gives runs the agents, the freezes and the audit record that commands use.
type planHub struct{ *Bot }

func (h planHub) Survey(ctx context.Context, e watchers.Edit) (agent.Surveyed, error) {
	return ask(ctx, h.Bus, e.Target.Cluster, agent.Of(e.Target.Cluster).Survey, e)
}

func (h planHub) Edit(ctx context.Context, e agent.RunEdit) agent.Edited {
	answer, err := ask(ctx, h.Bus, e.Target.Cluster, agent.Of(e.Target.Cluster).Edit, e)
	switch {
	case errors.As(err, &noAgent{}):
		answer.Result = agent.Result{Outcome: agent.NotApplied, Detail: err.Error()}
	case err != nil:
		answer.Result = agent.Result{Outcome: agent.Unsure, Detail: err.Error()}
	}
	return answer
}

func (h planHub) Gate(ctx context.Context, cluster string, g agent.Gate) (agent.GateAnswer, error) {
	return ask(ctx, h.Bus, cluster, agent.Of(cluster).Gate, g)
}

func (h planHub) Freeze(ctx context.Context, t plan.Task) (string, error) {
	freezes, err := h.Freezes.Read(ctx, time.Now())
	target := h.labelled(t.Edit.Target)[0]
	if f := freezes.On(target.Workload, target.Labels); f != nil {
		return fmt.Sprintf("a change freeze covers %s: %s (until %s)", target.Workload.Name, f.Reason, story.Clock(f.Until)), nil
	}
	return "", err
}

func (h planHub) Audit(ctx context.Context, r *plan.Run, t plan.Task, result agent.Result) error {
	target := h.labelled(t.Edit.Target)[0]
	return h.record(ctx, AuditEntry{
		ID: t.Edit.ID, By: r.By, Where: fmt.Sprintf("plan %s, run %d", r.Plan, r.Number), Command: command.Plan,
		Workload: &target.Workload, Labels: target.Labels, What: t.Name, Why: r.Why,
	}, cmp.Or(Outcome(result.Outcome), started), result.Detail)
}
