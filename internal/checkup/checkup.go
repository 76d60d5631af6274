// Package checkup tries everything that a configuration relies on, and changes nothing.
package checkup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/notify/slack"
)

// patience is how long each outside service has to answer.
const patience = 20 * time.Second

var quiet = slog.New(slog.DiscardHandler)

// Finding is one thing tried.
type Finding struct {
	Subject string
	// Text is what was found or, for a fault, its cause and its fix.
	Text  string
	Grade Grade
}

// Grade is how a finding bears on running.
type Grade int

// A Note is of something that is missing but not in use.
const (
	Good Grade = iota
	Note
	Fault
)

func found(subject, good string, err error) Finding {
	if err != nil {
		return Finding{subject, err.Error(), Fault}
	}
	return Finding{subject, good, Good}
}

// Run tries each cluster, the store and Slack, all at once.
func Run(ctx context.Context, cfg *config.Config) []Finding {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	secrets := cfg.ReadSecrets()
	var checks []func() []Finding
	for _, c := range cfg.Clusters {
		checks = append(checks, func() []Finding { return checkCluster(ctx, cfg, c) })
	}
	checks = append(checks, func() []Finding { return checkServing(ctx, cfg) }, func() []Finding {
		if secrets != nil {
			return []Finding{found("secrets", "", secrets)}
		}
		return checkSlack(ctx, cfg)
	})
	results := make([][]Finding, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() { results[i] = check() })
	}
	running.Wait()
	if err := cfg.HasWork(); err != nil {
		results = append(results, []Finding{found("clusters", "", err)})
	}
	return slices.Concat(results...)
}

func checkSlack(ctx context.Context, cfg *config.Config) []Finding {
	switch {
	case cfg.Agent:
		return nil
	case cfg.Slack.BotToken == "" && len(slack.Channels(cfg)) > 0:
		return []Finding{found("Slack", "", errors.New("channels are configured, but there is no token: set SLACK_BOT_TOKEN"))}
	case cfg.Slack.BotToken == "":
		return []Finding{{"Slack", "not in use, so rollouts print to the terminal; to add it, make an app from `rollcall manifest` and set SLACK_BOT_TOKEN", Note}}
	}
	client, err := slack.Connect(ctx, cfg.Slack, quiet)
	var workspace string
	var granted []string
	if err == nil {
		workspace, granted, err = client.CheckToken(ctx)
	}
	findings := []Finding{found("Slack bot token", "workspace "+workspace, err)}
	if err != nil {
		return findings
	}
	needed := slack.Scopes(cfg, false)
	if missing := slices.DeleteFunc(slices.Clone(needed), func(scope string) bool { return slices.Contains(granted, scope) }); len(missing) > 0 {
		err = fmt.Errorf("the token lacks %s: add that under OAuth & Permissions, and reinstall the app", strings.Join(missing, ", "))
	}
	findings = append(findings, found("Slack scopes", strings.Join(needed, ", "), err))
	switch {
	case cfg.Slack.AppToken != "":
		findings = append(findings, found("Slack commands", "by Socket Mode", client.CheckAppToken(ctx)))
	case cfg.Slack.SigningSecret != "":
		findings = append(findings, Finding{"Slack commands", "by HTTP; only a request from Slack can try the signing secret", Note})
	default:
		findings = append(findings, Finding{"Slack commands", "/rollout and buttons will not work: set SLACK_APP_TOKEN or SLACK_SIGNING_SECRET", Fault})
	}
	for _, channel := range slack.Channels(cfg) {
		findings = append(findings, found("Slack channel "+channel, "rollcall is a member", client.CheckChannel(ctx, channel)))
	}
	var groups []string
	for _, rule := range cfg.Access {
		groups = append(groups, rule.Groups...)
	}
	for _, group := range slices.Compact(slices.Sorted(slices.Values(groups))) {
		members, err := client.GroupMembers(ctx, group)
		findings = append(findings, found("Slack user group "+group, fmt.Sprintf("%d in it", len(members)), err))
	}
	return findings
}

// Worst returns the worst grade among findings.
func Worst(findings []Finding) Grade {
	return slices.MaxFunc(findings, func(a, b Finding) int { return cmp.Compare(a.Grade, b.Grade) }).Grade
}
