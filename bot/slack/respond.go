package slack

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/slack-go/slack"

	"github.com/rollcall/rollcall/bot"
	"github.com/rollcall/rollcall/notify"
	"github.com/rollcall/rollcall/notify/slack/blocks"
)

const (
	// maxAckBytes is under the 20 KiB at which Slack silently drops an acknowledgement.
	maxAckBytes = 19 << 10
	// A response URL may be used five times.
	respondTries   = 4
	respondTimeout = 20 * time.Second
)

// response draws a reply for its audience.
func (r request) response(reply bot.Reply) *slack.WebhookMessage {
	text, drawn := blocks.Render(reply.Message)
	m := &slack.WebhookMessage{
		Text: text, Parse: "none", UnfurlLinks: new(false), UnfurlMedia: new(false), ResponseType: slack.ResponseTypeEphemeral,
	}
	if len(drawn) > 0 {
		m.Blocks = &slack.Blocks{BlockSet: drawn}
	}
	if reply.Public {
		m.ResponseType = slack.ResponseTypeInChannel
	}
	if r.clicked == nil {
		return m
	}
	// A replaced message keeps its audience, so a private one makes way for a public one instead.
	m.DeleteOriginal = reply.Replace && reply.Public && r.clicked.IsEphemeral
	m.ReplaceOriginal = reply.Replace && !m.DeleteOriginal
	// A root is pressed in the channel as well, where an answer in its thread would go unseen.
	if !m.ReplaceOriginal && r.clicked.ThreadTs != r.clicked.MessageTs {
		m.ThreadTimestamp = r.clicked.ThreadTs
	}
	return m
}

func fitsAck(m *slack.WebhookMessage) bool {
	encoded, err := json.Marshal(m)
	return err == nil && len(encoded) <= maxAckBytes
}

// respond sends m to the request's response URL, if that is Slack's, and reports whether Slack took it.
func (in *Inbound) respond(r request, m *slack.WebhookMessage) bool {
	if !trusted(r.responseURL, in.cfg.APIURL) {
		in.log.Warn("left a request unanswered: its response_url is neither Slack's nor on the host of slack.api_url", "user", r.person.SlackID)
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), respondTimeout)
	defer cancel()
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := slack.PostWebhookCustomHTTPContext(ctx, r.responseURL, in.client.HTTP(), m)
		if limited, ok := errors.AsType[*slack.RateLimitedError](err); ok {
			err = &backoff.RetryAfterError{Duration: limited.RetryAfter}
		} else if status, ok := errors.AsType[slack.StatusCodeError](err); ok && !status.Retryable() {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithMaxTries(respondTries))
	if err != nil {
		in.log.Error("could not answer a request from Slack", "user", r.person.SlackID, "error", notify.WithoutURL(err))
	}
	return err == nil
}

// trusted reports whether a response URL is Slack's, or has the scheme, host and port of the API.
func trusted(responseURL, apiURL string) bool {
	u, err := url.Parse(responseURL)
	if err != nil || u.Host == "" || u.User != nil {
		return false
	}
	if api, err := url.Parse(apiURL); err == nil && u.Scheme == api.Scheme && u.Host == api.Host {
		return true
	}
	return u.Scheme == "https" && (strings.HasSuffix("."+u.Host, ".slack.com") || strings.HasSuffix("."+u.Host, ".slack-gov.com"))
}
