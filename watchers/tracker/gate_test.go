package tracker

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/agent"
)

func TestAGateOpensOnlyOnTheExpectedAnswer(t *testing.T) {
	const green = `{"status": "green"}`
	mux := http.NewServeMux()
	for path, body := range map[string]string{
		"/green": green, "/yellow": `{"status": "yellow"}`, "/empty": "{}", "/text": "green", "/huge": green + strings.Repeat(" ", maxGateBody),
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
	}
	mux.HandleFunc("/broken", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, green, http.StatusServiceUnavailable) })
	mux.HandleFunc("/dropped", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	mux.HandleFunc("/silent", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	mux.Handle("/moved", http.RedirectHandler("/green", http.StatusFound))
	server := httptest.NewServer(mux)
	defer server.Close()
	var g agent.Gate
	require.NoError(t, g.Expect.UnmarshalText([]byte(`body.status == "green"`)))
	ask := func(ctx context.Context, path string) agent.GateAnswer {
		g.URL = server.URL + path + "?token=hunter2"
		return askGate(ctx, g)
	}

	assert.Equal(t, agent.GateAnswer{Open: true}, ask(t.Context(), "/green"))
	assert.Equal(t, agent.GateAnswer{Reason: `body.status == "green" is false`, Answer: `{"status": "yellow"}`}, ask(t.Context(), "/yellow"))
	for path, reason := range map[string]string{
		"/empty": "cannot be worked out", "/text": "cannot be worked out", "/huge": "over 1 MiB",
		"/broken": "answered 503", "/moved": "answered 302", "/dropped": "cannot be reached",
	} {
		answer := ask(t.Context(), path)
		assert.False(t, answer.Open, path)
		assert.Contains(t, answer.Reason, reason, path)
		assert.NotContains(t, answer.Reason, "hunter2", path)
	}
	soon, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	assert.Equal(t, agent.GateAnswer{Reason: "it did not answer in time"}, ask(soon, "/silent"))
}
