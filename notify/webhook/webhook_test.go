package webhook

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v5"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/notify"
	"github.com/rollcall/rollcall/rollout"
)

const secret = "whsec_dGhpcnR5LXR3byBieXRlcyBvZiB0ZXN0IHNlY3JldCE="

func newHook(t *testing.T, url string, log io.Writer) (*Hook, *bus.Bus) {
	b, err := bus.OpenMemory(t.Context())
	require.NoError(t, err)
	t.Cleanup(b.Close)
	router := notify.NewRouter(&config.Config{Routes: []config.Route{{FailuresOnly: true, Webhooks: []string{"pager"}}}})
	hook, err := New(t.Context(), b, config.Webhook{Name: "pager", URL: url, Secret: secret}, router, slog.New(slog.NewTextHandler(log, nil)))
	require.NoError(t, err)
	return hook, b
}

func TestEventsArriveSignedAndInOrder(t *testing.T) {
	verifier, err := standardwebhooks.NewWebhook(secret)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var got []string
	// 0 cuts the connection.
	answers := []int{0, http.StatusServiceUnavailable, http.StatusOK, http.StatusTemporaryRedirect, http.StatusGone, http.StatusNoContent}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.NoError(t, verifier.Verify(body, r.Header))
		assert.Equal(t, rollout.ContentType, r.Header.Get("Content-Type"))
		assert.Equal(t, "/hush", r.URL.Path, "no redirect is followed")
		event, err := rollout.ParseEvent(body)
		assert.NoError(t, err)
		status := answers[len(got)]
		if got = append(got, event.ID); len(got) == len(answers) {
			cancel()
		}
		if status == 0 {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
	}))
	defer server.Close()

	var log bytes.Buffer
	hook, b := newHook(t, server.URL+"/hush?token=hush", &log)
	for _, id := range []rollout.ID{"a", "a", "healthy", "counts", "b", "c", "d"} {
		u := record.Update{StateChanged: id != "counts", Rollout: rollout.Rollout{ID: id, State: rollout.Failing, Transition: 1}}
		if id == "healthy" {
			u.Rollout.State = rollout.Succeeded
		}
		require.NoError(t, bus.News[record.News](b).Append(ctx, "prod", record.News{Update: &u}))
	}
	require.NoError(t, hook.Run(ctx))
	server.Close()
	assert.Equal(t, []string{"a-1", "a-1", "a-1", "b-1", "c-1", "d-1"}, got)
	assert.Contains(t, log.String(), "410 Gone")
	assert.NotContains(t, log.String(), "hush")
}

func TestRetryAfterIsHonoured(t *testing.T) {
	for header, want := range map[string]time.Duration{"120": 2 * time.Minute, "Fri, 01 Jan 2100 00:00:00 GMT": maxRetryAfter} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", header)
			w.WriteHeader(http.StatusTooManyRequests)
		}))
		t.Cleanup(server.Close)
		hook, _ := newHook(t, server.URL, io.Discard)
		var wait *backoff.RetryAfterError
		require.ErrorAs(t, hook.send(t.Context(), rollout.Event{ID: "a-1"}), &wait)
		assert.Equal(t, want, wait.Duration)
	}
}

func TestBadSecretIsRefused(t *testing.T) {
	_, err := New(t.Context(), nil, config.Webhook{Name: "pager", Secret: "not base64!"}, nil, slog.Default())
	require.ErrorContains(t, err, "webhook pager: the secret is not whsec_")
}
