// Package webhook sends state changes to HTTP endpoints, as CloudEvents signed
// per Standard Webhooks.
package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/notify"
	"github.com/rollcall/rollcall/notify/recent"
	"github.com/rollcall/rollcall/rollout"
)

const (
	requestTimeout = 15 * time.Second
	maxBackoff     = time.Minute
	maxRetryAfter  = time.Hour
	// giveUpAfter keeps one event that an endpoint cannot take from holding up the rest for ever.
	giveUpAfter = 24 * time.Hour
)

var deliveries = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "rollcall_webhook_deliveries_total",
	Help: "Events that a webhook took (delivered), was offered again (retried) or will not get (dropped).",
}, []string{"webhook", "outcome"})

// Hook delivers to one endpoint, in order and at least once.
type Hook struct {
	name, url string
	signer    *standardwebhooks.Webhook
	follower  *bus.Follower[record.News]
	router    *notify.Router
	client    *http.Client
	log       *slog.Logger
	done      recent.Set[string]
}

// New makes the hook's own durable consumer, so that a slow endpoint delays nobody else.
func New(ctx context.Context, b *bus.Bus, hook config.Webhook, router *notify.Router, log *slog.Logger) (*Hook, error) {
	signer, err := standardwebhooks.NewWebhook(string(hook.Secret))
	if err != nil {
		return nil, fmt.Errorf("webhook %s: the secret is not whsec_ and base64; make one with: echo whsec_$(openssl rand -base64 32)", hook.Name)
	}
	follower, err := bus.News[record.News](b).Follow(ctx, "webhook-"+hook.Name)
	if err != nil {
		return nil, fmt.Errorf("webhook %s: %w", hook.Name, err)
	}
	return &Hook{
		name: hook.Name, url: hook.URL, signer: signer, follower: follower, router: router, log: log.With("webhook", hook.Name),
		client: &http.Client{
			Timeout:       requestTimeout,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}, nil
}

// Run delivers until ctx ends, and then returns nil. Only one Run may be active among all processes.
func (h *Hook) Run(ctx context.Context) error {
	return h.follower.Run(ctx, func(ctx context.Context, batch []record.News) error {
		for _, news := range batch {
			u := news.Update
			if u == nil || !u.StateChanged || !slices.Contains(h.router.Route(u.Rollout, u.Preferences).Webhooks, h.name) {
				continue
			}
			if err := h.deliver(ctx, rollout.NewEvent(u.Rollout)); err != nil {
				return err
			}
		}
		return nil
	})
}

// deliver returns once the event is taken or given up. It fails only when ctx ends.
func (h *Hook) deliver(ctx context.Context, event rollout.Event) error {
	if h.done.Has(event.ID) {
		return nil
	}
	pause := backoff.NewExponentialBackOff()
	pause.MaxInterval = maxBackoff
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, h.send(ctx, event) },
		backoff.WithBackOff(pause), backoff.WithMaxElapsedTime(giveUpAfter),
		backoff.WithNotify(func(err error, wait time.Duration) {
			deliveries.WithLabelValues(h.name, "retried").Inc()
			h.log.Warn("the webhook did not take an event; it will be sent again", "event", event.ID, "error", err, "wait", wait)
		}))
	switch {
	case err == nil:
		deliveries.WithLabelValues(h.name, "delivered").Inc()
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		deliveries.WithLabelValues(h.name, "dropped").Inc()
		h.log.Error("the webhook will not get an event; check its url and secret", "event", event.ID, "error", err)
	}
	h.done.Add(event.ID)
	return nil
}

// send makes one attempt. Its errors never hold the URL, whose path or query may be a secret.
func (h *Hook) send(ctx context.Context, event rollout.Event) error {
	request, err := h.request(ctx, event)
	if err != nil {
		return backoff.Permanent(notify.WithoutURL(err))
	}
	response, err := h.client.Do(request)
	if err != nil {
		return notify.WithoutURL(err)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10) // lets the connection be used again

	status := response.StatusCode
	err = fmt.Errorf("it answered %d %s", status, http.StatusText(status))
	switch {
	case status/100 == 2:
		return nil
	case status < 500 && status != http.StatusRequestTimeout && status != http.StatusTooEarly && status != http.StatusTooManyRequests:
		return backoff.Permanent(err)
	}
	if wait := retryAfter(response.Header.Get("Retry-After")); wait > 0 {
		return fmt.Errorf("%w: %w", err, &backoff.RetryAfterError{Duration: min(wait, maxRetryAfter)})
	}
	return err
}

func (h *Hook) request(ctx context.Context, event rollout.Event) (*http.Request, error) {
	body, err := json.Marshal(event)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	signature, err := h.signer.Sign(event.ID, now, body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", rollout.ContentType)
	request.Header.Set("User-Agent", "rollcall")
	request.Header.Set(standardwebhooks.HeaderWebhookID, event.ID)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return request, nil
}

// retryAfter reads the header's seconds or date. It returns no more than 0 for anything else.
func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseInt(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	at, _ := http.ParseTime(header)
	return time.Until(at)
}
