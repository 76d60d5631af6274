// Package slack keeps one Slack thread per rollout. It folds the feed of
// updates into stored documents that say what Slack should show, and one
// scheduler makes Slack agree with them, within Slack's rate limits.
package slack

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/slack-go/slack"

	"github.com/rollcall/rollcall/internal/config"
)

const (
	callTimeout     = 10 * time.Second
	identifyTimeout = 3 * time.Second
)

// Client is the app's connection to Slack's Web API. It is safe for concurrent use.
type Client struct {
	api      *slack.Client
	http     *http.Client
	identity atomic.Pointer[Identity]
}

// Identity is whose token the client holds.
type Identity struct {
	TeamID string
	// EnterpriseID is set if the workspace is part of an Enterprise Grid organisation.
	EnterpriseID string
	BotID        string
}

// Connect checks the bot token. It fails only if Slack refuses the token: a
// Slack that is away is asked again when its answer is needed.
func Connect(ctx context.Context, cfg config.Slack, log *slog.Logger) (*Client, error) {
	c := &Client{http: &http.Client{
		Timeout: callTimeout,
		// A redirect would carry the token to an address that nobody configured.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	options := []slack.Option{slack.OptionHTTPClient(c.http), slack.OptionAppLevelToken(string(cfg.AppToken))}
	if cfg.APIURL != "" {
		options = append(options, slack.OptionAPIURL(strings.TrimSuffix(cfg.APIURL, "/")+"/"))
	}
	c.api = slack.New(string(cfg.BotToken), options...)

	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	if _, err := c.Identity(ctx); err != nil {
		if f := classify(err); f.kind == badToken {
			return nil, errors.New(f.explain(""))
		}
		log.Warn("Slack does not answer; rollcall will keep trying", "error", err)
	}
	return c, nil
}

// API returns the underlying client, which also holds the app-level token.
func (c *Client) API() *slack.Client { return c.api }

// HTTP returns a client that has a timeout and follows no redirect.
func (c *Client) HTTP() *http.Client { return c.http }

// Identity returns the workspace and bot of the token. It asks Slack until it has one answer.
func (c *Client) Identity(ctx context.Context) (Identity, error) {
	if known := c.identity.Load(); known != nil {
		return *known, nil
	}
	auth, err := c.api.AuthTestContext(ctx)
	if count("auth.test", err) != nil {
		return Identity{}, err
	}
	identity := Identity{TeamID: auth.TeamID, EnterpriseID: auth.EnterpriseID, BotID: auth.BotID}
	c.identity.Store(&identity)
	return identity, nil
}

// GroupMembers returns the ids of the users in a user group. Its error says what to fix.
func (c *Client) GroupMembers(ctx context.Context, group string) ([]string, error) {
	users, err := c.api.GetUserGroupMembersContext(ctx, group)
	if count("usergroups.users.list", err) == nil {
		return users, nil
	}
	remedy := "try again"
	switch classify(err).code {
	case missingScope:
		remedy = "add the scope usergroups:read to the Slack app and reinstall it"
	case "no_such_subteam":
		remedy = "correct the group's id under access"
	case "plan_upgrade_required":
		remedy = "user groups need a paid Slack plan, so list users under access instead"
	}
	return nil, fmt.Errorf("cannot read the user group %s (%w): %s", group, err, remedy)
}
