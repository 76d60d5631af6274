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

	"github.com/rollcall/rollcall/bot/command"
	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/catalog"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/loop"
	"github.com/rollcall/rollcall/internal/plan"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/rollout"
)

// runPatience is how long the tracker has to publish what has become of a run.
const runPatience = 2 * time.Second

var errNoPlans = errors.New("there are no plans; declare one under plans in rollcall's configuration")

func (s *session) plan(ctx context.Context) (Reply, error) {
	switch s.request.Do {
	case command.PlanList:
		return s.listPlans(ctx)
	case command.PlanStatus:
		return s.planStatus(ctx)
	}
	entry := s.newAuditEntry(nil)
	entry.Target = strings.TrimSpace(s.request.Do + " " + s.request.Target)
	p, needsApproval, err := s.prepareOrder(ctx, &entry)
	if err != nil {
		return Reply{}, s.refuse(ctx, entry, err)
	}
	return s.offer(ctx, p, needsApproval)
}

// knowsPlan reports whether the caller may learn of a plan: by reading it, or by being allowed any plan.
func (s *session) knowsPlan(name string) bool {
	return s.access.visible(&catalog.Entry{Workload: rollout.Plan(name)}) ||
		slices.ContainsFunc(s.access.own, func(r config.Rule) bool { return slices.Contains(r.Allow, config.RunPlans) })
}

func (s *session) knownPlans() []config.Plan {
	return slices.DeleteFunc(slices.Clone(s.config.Load().Plans), func(p config.Plan) bool { return !s.knowsPlan(p.Name) })
}

func (s *session) declaredPlan(name string) (config.Plan, error) {
	var names []string
	for _, p := range s.knownPlans() {
		if strings.EqualFold(p.Name, name) {
			return p, nil
		}
		names = append(names, p.Name)
	}
	if names == nil {
		return config.Plan{}, errNoPlans
	}
	return config.Plan{}, fmt.Errorf("there is no plan %.60q; use one of %s", name, strings.Join(names, ", "))
}

// latestRun is zero for a plan that has never run.
func (b *Bot) latestRun(ctx context.Context, name string) (r plan.Run, revision uint64, err error) {
	if r, revision, err = plan.Runs(b.Bus).Get(ctx, name); errors.Is(err, bus.ErrNotFound) {
		return plan.Run{}, 0, nil
	}
	return r, revision, err
}

// namedRun finds a plan's latest run by the plan's name or the run's id. With
// neither, it is the only run under way, or else the only run.
func (s *session) namedRun(ctx context.Context) (plan.Run, error) {
	target := strings.ToLower(s.request.Target)
	var found, live []plan.Run
	err := plan.Runs(s.Bus).Each(ctx, func(name string, r plan.Run, _ uint64) error {
		if s.knowsPlan(name) && (target == "" || target == name || len(target) >= idDigitsToAct && strings.HasPrefix(string(r.ID()), target)) {
			if found = append(found, r); r.Live() {
				live = append(live, r)
			}
		}
		return nil
	})
	if live != nil {
		found = live
	}
	var names []string
	for _, r := range found {
		names = append(names, r.Plan)
	}
	switch {
	case err != nil:
		return plan.Run{}, err
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return plan.Run{}, fmt.Errorf("name one of the plans: %s", strings.Join(slices.Sorted(slices.Values(names)), ", "))
	case target == "":
		return plan.Run{}, errors.New("no plan has run yet")
	}
	if matches, _ := s.Catalog.Resolve(ctx, target, func(e *catalog.Entry) bool { return e.Workload.IsPlan() && s.knowsPlan(e.Workload.Name) }); len(matches) == 1 && matches[0].Rollout != nil {
		return plan.Run{}, fmt.Errorf("plan %s has run again since run %s; give its name for the latest run", matches[0].Workload.Name, matches[0].Rollout.Revision)
	}
	p, err := s.declaredPlan(target)
	return plan.Run{}, cmp.Or(err, fmt.Errorf("plan %s has not run yet", p.Name))
}

// planData is a plan in the answer to plan list.
type planData struct {
	config.Plan
	Latest *rollout.Rollout `json:"latest_run,omitempty"`
}

func (s *session) listPlans(ctx context.Context) (Reply, error) {
	plans, listed := s.knownPlans(), []planData{}
	m := view.Say("%s", story.Count(len(plans), "plan"))
	if len(plans) == 0 {
		m = view.Say("%s.", story.Capital(errNoPlans.Error()))
	}
	for _, p := range plans {
		rec, err := s.Catalog.Record(ctx, rollout.Plan(p.Name))
		if err != nil && !errors.Is(err, bus.ErrNotFound) {
			return Reply{}, err
		}
		item, usage := planData{Plan: p}, p.Name
		var latest view.Line
		if rec.Current != nil {
			item.Latest = &rec.Current.Rollout
			latest = view.Join(story.Headline(*item.Latest, s.now), view.Line{view.Text("started " + story.Ago(item.Latest.StartedAt, s.now))})
		}
		for _, name := range slices.Sorted(maps.Keys(p.Params)) {
			if fallback := p.Params[name].Default; fallback != "" {
				usage += " [" + name + "=" + fallback + "]"
			} else {
				usage += " " + name + "=" + strings.ToUpper(name)
			}
		}
		m.Add(view.Join(view.Line{view.Bold(p.Name)}, view.Line{view.Text(p.Description)}), view.Line{s.example("plan run %s", usage)}, latest)
		listed = append(listed, item)
	}
	return Reply{Message: m, Data: data(listed)}, nil
}

func (s *session) planStatus(ctx context.Context) (Reply, error) {
	run, err := s.namedRun(ctx)
	if err != nil {
		return Reply{}, err
	}
	if !s.access.visible(&catalog.Entry{Workload: rollout.Plan(run.Plan)}) {
		if _, err := s.access.checkEach(config.RunPlans, s.planEntry(AuditEntry{}, &run)); err != nil {
			return Reply{}, err
		}
	}
	rec, err := s.awaitRun(ctx, &run)
	if err != nil {
		return Reply{}, err
	}
	r := rec.Current.Rollout
	m := view.Message{Title: story.Headline(r, s.now), Buttons: story.Buttons(r, rec.Current.Offer)}
	m.Buttons = m.Buttons[:len(m.Buttons)-1] // The last leads here.
	m.Add(story.Cause(r), story.Changes(r), story.Progress(r))
	for steps := range slices.Chunk(r.Progress.Steps, 10) {
		m.Add(story.Checklist(steps)...)
	}
	s.addRunCommands(&m, rec)
	m.AddAside(view.Join(story.Footer(r), view.Line{view.Text("started " + story.Ago(r.StartedAt, s.now))}))
	reply := Reply{Message: m, Data: data(r)}
	reply.markStale(s.stale(func(cluster string) bool {
		return slices.ContainsFunc(r.Targets, func(w rollout.Workload) bool { return w.Cluster == cluster })
	}))
	return reply, nil
}

// addRunCommands tells a terminal what can be done about a run that waits for a person.
func (s *session) addRunCommands(m *view.Message, rec record.Record) {
	r := rec.Current.Rollout
	if s.caller.Slack || !r.Workload.IsPlan() || r.State == rollout.Progressing || r.State == rollout.Succeeded {
		return
	}
	var commands []view.Line
	for _, word := range story.RunCommands(rec.Current.Offer) {
		commands = append(commands, view.Line{s.example("plan %s %s", word, r.Workload.Name)})
	}
	m.AddAside(view.Join(commands...))
}

// awaitRun returns the plan's record once that shows the run, and in its present state if that comes soon.
func (b *Bot) awaitRun(ctx context.Context, run *plan.Run) (rec record.Record, err error) {
	shows := func(rec record.Record) bool { return rec.Version.Generation >= uint64(run.Number) }
	for range 100 {
		rec, err = b.Catalog.Await(ctx, rollout.Plan(run.Plan), runPatience, func(rec record.Record) bool {
			return shows(rec) && rec.Current.Rollout.State == run.Verdict().State
		})
		// Before a plan's first run there is no record to wait on.
		if !errors.Is(err, bus.ErrNotFound) {
			break
		}
		loop.Sleep(ctx, runPatience/50)
	}
	if errors.Is(err, bus.ErrNotFound) || err == nil && !shows(rec) {
		err = fmt.Errorf("run %d of plan %s is not published yet; try again in a moment", run.Number, run.Plan)
	}
	return rec, err
}
