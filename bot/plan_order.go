package bot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/internal/agent"
	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/catalog"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/plan"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// planOrder is a change that starts a run of a plan, or steers one.
type planOrder struct{ plan.Order }

// PlanTarget is one of the workloads over which a plan's command needs its right.
type PlanTarget struct {
	Workload rollout.Workload  `json:"workload"`
	Labels   map[string]string `json:"labels,omitempty"`
}

// checkEach checks a right over an entry's subject or, for a plan, over each of its targets.
func (a access) checkEach(right config.Right, e AuditEntry) (needsApproval bool, err error) {
	if len(e.Targets) == 0 {
		return a.check(right, e.subject())
	}
	for _, t := range e.Targets {
		needs, err := a.check(right, workloadSubject(&catalog.Entry{Workload: t.Workload, Labels: t.Labels}))
		if err != nil {
			return false, err
		}
		needsApproval = needsApproval || needs
	}
	return needsApproval, nil
}

// labelled returns workloads with the labels that they have now.
func (b *Bot) labelled(workloads ...rollout.Workload) []PlanTarget {
	targets := make([]PlanTarget, len(workloads))
	for i, w := range workloads {
		targets[i].Workload = w
		if e := b.Catalog.Entry(w); e != nil {
			targets[i].Labels = e.Labels
		}
	}
	return targets
}

func (b *Bot) planEntry(entry AuditEntry, run *plan.Run) AuditEntry {
	entry.Workload, entry.Target, entry.Targets = new(rollout.Plan(run.Plan)), "", b.labelled(run.Targets()...)
	return entry
}

// prepareOrder works out the request's order, and fills in its audit entry.
func (s *session) prepareOrder(ctx context.Context, entry *AuditEntry) (p preview, needsApproval bool, err error) {
	o, run, err := s.order(ctx)
	if err != nil {
		return p, false, err
	}
	next, obstacle := run.Obey(o.Order, plan.Signature{At: s.now})
	if len(next.Tasks) == 0 {
		next = run
	}
	next.Plan = o.Plan
	*entry = s.planEntry(*entry, &next)
	entry.What = o.words()
	if needsApproval, err = s.access.checkEach(config.RunPlans, *entry); err != nil || obstacle != nil {
		return p, false, cmp.Or(err, obstacle)
	}
	var surveys []agent.Surveyed
	switch o.Verb {
	case plan.Start:
		if surveys, err = s.surveyAll(ctx, o.Tasks); err == nil {
			err = plan.Foresee(o.Tasks, surveys)
		}
		if next.Tasks = o.Tasks; err != nil {
			return p, false, fmt.Errorf("plan %s cannot run, so nothing was changed: %w", o.Plan, err)
		}
	case plan.Retry, plan.Rollback:
		// A cluster that is out of view must not keep the others from being mended.
		surveys, _ = s.surveyAll(ctx, next.Tasks)
	}
	o.Frees = map[int][]string{}
	for i, survey := range surveys {
		if survey.Needed && len(survey.Blockers) > 0 {
			o.Frees[i] = survey.Blockers
		}
	}
	p = preview{Entry: *entry, Request: s.request, Plan: &o, Shown: o.show(&run, &next, surveys, entry.Why)}
	if o.Verb == plan.Start && s.caller.Slack && !fitsSlack(p.Shown) {
		return p, false, fmt.Errorf("plan %s has more steps than Slack can show in a preview; run it from a terminal, or make it several plans", o.Plan)
	}
	p.Request.Target = o.Plan
	return p, needsApproval, nil
}

// order returns what the request asks for, and the plan's latest run.
func (s *session) order(ctx context.Context) (o planOrder, run plan.Run, err error) {
	if o.Verb = plan.Verb(s.request.Do); o.Verb != plan.Start {
		run, err = s.namedRun(ctx)
		o.Plan, o.Number, o.GoAhead = run.Plan, run.Number, run.AwaitsGoAhead()
		return o, run, err
	}
	declared, err := s.declaredPlan(s.request.Target)
	if err != nil {
		return o, run, err
	}
	var steps []config.Step
	if o.Params, steps, err = declared.With(s.request.Params); err != nil {
		return o, run, err
	}
	if o.Tasks, err = plan.Expand(steps, func(step config.Step) ([]rollout.Workload, error) { return s.targetsOf(ctx, step) }); err != nil {
		return o, run, fmt.Errorf("plan %s cannot run, so nothing was changed: %w", declared.Name, err)
	}
	run, _, err = s.latestRun(ctx, declared.Name)
	o.Plan, o.Number = declared.Name, run.Number
	return o, run, err
}

// targetsOf resolves a step among all workloads, so that it means the same whoever runs it.
func (s *session) targetsOf(ctx context.Context, step config.Step) (targets []rollout.Workload, err error) {
	exists := func(e *catalog.Entry) bool { return !e.Gone && !e.Workload.IsPlan() }
	if len(step.Targets) == 0 {
		for _, e := range s.Catalog.Select(func(e *catalog.Entry) bool { return exists(e) && step.Match.Matches(e.Workload, e.Labels) }) {
			targets = append(targets, e.Workload)
		}
		if targets == nil && !step.Remove {
			return nil, fmt.Errorf("no workload matches %s", step.Match)
		}
		// A shorter name comes first, so data-2 precedes data-10.
		slices.SortFunc(targets, func(a, b rollout.Workload) int {
			return cmp.Or(cmp.Compare(len(a.String()), len(b.String())), cmp.Compare(a.String(), b.String()))
		})
	}
	for _, name := range step.Targets {
		matches, err := s.Catalog.Resolve(ctx, name, exists)
		matches = slices.DeleteFunc(matches, func(m catalog.Match) bool { return m.Rollout != nil })
		switch w, whole := s.Catalog.ParseWorkload(name); {
		case err != nil:
			return nil, err
		case len(matches) == 1:
			targets = append(targets, matches[0].Workload)
		case len(matches) > 1:
			return nil, fmt.Errorf("%s fits %d workloads; write it in the plan as cluster/namespace/kind/name", name, len(matches))
		case step.Apply != "" && whole:
			targets = append(targets, w)
		case !step.Remove:
			return nil, fmt.Errorf("no workload matches %s", name)
		}
	}
	return targets, nil
}

func (b *Bot) surveyAll(ctx context.Context, tasks []plan.Task) ([]agent.Surveyed, error) {
	surveys := make([]agent.Surveyed, len(tasks))
	var asking errgroup.Group
	asking.SetLimit(8)
	for i, t := range tasks {
		if t.Edit.Target.Name != "" && !t.Finished() {
			asking.Go(func() (err error) { surveys[i], err = planHub{b}.Survey(ctx, t.Edit); return err })
		}
		if _, watched := b.Roster.All()[t.Gate.Cluster]; t.Gate.URL != "" && !watched {
			asking.Go(func() error {
				return fmt.Errorf("step %d: there is no cluster %q to ask its gate from", t.Step, t.Gate.Cluster)
			})
		}
	}
	return surveys, asking.Wait()
}

func (o planOrder) words() string {
	switch {
	case o.Verb == plan.Start:
		words := []string{"run plan", o.Plan}
		for _, name := range slices.Sorted(maps.Keys(o.Params)) {
			words = append(words, name+"="+o.Params[name])
		}
		return strings.Join(words, " ")
	case o.Verb == plan.Rollback:
		return fmt.Sprintf("roll back run %d of plan %s", o.Number, o.Plan)
	case o.Verb == plan.Resume && o.GoAhead > 0:
		return fmt.Sprintf("give the go-ahead to run %d of plan %s", o.Number, o.Plan)
	}
	return fmt.Sprintf("%s run %d of plan %s", o.Verb, o.Number, o.Plan)
}

func (o planOrder) begins() bool {
	return o.Verb == plan.Start || o.Verb == plan.Retry || o.Verb == plan.Rollback
}

// obeyed returns the plan's run as the order would leave it now.
func (o planOrder) obeyed(ctx context.Context, b *Bot, entry AuditEntry) (next plan.Run, revision uint64, err error) {
	run, revision, err := b.latestRun(ctx, o.Plan)
	if err != nil {
		return run, 0, err
	}
	if next, err = run.Obey(o.Order, plan.Signature{ID: entry.ID, By: entry.By, Why: entry.Why, At: time.Now().UTC()}); err != nil {
		err = watchers.Refusal(err.Error())
	}
	return next, revision, err
}

func (o planOrder) admit(ctx context.Context, b *Bot, entry AuditEntry) error {
	next, _, err := o.obeyed(ctx, b, entry)
	if err != nil || !o.begins() {
		return err
	}
	for _, t := range next.Tasks {
		if t.Changes() && t.Kind != plan.Restore && !t.Finished() && next.Undoes == 0 {
			if why, err := (planHub{b}).Freeze(ctx, t); err != nil || why != "" {
				return cmp.Or(err, fmt.Errorf("plan %s is refused, since %s. A rollback is still possible", o.Plan, why))
			}
		}
	}
	return plan.Rival(ctx, b.Bus, &next, (*plan.Run).Live)
}

func (o planOrder) apply(ctx context.Context, b *Bot, entry AuditEntry) agent.Result {
	for {
		next, revision, err := o.obeyed(ctx, b, entry)
		if err != nil {
			return agent.Result{Outcome: agent.Refused, Detail: err.Error()}
		}
		// The runner may have stored its progress in between.
		if _, err = plan.Runs(b.Bus).Put(ctx, o.Plan, next, revision); errors.Is(err, bus.ErrConflict) {
			continue
		}
		if err == nil {
			// The order stands whether or not its thread can be told.
			if _, unpublished := b.awaitRun(ctx, &next); unpublished == nil && (!o.begins() || entry.Approver != nil) {
				_ = b.remark(ctx, &catalog.Entry{Workload: rollout.Plan(o.Plan), ID: next.ID()}, o.said(entry))
			}
		}
		return resultOf(err)
	}
}

func (o planOrder) settle(ctx context.Context, b *Bot, entry AuditEntry) (agent.Result, error) {
	run, _, err := b.latestRun(ctx, o.Plan)
	return settled(slices.Contains(run.Orders, entry.ID)), err
}

var orderTense = map[plan.Verb]string{
	plan.Start: "started", plan.Retry: "retried", plan.Rollback: "started a rollback of", plan.Pause: "paused", plan.Resume: "resumed", plan.Abort: "aborted",
}

func (o planOrder) said(entry AuditEntry) string {
	did := orderTense[o.Verb]
	if o.Verb == plan.Resume && o.GoAhead > 0 {
		did = "gave the go-ahead to"
	}
	text := fmt.Sprintf("%s %s plan %s", entry.By.Name, did, o.Plan)
	if entry.Approver != nil {
		text += ", approved by " + entry.Approver.Name
	}
	return strings.TrimSuffix(text+": "+entry.Why, ": ")
}

func (o planOrder) report(s *session, entry AuditEntry) Reply {
	reply := Reply{Message: view.Say("%s", o.said(entry))}
	switch {
	case !o.begins():
	case s.caller.Slack:
		reply.Message.AddAside(view.Line{view.Text("Its thread follows it to the end.")})
	default:
		reply.Cursor = &Cursor{Workload: rollout.Plan(o.Plan), Rollout: (&plan.Run{Plan: o.Plan, Key: entry.ID}).ID()}
		reply.Message.AddAside(view.Line{view.Text("It goes on without this terminal. To follow it from any: "), s.example("wait plan/%s", o.Plan)})
	}
	return reply
}
