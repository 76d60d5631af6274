package slack

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/slack-go/slack"
	"github.com/slack-go/slack/socketmode"

	"github.com/rollcall/rollcall/notify"
)

const (
	maxRedialPause = 10 * time.Second
	// ackFlush is for the library to write the last acknowledgements, which it only queues.
	ackFlush = 100 * time.Millisecond
)

// tokenRefusals are the answers to an app-level token that no retry changes.
var tokenRefusals = []string{
	"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive", "not_allowed_token_type", "missing_scope",
}

// Run keeps a Socket Mode connection, if there is an app-level token. It fails
// only if Slack refuses that token. When ctx ends it answers the requests that
// it or Mount has taken, and returns nil.
func (in *Inbound) Run(ctx context.Context) error {
	if in.cfg.AppToken == "" {
		<-ctx.Done()
		in.drain()
		return nil
	}
	open, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	defer context.AfterFunc(ctx, func() {
		in.drain()
		time.AfterFunc(ackFlush, hangUp)
	})()

	socket := socketmode.New(in.client.API(), socketmode.OptionReadLimit(maxRequestBytes))
	pause := backoff.NewExponentialBackOff()
	pause.MaxInterval = maxRedialPause
	for {
		err := in.listen(open, socket, pause.Reset)
		if open.Err() != nil {
			return nil
		}
		if refusal, ok := errors.AsType[slack.SlackErrorResponse](err); ok && slices.Contains(tokenRefusals, refusal.Err) {
			return fmt.Errorf("the app-level token was refused by Slack (%s): set SLACK_APP_TOKEN to an xapp- token with the scope connections:write", refusal.Err)
		}
		wait := pause.NextBackOff()
		if limited, ok := errors.AsType[*slack.RateLimitedError](err); ok {
			wait = max(wait, limited.RetryAfter)
		}
		in.log.Warn("cannot connect to Slack's Socket Mode; trying again", "error", notify.WithoutURL(err), "wait", wait)
		select {
		case <-open.Done():
			return nil
		case <-time.After(wait):
		}
	}
}

// listen serves requests until a dial fails. Left to itself, the library would
// wait up to five minutes between dials, and retry some refused tokens for ever.
func (in *Inbound) listen(open context.Context, socket *socketmode.Client, connected func()) error {
	ctx, stop := context.WithCancelCause(open)
	defer stop(nil)
	ended := make(chan error)
	go func() { ended <- socket.RunContext(ctx) }()
	for {
		select {
		case err := <-ended:
			stop(err)
			return context.Cause(ctx)
		case event := <-socket.Events:
			switch data := event.Data.(type) {
			case *socketmode.ConnectedEvent:
				in.log.Info("connected to Slack's Socket Mode")
				connected()
			case *slack.ConnectionErrorEvent:
				stop(data.ErrorObj)
			case *socketmode.ErrorBadMessage:
				in.log.Warn("cannot read a message from Slack's Socket Mode", "error", data.Cause)
			case slack.SlashCommand:
				go in.handle(fromCommand(data), in.envelope(open, socket, event))
			case slack.InteractionCallback:
				if click, ok := fromInteraction(data); ok {
					go in.handle(click, in.envelope(open, socket, event))
				} else {
					go in.envelope(open, socket, event)(nil)
				}
			}
		}
	}
}

// envelope returns the function that acknowledges an event.
func (in *Inbound) envelope(ctx context.Context, socket *socketmode.Client, event socketmode.Event) func(*slack.WebhookMessage) {
	return func(m *slack.WebhookMessage) {
		ctx, cancel := context.WithTimeout(ctx, ackWithin)
		defer cancel()
		ack := socketmode.Response{EnvelopeID: event.Request.EnvelopeID}
		if m != nil {
			ack.Payload = m
		}
		if err := socket.SendCtx(ctx, ack); err != nil {
			in.log.Warn("could not acknowledge a request from Slack", "error", err)
		}
	}
}
