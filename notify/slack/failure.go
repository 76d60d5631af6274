package slack

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/slack-go/slack"
)

// failure is what an error from Slack means for delivery.
type failure struct {
	kind failureKind
	// code is Slack's error code, if it gave one.
	code       string
	retryAfter time.Duration
	// unsure is true if the call may have taken effect all the same.
	unsure bool
	err    error
}

// failureKind is also the outcome label of the metrics.
type failureKind string

const (
	throttled  failureKind = "throttled"
	away       failureKind = "unavailable"
	badToken   failureKind = "bad_token"
	badChannel failureKind = "bad_channel"
	badContent failureKind = "bad_content"
	rootGone   failureKind = "message_gone"
)

const (
	missingScope = "missing_scope"
	notInChannel = "not_in_channel"
	notFound     = "channel_not_found"
	archived     = "is_archived"
)

func classify(err error) failure {
	f := failure{kind: away, unsure: true, err: err}
	if limited, ok := errors.AsType[*slack.RateLimitedError](err); ok {
		return failure{kind: throttled, retryAfter: limited.RetryAfter, err: err}
	}
	if status, ok := errors.AsType[slack.StatusCodeError](err); ok && status.Code == http.StatusTooManyRequests {
		return failure{kind: throttled, err: err}
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		f.unsure = false
	}
	refusal, ok := errors.AsType[slack.SlackErrorResponse](err)
	if !ok {
		return f
	}
	f.code, f.unsure = refusal.Err, false
	switch f.code {
	case "ratelimited", "rate_limited":
		f.kind = throttled
	case "internal_error", "fatal_error":
		f.unsure = true
	case "service_unavailable", "request_timeout", "team_added_to_org", "org_login_required":
	case "invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive", "not_allowed_token_type", missingScope:
		f.kind = badToken
	case "message_not_found", "cant_update_message", "edit_window_closed", "cannot_reply_to_message", "thread_not_found":
		f.kind = rootGone
	case "invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long", "no_text",
		"metadata_too_large", "invalid_metadata_format":
		f.kind = badContent
	case "is_inactive":
		f.kind, f.code = badChannel, archived
	default:
		f.kind = badChannel
	}
	return f
}

// explain gives the cause and the remedy in one line.
func (f failure) explain(channel string) string {
	switch {
	case f.code == missingScope:
		needed := "chat:write"
		if refusal, ok := errors.AsType[slack.SlackErrorResponse](f.err); ok {
			needed = cmp.Or(refusal.Needed, needed)
		}
		return fmt.Sprintf("the Slack bot token lacks the scope %s: add it to the app and reinstall the app", needed)
	case f.kind == badToken:
		return fmt.Sprintf("Slack refused the bot token (%s): set SLACK_BOT_TOKEN to the xoxb- token on the app's OAuth & Permissions page", f.code)
	case f.kind != badChannel:
		return fmt.Sprintf("Slack does not answer (%v): check slack.api_url and the network; rollcall keeps trying", f.err)
	}
	why := "Slack answers " + f.code + ". Check that the channel lets the app post"
	switch f.code {
	case notInChannel:
		why = "it is not a member. Type /invite @rollcall there"
	case archived:
		why = "the channel is archived. Unarchive it and invite rollcall, or route elsewhere"
	case notFound:
		why = "there is no such channel, or it is private. Correct it in the configuration, or type /invite @rollcall there"
	}
	return fmt.Sprintf("rollcall cannot post in %s: %s.", channel, why)
}

// isName reports whether a channel is given by #name, not by id.
func isName(channel string) bool { return strings.HasPrefix(channel, "#") }

// passing reports whether the same call should work later, with nothing fixed.
func (f failure) passing() bool { return f.kind == throttled || f.kind == away }
