package slack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slack-go/slack"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/notify"
)

// Channels returns every channel that the configuration names.
func Channels(cfg *config.Config) []string {
	channels := notify.NewRouter(cfg).Channels()
	for _, digest := range cfg.Digests {
		channels = notify.Union(channels, []string{digest.Channel})
	}
	return channels
}

// Scopes returns the least scopes for the features that cfg uses. Without
// pictures, statistics come with sparklines.
func Scopes(cfg *config.Config, pictures bool) []string {
	scopes := []string{"commands", "chat:write", "channels:history", "groups:history"}
	// With no channel yet, the app is being made before the configuration, which may then use a name.
	if channels := Channels(cfg); len(channels) == 0 || slices.ContainsFunc(channels, isName) || len(cfg.Slack.TeamChannels) > 0 {
		scopes = append(scopes, "channels:read", "groups:read")
	}
	if slices.ContainsFunc(cfg.Access, func(r config.Rule) bool { return len(r.Groups) > 0 }) {
		scopes = append(scopes, "usergroups:read")
	}
	if pictures || len(cfg.Digests) > 0 {
		scopes = append(scopes, "files:write")
	}
	return scopes
}

// Manifest returns the app's manifest. With a base URL, commands come by HTTP, and otherwise by Socket Mode.
func Manifest(scopes []string, baseURL string) slack.Manifest {
	var m slack.Manifest
	m.Display.Name, m.Display.Description = "rollcall", "One thread for each rollout, and a safe way back"
	m.Features.BotUser = slack.BotUser{DisplayName: "rollcall"}
	m.Features.SlashCommands = []slack.ManifestSlashCommand{{Command: "/rollout", Description: "Follow, inspect and roll back rollouts", UsageHint: "list | status NAME | rollback NAME | help"}}
	m.OAuthConfig.Scopes.Bot = scopes
	m.Settings.Interactivity, m.Settings.SocketModeEnabled = &slack.Interactivity{IsEnabled: true}, baseURL == ""
	if base := strings.TrimSuffix(baseURL, "/"); base != "" {
		m.Features.SlashCommands[0].Url, m.Settings.Interactivity.RequestUrl = base+"/slack/commands", base+"/slack/interactions"
	}
	return m
}

// CheckToken returns the workspace's name and the scopes that the bot token has.
func (c *Client) CheckToken(ctx context.Context) (workspace string, scopes []string, err error) {
	auth, err := c.api.AuthTestContext(ctx)
	if err != nil {
		return "", nil, errors.New(strings.TrimSuffix(classify(err).explain(""), "; rollcall keeps trying"))
	}
	return auth.Team, strings.FieldsFunc(auth.Header.Get("X-OAuth-Scopes"), func(r rune) bool { return r == ',' || r == ' ' }), nil
}

// CheckAppToken asks for a Socket Mode address, and does not connect to it.
func (c *Client) CheckAppToken(ctx context.Context) error {
	if _, _, err := c.api.StartSocketModeContext(ctx); err != nil {
		return fmt.Errorf("no Socket Mode connection was offered (%w): set SLACK_APP_TOKEN to an app-level token with the scope connections:write", notify.WithoutURL(err))
	}
	return nil
}

// CheckChannel returns why the app could not keep threads in a channel. It posts nothing.
func (c *Client) CheckChannel(ctx context.Context, channel string) (err error) {
	id := channel
	if isName(channel) {
		if id, err = c.lookUp(ctx, channel); err == nil && id == "" {
			return fmt.Errorf("rollcall is in no channel %s: type /invite @rollcall there, or correct the name", channel)
		}
	}
	if err == nil {
		_, err = c.api.GetConversationHistoryContext(ctx, &slack.GetConversationHistoryParameters{ChannelID: id, Limit: 1})
	}
	if err == nil {
		// This needs a scope that is not always granted, and is the only way to see that it is archived.
		if info, _ := c.api.GetConversationInfoContext(ctx, &slack.GetConversationInfoInput{ChannelID: id}); cmp.Or(info, &slack.Channel{}).IsArchived {
			err = slack.SlackErrorResponse{Err: archived}
		}
	}
	if err != nil {
		return errors.New(classify(err).explain(channel))
	}
	return nil
}
