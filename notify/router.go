// Package notify decides where news of a rollout goes. The packages below it
// deliver that news to Slack, a terminal and webhooks.
package notify

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// Destinations are where a rollout goes in its present state.
type Destinations struct {
	Channels []Channel
	// Webhooks are names from the configuration.
	Webhooks []string
	// Reasons explain the outcome, a sentence each.
	Reasons []string
}

// Channel is a Slack channel, with the users and groups to call there on a failure.
type Channel struct {
	// Name is an id, or a #name in lower case.
	Name     string
	Mentions []string
}

// Router applies the configured routes. It is safe for concurrent use.
type Router struct {
	cfg atomic.Pointer[config.Config]
}

// NewRouter returns a router for cfg, which must not change afterwards.
func NewRouter(cfg *config.Config) *Router {
	router := &Router{}
	router.Reload(cfg)
	return router
}

// Reload makes later calls follow cfg.
func (rt *Router) Reload(cfg *config.Config) { rt.cfg.Store(cfg) }

// Route returns where r goes. Every matching route applies. The default channel
// takes what no route for all states gives a channel.
func (rt *Router) Route(r rollout.Rollout, p watchers.Preferences) Destinations {
	cfg := rt.cfg.Load()
	var (
		to       Destinations
		claimed  bool     // a route for all states has named a channel
		anywhere []string // mentions of routes that name no channel
	)
	for i, route := range cfg.Routes {
		// A run of a plan goes wherever the names of its targets lead, too.
		if !route.Match.Matches(r.Workload, r.Labels) && !slices.ContainsFunc(r.Targets, func(w rollout.Workload) bool { return route.Match.Matches(w, nil) }) {
			continue
		}
		limited := route.FailuresOnly || len(route.States) > 0
		if limited && !reached(route, r) {
			to.because("route %d (%s) matches, but not in the state %s", i+1, route.Match, r.State)
			continue
		}
		to.because("route %d (%s) matches", i+1, route.Match)
		for _, name := range route.Channels {
			to.add(name, route.Mention)
		}
		if len(route.Channels) == 0 {
			anywhere = Union(anywhere, route.Mention)
		}
		to.Webhooks = Union(to.Webhooks, route.Webhooks)
		claimed = claimed || !limited && len(route.Channels) > 0
	}
	claimed = to.choose(p.Channel, cfg.Slack) || claimed
	if !claimed && cfg.Slack.Channel != "" {
		to.because("no route for all states names a channel, so slack.channel takes it")
		to.add(cfg.Slack.Channel, nil)
	}
	for _, channel := range to.Channels {
		to.add(channel.Name, anywhere)
	}
	to.mute(p.Mute, r)
	if r.PartOf != "" && r.Relapse == nil {
		to.because("a plan began it, so it is shown in the thread of that run")
		to.Channels = nil
	}
	return to
}

// Home returns the channels for news of rollcall itself: the default channel,
// or else those of the routes.
func (rt *Router) Home() []string {
	if name := rt.cfg.Load().Slack.Channel; name != "" {
		return []string{canonical(name)}
	}
	return rt.Channels()
}

// Channels returns every configured channel, the default one first.
func (rt *Router) Channels() []string {
	cfg := rt.cfg.Load()
	var names []string
	if cfg.Slack.Channel != "" {
		names = append(names, canonical(cfg.Slack.Channel))
	}
	for _, route := range cfg.Routes {
		for _, name := range route.Channels {
			names = Union(names, []string{canonical(name)})
		}
	}
	return names
}

// Union appends to list those of more that it lacks.
func Union(list, more []string) []string {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// Troubled reports whether r is failing, has failed, or crashed after it succeeded.
func Troubled(r rollout.Rollout) bool { return r.State.Bad() || r.Relapse != nil }

func reached(route config.Route, r rollout.Rollout) bool {
	return route.FailuresOnly && Troubled(r) || slices.Contains(route.States, r.State)
}

// choose adds the channel that a workload asks for, and reports whether it may have it.
func (d *Destinations) choose(wish string, slack config.Slack) bool {
	if wish == "" {
		return false
	}
	name := canonical(wish)
	allowed := slack.TeamChannels.Match(name) || slack.TeamChannels.Match(strings.TrimPrefix(name, "#"))
	if !allowed || utf8.RuneCountInString(name) > len("#")+maxChannelName || !channelID.MatchString(name) && !channelName.MatchString(name) {
		d.because("the workload asks for %.80q, which slack.team_channels does not allow", wish)
		return false
	}
	d.because("the workload asks for %s, which slack.team_channels allows", name)
	d.add(name, nil)
	return true
}

func (d *Destinations) mute(setting string, r rollout.Rollout) {
	switch strings.ToLower(setting) {
	case "", "false":
	case "true":
		d.because("the workload is muted, so it gets no thread")
		d.Channels = nil
	case "healthy":
		if !Troubled(r) {
			d.because("the workload is muted while healthy, so it gets no thread unless it fails")
			d.Channels = nil
		}
	default:
		d.because("the workload's mute setting %.80q is ignored: write true or healthy", setting)
	}
}

func (d *Destinations) add(name string, mentions []string) {
	name = canonical(name)
	i := slices.IndexFunc(d.Channels, func(c Channel) bool { return c.Name == name })
	if i < 0 {
		i, d.Channels = len(d.Channels), append(d.Channels, Channel{Name: name})
	}
	d.Channels[i].Mentions = Union(d.Channels[i].Mentions, mentions)
}

func (d *Destinations) because(format string, args ...any) {
	d.Reasons = append(d.Reasons, fmt.Sprintf(format, args...))
}

const maxChannelName = 80

var (
	channelID   = regexp.MustCompile(`^[CGD][A-Z0-9_]+$`)
	channelName = regexp.MustCompile(`^#[\p{L}\p{M}\p{N}._-]+$`)
)

// canonical gives each channel name one spelling.
func canonical(channel string) string {
	if channelID.MatchString(channel) {
		return channel
	}
	return "#" + strings.ToLower(strings.TrimPrefix(channel, "#"))
}
