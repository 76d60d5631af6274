package bot

import (
	"context"
	"fmt"
	"slices"

	"github.com/rollcall/rollcall/internal/catalog"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/scope"
	"github.com/rollcall/rollcall/internal/view"
)

// access is what one caller may do. Rules only grant, so their order does not matter.
type access struct {
	caller Caller
	rules  []config.Rule
	// own are the rules that name the caller, in whichever channel they hold.
	own []config.Rule
	// groups are those of the rules' user groups that the caller is in.
	groups []string
	// groupsErr is why a user group could not be read. The caller counts as not in it.
	groupsErr error
}

func newAccess(ctx context.Context, rules []config.Rule, c Caller) access {
	a := access{caller: c, rules: rules}
	if !c.Slack {
		return a
	}
	inGroup := func(group string) bool {
		member, err := c.Groups(ctx, group)
		if err != nil {
			a.groupsErr = err
		}
		if member = member && err == nil; member {
			a.groups = append(a.groups, group)
		}
		return member
	}
	for _, rule := range rules {
		if slices.Contains(rule.Users, c.Person.SlackID) || slices.Contains(rule.Users, "*") || slices.ContainsFunc(rule.Groups, inGroup) {
			a.own = append(a.own, rule)
		}
	}
	return a
}

// subject is what a right is wanted over.
type subject struct {
	name   string
	within func(scope.Scope) bool
}

func workloadSubject(e *catalog.Entry) subject {
	return subject{e.Workload.String(), func(s scope.Scope) bool { return s.Matches(e.Workload, e.Labels) }}
}

func scopeSubject(wanted scope.Scope) subject {
	return subject{wanted.String(), func(s scope.Scope) bool { return s.Covers(wanted) }}
}

func (a access) holdsHere(rule config.Rule) bool {
	return len(rule.Channels) == 0 || slices.Contains(rule.Channels, a.caller.Channel)
}

// open reports whether everyone has a right, as they do to read until some rule names that.
func (a access) open(right config.Right) bool {
	named := func(rule config.Rule) bool { return slices.Contains(rule.Allow, right) }
	return !a.caller.Slack || (right == config.Read || right == config.Audit) && !slices.ContainsFunc(a.rules, named)
}

// sees reports whether the caller may read about a subject. Any right over it includes that.
func (a access) sees(s subject) bool {
	return a.open(config.Read) || slices.ContainsFunc(a.own, func(rule config.Rule) bool { return a.holdsHere(rule) && s.within(rule.Match) })
}

func (a access) visible(e *catalog.Entry) bool {
	return a.open(config.Read) || a.sees(workloadSubject(e))
}

// seesAll reports whether nothing is hidden from the caller.
func (a access) seesAll() bool { return a.sees(scopeSubject(scope.Scope{})) }

// seesInto reports whether the caller may read about any part of a cluster.
func (a access) seesInto(cluster string) bool {
	return a.sees(subject{cluster, func(s scope.Scope) bool { return len(s.Cluster) == 0 || s.Cluster.Match(cluster) }})
}

// check returns whether the caller needs a second person, or what they lack.
func (a access) check(right config.Right, s subject) (needsApproval bool, err error) {
	if a.open(right) {
		return false, nil
	}
	var elsewhere []string
	for _, rule := range a.own {
		switch {
		case !slices.Contains(rule.Allow, right) || !s.within(rule.Match):
		case !a.holdsHere(rule):
			elsewhere = append(elsewhere, rule.Channels...)
		case !rule.Approval:
			return false, nil
		default:
			needsApproval = true
		}
	}
	lacks := fmt.Sprintf("You are not allowed %s on %s", right, s.name)
	switch {
	case needsApproval:
		return true, nil
	case elsewhere != nil:
		refusal := view.Say("%s from this channel; your access rule holds only in", lacks)
		for _, id := range slices.Compact(slices.Sorted(slices.Values(elsewhere))) {
			refusal.Title = append(refusal.Title, view.Text(" "), channel(id))
		}
		return false, answered{refusal}
	case a.groupsErr != nil:
		return false, fmt.Errorf("%s: no access rule names you, and your user groups could not be read: %w", lacks, a.groupsErr)
	}
	return false, fmt.Errorf("%s: it needs an access rule in rollcall's configuration with users: [%s] and allow: [%s] that matches it", lacks, a.caller.Person.SlackID, right)
}

// channel is drawn as its name in Slack, if id is a channel's.
func channel(id string) view.Span { return view.Span{Text: id, Mention: id} }
