package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/scope"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// Rights go by id, since anyone can take a name that another has given up.
var (
	channelShape   = shape{"a Slack channel", regexp.MustCompile(`^([CGD][A-Z0-9_]+|#[^\s#,]+)$`), `give its id, as in C0123456789, or its name, as in "#deploys"`}
	channelIDShape = shape{"a Slack channel id", regexp.MustCompile(`^[CGD][A-Z0-9_]+$`), "copy the id, as in C0123456789, from the foot of the channel's details"}
	userShape      = shape{"a Slack user id", regexp.MustCompile(`^([UW][A-Z0-9_]+|\*)$`), `use "Copy member ID" on the person's profile, or "*" for everyone`}
	groupShape     = shape{"a Slack user group id", regexp.MustCompile(`^S[A-Z0-9_]+$`), "copy the id, as in S0123456789, from the group's page"}
	mentionShape   = shape{"the id of a Slack user or user group", regexp.MustCompile(`^[UWS][A-Z0-9_]+$`), "copy the id, as in U0123456789 or S0123456789, from the profile"}
)

// Rights lists everything that a rule can allow.
func Rights() []Right {
	var rights []Right
	for _, verb := range watchers.Verbs() {
		rights = append(rights, Right(verb))
	}
	return append(rights, Read, Logs, Freeze, Audit, RunPlans)
}

func (k *checker) slack() {
	if k.Slack.Channel != "" {
		k.fits("slack.channel", channelShape, k.Slack.Channel)
	}
	k.url("slack.api_url", k.Slack.APIURL, "https", "http")
}

func (k *checker) webhooks() {
	seen := map[string]place{}
	for i, hook := range k.Webhooks {
		at := place("webhooks").item(i)
		k.name(at, hook.Name, seen)
		k.url(at.key("url"), hook.URL, "https", "http")
		k.require((hook.SecretFile == "") != (hook.SecretEnv == ""), at, "the webhook %s needs one secret to sign with; give either secret_file or secret_env", quote(hook.Name))
		// The text is not shown, since it may be the secret itself.
		k.require(hook.SecretEnv == "" || variableShape.pattern.MatchString(hook.SecretEnv),
			at.key("secret_env"), "%s is not %s; %s", at.key("secret_env"), variableShape.name, variableShape.remedy)
	}
}

func (k *checker) routes() {
	var hooks []string
	for _, hook := range k.Webhooks {
		hooks = append(hooks, hook.Name)
	}
	for i := range k.Routes {
		route, at := &k.Routes[i], place("routes").item(i)
		k.match(at, &route.Match)
		k.require(len(route.Channels)+len(route.Webhooks) > 0, at, "%s leads nowhere; give it channels or webhooks", at)
		k.require(!route.FailuresOnly || len(route.States) == 0, at.key("states"), "%s has both states and failures_only; remove one of them", at)
		for j, state := range route.States {
			among(k, at.key("states").item(j), "a state", state, rollout.States())
		}
		k.allFit(at.key("channels"), channelShape, route.Channels)
		k.allFit(at.key("mention"), mentionShape, route.Mention)
		for j, name := range route.Webhooks {
			k.require(len(hooks) > 0, at.key("webhooks").item(j), "there is no webhook %s; define it under webhooks", quote(name))
			among(k, at.key("webhooks").item(j), "one of the webhooks", name, hooks)
		}
	}
}

func (k *checker) access() {
	for i := range k.Access {
		rule, at := &k.Access[i], place("access").item(i)
		k.require(len(rule.Users)+len(rule.Groups) > 0, at, "%s names nobody; give it users or groups", at)
		k.require(len(rule.Allow) > 0, at, "%s allows nothing; give it a list such as allow: [rollback]", at)
		k.allFit(at.key("users"), userShape, rule.Users)
		k.allFit(at.key("groups"), groupShape, rule.Groups)
		k.allFit(at.key("channels"), channelIDShape, rule.Channels)
		for j, right := range rule.Allow {
			among(k, at.key("allow").item(j), "a right", right, Rights())
		}
		k.match(at, &rule.Match)
	}
}

func (k *checker) freezes() {
	const example = `five fields, such as "0 16 * * FRI"`
	for i := range k.Freezes {
		window, at := &k.Freezes[i], place("freezes").item(i)
		k.require(len(strings.Fields(window.Start)) == 5, at.key("start"), "%s needs a start; write it as %s", at, example)
		k.schedule(at.key("start"), window.Start, example)
		k.require(window.For > 0, at.key("for"), "%s has no length; give it one such as for: 12h", at)
		k.timeZone(at, window.TimeZone)
		k.match(at, &window.Match)
	}
}

func (k *checker) digests() {
	const example = `five fields, such as "0 9 * * MON"`
	for i := range k.Digests {
		digest, at := &k.Digests[i], place("digests").item(i)
		k.require(digest.Schedule != "", at, "%s needs a schedule; write it as %s", at, example)
		k.schedule(at.key("schedule"), digest.Schedule, example)
		k.require(digest.Channel != "", at, "%s needs a channel; give the one to post it in", at)
		k.fits(at.key("channel"), channelShape, digest.Channel)
		k.require(digest.Since > 0, at.key("since"), "%s covers no time; give it a period such as since: 7d", at)
		k.timeZone(at, digest.TimeZone)
		k.match(at, &digest.Match)
	}
}

func (k *checker) timeZone(item place, name string) {
	_, err := time.LoadLocation(name)
	k.require(err == nil && name != "Local", item.key("time_zone"), "%s is not a time zone; give an IANA name such as Europe/Berlin", quote(name))
}

// Kinds maps each word that people type for a kind to that kind, over all platforms and clusters.
func (c *Config) Kinds(drivers []watchers.Driver) map[string]string {
	kinds := map[string]string{}
	for _, cluster := range c.Clusters {
		if namer, ok := cluster.Settings.(watchers.KindNamer); ok {
			maps.Copy(kinds, namer.Kinds())
		}
	}
	for _, driver := range drivers {
		maps.Copy(kinds, driver.Kinds)
	}
	return kinds
}

// qualifiedKind is a kind with its API group. It is taken on trust, since a hub does not know what its agents follow.
var qualifiedKind = regexp.MustCompile(`^([a-z][a-z0-9-]*)(?:\.[a-z0-9-]+){2,}$`)

// match turns each word for a kind, such as Deployment or sts, into the kind that
// workloads carry. Left as it was, it would silently match none.
func (k *checker) match(item place, s *scope.Scope) {
	kinds := k.Kinds(k.drivers)
	for i := range s.Kind {
		word := strings.ToLower(s.Kind[i : i+1].String())
		if kind, ok := kinds[word]; ok {
			word = kind
		}
		known := slices.Compact(slices.Sorted(maps.Values(kinds)))
		if parts := qualifiedKind.FindStringSubmatch(word); parts != nil {
			word, known = parts[1], nil
		}
		if err := s.Kind[i].UnmarshalText([]byte(word)); err != nil || !slices.ContainsFunc(known, s.Kind[i:i+1].Match) && len(known) > 0 {
			among(k, item.key("match").key("kind").item(i), "a kind of workload", word, known)
		}
	}
}
