package slack

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/slack-go/slack"
)

const (
	// maxRequestBytes holds a click on the largest message, which Slack sends along, form-encoded.
	maxRequestBytes = 256 << 10
	readTimeout     = 5 * time.Second
)

// Mount serves /slack/commands and /slack/interactions, if there is a signing secret.
func (in *Inbound) Mount(mux *http.ServeMux) {
	if in.cfg.SigningSecret == "" {
		return
	}
	mux.Handle("POST /slack/commands", in.signed(in.serveCommand))
	mux.Handle("POST /slack/interactions", in.signed(in.serveInteraction))
}

// signed lets through only requests that Slack signed in the last five minutes. It parses nothing.
func (in *Inbound) signed(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		verifier, err := slack.NewSecretsVerifier(r.Header, string(in.cfg.SigningSecret))
		var body []byte
		if err == nil {
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(readTimeout)) // not every writer has deadlines
			body, err = io.ReadAll(io.TeeReader(http.MaxBytesReader(w, r.Body, maxRequestBytes), &verifier))
		}
		if _, oversized := errors.AsType[*http.MaxBytesError](err); oversized {
			http.Error(w, "the request is larger than any of Slack's", http.StatusRequestEntityTooLarge)
			return
		}
		if err != nil || verifier.Ensure() != nil {
			http.Error(w, "the signature is missing, stale or wrong: check SLACK_SIGNING_SECRET and the clock", http.StatusUnauthorized)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		next(w, r)
	}
}

func (in *Inbound) serveCommand(w http.ResponseWriter, r *http.Request) {
	command, err := slack.SlashCommandParse(r)
	switch {
	case err != nil:
		http.Error(w, "the body is not a form", http.StatusBadRequest)
	case r.PostForm.Has("ssl_check"): // Slack checks the certificate, and wants only a 200
	default:
		in.handle(fromCommand(command), acknowledge(w))
	}
}

func (in *Inbound) serveInteraction(w http.ResponseWriter, r *http.Request) {
	var interaction slack.InteractionCallback
	if err := json.Unmarshal([]byte(r.PostFormValue("payload")), &interaction); err != nil {
		http.Error(w, "the payload is not an interaction", http.StatusBadRequest)
		return
	}
	if click, ok := fromInteraction(interaction); ok {
		in.handle(click, acknowledge(w))
	}
}

func acknowledge(w http.ResponseWriter) func(*slack.WebhookMessage) {
	return func(m *slack.WebhookMessage) {
		if m != nil {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(m) // if Slack has hung up, it tells the person itself
		}
	}
}
