package bot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/agent"
	"github.com/rollcall/rollcall/internal/catalog"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/freeze"
	"github.com/rollcall/rollcall/internal/scope"
	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/internal/view"
)

const maxFreeze = 90 * 24 * time.Hour

// scopeOf reads cluster[/namespace[/[kind/]name]], where each part is a pattern.
// A text that fits nothing in that way may name one workload, as a target does.
func (s *session) scopeOf(ctx context.Context, text string) (wanted scope.Scope, err error) {
	var parts []string
	// A cluster's name may hold slashes, so it is looked for as a whole.
	for cluster := range s.Roster.All() {
		if rest, ok := strings.CutPrefix(text+"/", cluster+"/"); ok && (parts == nil || len(cluster) > len(parts[0])) {
			parts = append([]string{cluster}, strings.FieldsFunc(rest, func(r rune) bool { return r == '/' })...)
		}
	}
	if parts == nil {
		parts = strings.Split(strings.TrimSuffix(text, "/"), "/")
		first, err := scope.Parse(parts[0])
		if err != nil {
			return wanted, err
		}
		if !slices.ContainsFunc(slices.Collect(maps.Keys(s.Roster.All())), first.Match) {
			return s.scopeOfTarget(ctx)
		}
	}
	fields := []*scope.Patterns{&wanted.Cluster, &wanted.Namespace, &wanted.Name}
	if len(parts) > len(fields) {
		fields = []*scope.Patterns{&wanted.Cluster, &wanted.Namespace, &wanted.Kind, &wanted.Name}
		parts = []string{parts[0], parts[1], s.Catalog.Kind(parts[2]), strings.Join(parts[3:], "/")}
	}
	for i, part := range parts {
		if part == "*" {
			continue
		}
		if *fields[i], err = scope.Parse(part); err != nil {
			return wanted, err
		}
	}
	return wanted, nil
}

func (s *session) scopeOfTarget(ctx context.Context) (scope.Scope, error) {
	match, err := s.resolve(ctx)
	if errors.As(err, &notFound{}) {
		err = fmt.Errorf("%s is no cluster and no workload; a SCOPE is cluster[/namespace[/[kind/]name]] with * for any, such as prod, */shop or *", s.request.Target)
	}
	if err != nil {
		return scope.Scope{}, err
	}
	return scope.Of(match.Workload), nil
}

// beginScoped reads the request's scope, and checks the caller's right over all of it.
func (s *session) beginScoped(ctx context.Context) (entry AuditEntry, needsApproval bool, err error) {
	entry = s.newAuditEntry(nil)
	wanted, err := s.scopeOf(ctx, s.request.Target)
	if err != nil {
		entry.Target = s.request.Target
		return entry, false, s.refuse(ctx, entry, err)
	}
	entry.Scope = &wanted
	if needsApproval, err = s.access.check(config.Freeze, entry.subject()); err != nil {
		err = s.refuse(ctx, entry, err)
	}
	return entry, needsApproval, err
}

func (s *session) freeze(ctx context.Context) (Reply, error) {
	if s.request.Target == "" {
		return s.listFreezes(ctx)
	}
	entry, needsApproval, err := s.beginScoped(ctx)
	if err != nil {
		return Reply{}, err
	}
	if s.request.For > maxFreeze {
		return Reply{}, s.refuse(ctx, entry, fmt.Errorf("a freeze lasts at most %s", story.Span(maxFreeze)))
	}
	entry.What = fmt.Sprintf("freeze %s for %s", entry.Scope, story.Span(s.request.For))
	covered := s.Catalog.Select(func(e *catalog.Entry) bool { return !e.Gone && entry.Scope.Matches(e.Workload, e.Labels) })
	m := view.Message{Title: view.Line{view.Bold(story.Capital(entry.What) + "?")}}
	if len(covered) == 0 {
		m.Add(view.Line{view.Text("⚠️ No workload is in this scope. It is read as cluster[/namespace[/[kind/]name]].")})
	}
	m.Add(
		view.Line{view.Text("Reason: " + entry.Why)},
		view.Line{view.Textf("It covers %s now. Their rollouts will be flagged, and promote and restart refused. Rollback stays possible.", story.Count(len(covered), "workload"))},
	)
	return s.offer(ctx, preview{Entry: entry, Request: s.request, Shown: m, Freeze: &freezing{For: s.request.For}}, needsApproval)
}

func (s *session) proposeUnfreeze(ctx context.Context) (Reply, error) {
	entry, needsApproval, err := s.beginScoped(ctx)
	if err != nil {
		return Reply{}, err
	}
	all, err := s.visibleFreezes(ctx)
	if err != nil {
		return Reply{}, err
	}
	lifted := slices.DeleteFunc(slices.Clone(all), func(f freeze.Freeze) bool { return f.ID == "" || !entry.Scope.Covers(f.Scope) })
	if len(lifted) == 0 {
		m := view.Say("No declared freeze lies within %s. A wider one is lifted by its own scope, and a recurring one in the configuration.", entry.Scope)
		s.addFreezes(&m, all)
		return Reply{}, s.refuse(ctx, entry, answered{m})
	}
	entry.What = fmt.Sprintf("lift %s within %s", story.Count(len(lifted), "freeze"), entry.Scope)
	m := view.Message{Title: view.Line{view.Bold(story.Capital(entry.What) + "?")}}
	s.addFreezes(&m, lifted)
	return s.offer(ctx, preview{Entry: entry, Request: s.request, Shown: m, Unfreeze: &unfreezing{lifted}}, needsApproval)
}

// visibleFreezes returns those in force that lie within the caller's sight, or cover a workload that does.
func (s *session) visibleFreezes(ctx context.Context) (freeze.List, error) {
	all, err := s.Freezes.Read(ctx, s.now)
	if s.access.seesAll() {
		return all, err
	}
	visible := s.Catalog.Select(s.access.visible)
	return slices.DeleteFunc(all, func(f freeze.Freeze) bool {
		covered := func(e *catalog.Entry) bool { return f.Scope.Matches(e.Workload, e.Labels) }
		return !s.access.sees(scopeSubject(f.Scope)) && !slices.ContainsFunc(visible, covered)
	}), err
}

func (s *session) listFreezes(ctx context.Context) (Reply, error) {
	all, err := s.visibleFreezes(ctx)
	m := view.Say("%s in force", story.Count(len(all), "freeze"))
	s.addFreezes(&m, all)
	return Reply{Message: m, Data: data(append(freeze.List{}, all...))}, err
}

func (s *session) addFreezes(m *view.Message, list freeze.List) {
	var lines []view.Line
	for _, f := range list {
		by := "recurring"
		if f.ID != "" {
			by = "by " + f.By.Name
		}
		lines = append(lines, view.Line{view.Text("🧊 "), view.Code(f.Scope.String()), view.Textf(" until %s · %s · %s", story.Clock(f.Until), f.Reason, by)})
	}
	m.Add(lines...)
}

// frozen fails if a freeze covers the target, so that a pipeline can ask first.
func (s *session) frozen(ctx context.Context) (Reply, error) {
	all, err := s.Freezes.Read(ctx, s.now)
	if err != nil {
		return Reply{}, err
	}
	match, err := s.resolve(ctx)
	if w, whole := s.Catalog.ParseWorkload(s.request.Target); errors.As(err, &notFound{}) && whole {
		// A workload that is about to be created can be asked about by its full name.
		if _, watched := s.Roster.All()[w.Cluster]; !watched {
			return Reply{}, fmt.Errorf("rollcall knows no cluster %s, so it cannot tell whether %s is frozen; check the name", w.Cluster, w)
		}
		match, err = catalog.Match{Entry: &catalog.Entry{Workload: w}}, nil
	}
	if err != nil {
		return Reply{}, err
	}
	if f := all.On(match.Workload, match.Labels); f != nil {
		return Reply{Message: view.Say("🧊 %s is frozen until %s: %s", match.Workload, story.Clock(f.Until), f.Reason), Status: Failed}, nil
	}
	return Reply{Message: view.Say("%s is not frozen.", match.Workload)}, nil
}

// freezing declares a freeze, which begins when it is confirmed.
type freezing struct {
	For time.Duration `json:"for"`
}

func (freezing) admit(context.Context, *Bot, AuditEntry) error { return nil }

func (f freezing) apply(ctx context.Context, b *Bot, entry AuditEntry) agent.Result {
	return resultOf(b.Freezes.Declare(ctx, freeze.Freeze{ID: entry.ID, Scope: *entry.Scope, Reason: entry.Why, Until: time.Now().Add(f.For).UTC(), By: entry.By}))
}

func (freezing) settle(ctx context.Context, b *Bot, entry AuditEntry) (agent.Result, error) {
	all, err := b.Freezes.Read(ctx, time.Time{})
	return settled(all.Has(entry.ID)), err
}

func (f freezing) report(_ *session, entry AuditEntry) Reply {
	// The scope is code, since Slack shows a * as it is only there.
	title := view.Line{view.Textf("🧊 %s froze ", entry.By.Name), view.Code(entry.Scope.String()), view.Textf(" for %s: %s", story.Span(f.For), entry.Why)}
	return Reply{Message: view.Message{Title: title}}
}

// unfreezing lifts the freezes that its preview showed, and no later ones.
type unfreezing struct {
	Lifted freeze.List `json:"lifted"`
}

func (unfreezing) admit(context.Context, *Bot, AuditEntry) error { return nil }

func (u unfreezing) apply(ctx context.Context, b *Bot, _ AuditEntry) agent.Result {
	return resultOf(b.Freezes.Lift(ctx, u.Lifted))
}

func (u unfreezing) settle(ctx context.Context, b *Bot, _ AuditEntry) (agent.Result, error) {
	all, err := b.Freezes.Read(ctx, time.Time{})
	return settled(!slices.ContainsFunc(u.Lifted, func(f freeze.Freeze) bool { return all.Has(f.ID) })), err
}

func (u unfreezing) report(_ *session, entry AuditEntry) Reply {
	return Reply{Message: view.Say("%s lifted %s within %s.", entry.By.Name, story.Count(len(u.Lifted), "freeze"), entry.Scope)}
}

func resultOf(err error) agent.Result {
	switch {
	case errors.Is(err, freeze.ErrTooMany):
		return agent.Result{Outcome: agent.Refused, Detail: err.Error()}
	case err != nil:
		return agent.Result{Outcome: agent.Unsure, Detail: err.Error()}
	}
	return agent.Result{Outcome: agent.Applied}
}

func settled(applied bool) agent.Result {
	if applied {
		return agent.Result{Outcome: agent.Applied}
	}
	return agent.Result{Outcome: agent.NotApplied}
}
