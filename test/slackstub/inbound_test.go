package slackstub_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/slack-go/slack"
	"github.com/slack-go/slack/socketmode"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/test/slackstub"
)

// app answers each command in its ack with the command's text and a button, and hands on what it receives.
type app struct {
	commands chan slack.SlashCommand
	clicks   chan slack.InteractionCallback
}

func newApp() app {
	return app{make(chan slack.SlashCommand, 10), make(chan slack.InteractionCallback, 10)}
}

func (a app) answer(c slack.SlashCommand) map[string]any {
	a.commands <- c
	return map[string]any{"blocks": []slack.Block{section(c.Text, true), slack.NewActionBlock("", button("Confirm rollback"))}}
}

func socketApp(w workspace) app {
	a, client := newApp(), socketmode.New(w.api)
	go func() { _ = client.RunContext(w.ctx) }()
	go func() {
		for {
			select {
			case event := <-client.Events:
				switch data := event.Data.(type) {
				case slack.SlashCommand:
					_ = client.Ack(*event.Request, a.answer(data))
				case slack.InteractionCallback:
					a.clicks <- data
					_ = client.Ack(*event.Request)
				}
			case <-w.ctx.Done():
				return
			}
		}
	}()
	require.NoError(w.t, w.WaitForSocket(w.ctx))
	return a
}

func httpApp(w workspace) app {
	a := newApp()
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		verifier, err := slack.NewSecretsVerifier(r.Header, slackstub.SigningSecret)
		assert.NoError(w.t, err)
		r.Body = io.NopCloser(io.TeeReader(r.Body, &verifier))
		assert.NoError(w.t, r.ParseForm())
		assert.NoError(w.t, verifier.Ensure())
		if r.URL.Path == "/slack/interactions" {
			var click slack.InteractionCallback
			assert.NoError(w.t, json.Unmarshal([]byte(r.FormValue("payload")), &click))
			a.clicks <- click
			return
		}
		command, err := slack.SlashCommandParse(r)
		assert.NoError(w.t, err)
		rw.Header().Set("Content-Type", "application/json")
		assert.NoError(w.t, json.NewEncoder(rw).Encode(a.answer(command)))
	}))
	w.t.Cleanup(server.Close)
	w.SetAppURL(server.URL)
	return a
}

func (w workspace) respond(url, body string) int {
	resp, err := http.Post(url, "application/json", strings.NewReader(body))
	require.NoError(w.t, err)
	require.NoError(w.t, resp.Body.Close())
	return resp.StatusCode
}

func TestCommandThenClick(t *testing.T) {
	for name, connect := range map[string]func(workspace) app{"socket": socketApp, "http": httpApp} {
		t.Run(name, func(t *testing.T) {
			w := start(t)
			_, err := w.Command(w.ctx, "oncall", deploys, "list")
			require.ErrorIs(t, err, slackstub.ErrNoApp)
			a := connect(w)
			_, err = w.Command(w.ctx, "guest", deploys, "list")
			require.ErrorIs(t, err, slackstub.ErrForeignUser)

			command, err := w.Command(w.ctx, "oncall", "#deploys", "/rollout rollback web")
			require.NoError(t, err)
			assert.Equal(t, "U1", (<-a.commands).UserID)
			preview, err := command.Answer(w.ctx)
			require.NoError(t, err)
			assert.Equal(t, "rollback web\n[Confirm rollback]", preview.Visible())
			assert.Empty(t, w.Messages(deploys))

			_, err = w.Click(w.ctx, "viewer", preview, "Confirm")
			require.ErrorContains(t, err, "cannot see")
			click, err := w.Click(w.ctx, "oncall", preview, "Confirm")
			require.NoError(t, err)
			got := <-a.clicks
			assert.Equal(t, "r1", got.ActionCallback.BlockActions[0].Value)
			assert.True(t, got.Container.IsEphemeral)
			assert.Empty(t, got.Message.Timestamp)
			_, err = click.Replay(w.ctx)
			require.NoError(t, err)
			assert.Equal(t, got, <-a.clicks)

			require.Equal(t, http.StatusOK, w.respond(got.ResponseURL, `{"text":"done"}`))
			done, err := click.AnswerContaining(w.ctx, "done")
			require.NoError(t, err)
			assert.Equal(t, preview.TS, done.TS, "a response to a click replaces by default")

			root := w.post(text("root"))
			reply := w.post(slack.MsgOptionTS(root.TS), slack.MsgOptionBlocks(slack.NewActionBlock("", button("Undo"))))
			_, err = w.Click(w.ctx, "guest", reply, "Undo")
			require.NoError(t, err)
			got = <-a.clicks
			assert.Equal(t, "T0OTHER", got.User.TeamID)
			assert.Equal(t, root.TS, got.Container.ThreadTs)
			assert.Equal(t, reply.TS, got.Message.Timestamp)

			_, err = w.Command(w.ctx, "oncall", deploys, "")
			assert.ErrorContains(t, err, "invalid_blocks", "the ack holds an empty section")
		})
	}
}

func TestResponseURL(t *testing.T) {
	w := start(t)
	a := httpApp(w)
	m := w.post(slack.MsgOptionBlocks(slack.NewActionBlock("", button("Undo"))))
	_, err := w.Click(w.ctx, "oncall", m, "Undo")
	require.NoError(t, err)
	url := (<-a.clicks).ResponseURL

	require.NoError(t, slack.PostWebhook(url, &slack.WebhookMessage{Text: "private"}))
	require.NoError(t, slack.PostWebhook(url, &slack.WebhookMessage{Text: "public", ResponseType: "in_channel"}))
	assert.Equal(t, http.StatusBadRequest, w.respond(url, `{"blocks":[{"type":"section"}]}`))
	assert.Equal(t, http.StatusOK, w.respond(url, `{"delete_original":true}`))
	assert.Equal(t, http.StatusOK, w.respond(url, `{"text":"fifth","replace_original":false}`))
	assert.Equal(t, http.StatusNotFound, w.respond(url, `{"text":"sixth","replace_original":false}`))
	assert.Len(t, w.Ephemerals("oncall", deploys), 2)
	require.Len(t, w.Messages(deploys), 1)
	assert.Equal(t, "public", w.Messages(deploys)[0].Text)
}

func TestResponseURLExpires(t *testing.T) {
	w := start(t, func(o *slackstub.Options) { o.ResponseURLTTL = time.Nanosecond })
	a := httpApp(w)
	_, err := w.Command(w.ctx, "oncall", deploys, "list")
	require.NoError(t, err)
	assert.Equal(t, http.StatusNotFound, w.respond((<-a.commands).ResponseURL, `{"text":"late"}`))
	assert.Equal(t, "expired_url", w.Refused()[0].Outcome)
}

func TestClientRedialsAfterDisconnect(t *testing.T) {
	w := start(t)
	socketApp(w)
	w.Disconnect("refresh_requested")
	require.NoError(t, w.WaitForSocket(w.ctx))
	assert.Len(t, w.Calls("apps.connections.open"), 2)
	_, err := w.Command(w.ctx, "oncall", deploys, "list")
	assert.NoError(t, err)
}

// slack-go refuses to send an ack this large, so the test speaks on the socket itself.
func TestLargeAckIsLost(t *testing.T) {
	w := start(t, func(o *slackstub.Options) { o.AckTimeout = time.Second })
	_, url, err := w.api.StartSocketModeContext(w.ctx)
	require.NoError(t, err)
	conn, resp, err := websocket.DefaultDialer.Dial(url, nil)
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	require.NoError(t, w.WaitForSocket(w.ctx))
	go func() {
		var frame socketmode.Request
		for conn.ReadJSON(&frame) == nil {
			_ = conn.WriteJSON(socketmode.Response{EnvelopeID: frame.EnvelopeID, Payload: map[string]string{"text": strings.Repeat("x", 20<<10)}})
		}
	}()
	_, err = w.Command(w.ctx, "oncall", deploys, "list")
	assert.ErrorIs(t, err, slackstub.ErrNotAcked)
}
