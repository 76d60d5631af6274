package slack

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/bot"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/view"
	delivery "github.com/rollcall/rollcall/notify/slack"
	"github.com/rollcall/rollcall/test/slackstub"
)

const channel = "C0OPS"

// TestMain runs more tests at once than there are cores, since they mostly wait.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8")
	m.Run()
}

// app is an Inbound with commands that show what it does with replies.
type app struct {
	*testing.T
	ctx     context.Context
	slack   *slackstub.Server
	cfg     config.Slack
	mux     *http.ServeMux
	runs    atomic.Int32
	release chan struct{}
	cancel  func()
	stopped func() error
}

func (a *app) Run(ctx context.Context, c bot.Caller, line string) bot.Reply {
	a.runs.Add(1)
	reply := bot.Reply{Message: view.Say("%s ran %s in %s", c.Person, line, c.Channel)}
	switch line {
	case "slow":
		<-a.release
	case "large":
		for range 50 {
			reply.Message.Add(view.Line{view.Text(strings.Repeat("界", 300))})
		}
	case "group":
		member, err := c.Groups(ctx, "S0ONCALL")
		reply.Message = view.Say("member %t, %v", member, err)
	case "preview":
		reply.Message.Buttons = []view.Button{{Label: "Confirm", Command: "confirm"}, {Label: "Ask", Command: "ask"}, {Label: "Details", Command: "details"}}
	case "confirm":
		reply.Replace = true
	case "ask":
		reply.Replace, reply.Public = true, true
		reply.Message.Buttons = []view.Button{{Label: "Approve", Command: "confirm"}}
	}
	return reply
}

func (*app) TurnAway(context.Context, bot.Caller, string, string) {}

func start(t *testing.T, socket bool, scopes ...string) *app {
	stub, err := slackstub.Start(slackstub.Options{
		Channels: []slackstub.Channel{{ID: channel, Name: "ops"}}, Scopes: scopes, AckTimeout: time.Minute,
		Users: []slackstub.User{{ID: "U0ONCALL", Name: "oncall"}, {ID: "U0VIEWER", Name: "viewer"}, {Name: "outsider", Team: "T0OTHER"}},
	})
	require.NoError(t, err)
	t.Cleanup(stub.Close)
	stub.SetGroup("S0ONCALL", "U0ONCALL")
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	a := &app{T: t, ctx: ctx, slack: stub, mux: http.NewServeMux(), release: make(chan struct{})}
	a.cfg = config.Slack{APIURL: stub.APIURL(), BotToken: slackstub.BotToken, SigningSecret: slackstub.SigningSecret}
	if socket {
		a.cfg.AppToken, a.cfg.SigningSecret = slackstub.AppToken, ""
	}
	in := a.inbound(a.cfg)
	in.Mount(a.mux)
	running, stop := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- in.Run(running) }()
	a.cancel, a.stopped = stop, sync.OnceValue(func() error { return <-done })
	t.Cleanup(func() {
		stop()
		assert.NoError(t, a.stopped())
	})
	if socket {
		require.NoError(t, stub.WaitForSocket(ctx))
	} else {
		server := httptest.NewServer(a.mux)
		t.Cleanup(server.Close)
		stub.SetAppURL(server.URL)
	}
	return a
}

func (a *app) inbound(cfg config.Slack) *Inbound {
	log := slog.New(slog.DiscardHandler)
	client, err := delivery.Connect(a.ctx, cfg, log)
	require.NoError(a, err)
	return New(client, cfg, a, log)
}

func (a *app) command(user, line string) *slackstub.Request {
	a.Helper()
	r, err := a.slack.Command(a.ctx, user, channel, line)
	require.NoError(a, err)
	return r
}

func (a *app) click(user string, m slackstub.Message, label string) *slackstub.Request {
	a.Helper()
	r, err := a.slack.Click(a.ctx, user, m, label)
	require.NoError(a, err)
	return r
}

func (a *app) answer(r *slackstub.Request, text string) slackstub.Message {
	a.Helper()
	m, err := r.AnswerContaining(a.ctx, text)
	require.NoError(a, err)
	return m
}

func TestBothWaysIn(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*app){
		"a command is answered privately": func(a *app) {
			m := a.answer(a.command("oncall", "status web"), "oncall (U0ONCALL) ran status web in C0OPS")
			assert.True(a, m.Ephemeral())
		},
		"a slow command is acknowledged first, and answered before stopping": func(a *app) {
			r := a.command("oncall", "slow")
			a.answer(r, "Working on it")
			a.cancel()
			close(a.release)
			require.NoError(a, a.stopped())
			require.Len(a, r.Answers(), 2)
			assert.Contains(a, r.Answers()[1].Visible(), "ran slow")
		},
		"a large answer goes by response URL": func(a *app) {
			a.slack.Inject(slackstub.Fault{Method: slackstub.MethodResponseURL, Times: 1, Status: 503})
			a.answer(a.command("oncall", "large"), "ran large")
			assert.Len(a, a.slack.Calls(slackstub.MethodResponseURL), 2)
		},
		"a click replaces its message only if the reply says so": func(a *app) {
			preview := a.answer(a.command("oncall", "preview"), "ran preview")
			assert.NotEqual(a, preview.TS, a.answer(a.click("oncall", preview, "Details"), "ran details").TS)
			assert.Equal(a, preview.TS, a.answer(a.click("oncall", preview, "Confirm"), "ran confirm").TS)
		},
		"a public reply takes the place of a private preview, and outsiders cannot press it": func(a *app) {
			preview := a.answer(a.command("oncall", "preview"), "ran preview")
			public := a.answer(a.click("oncall", preview, "Ask"), "ran ask")
			assert.False(a, public.Ephemeral())
			_, stays := a.slack.Message(channel, preview.TS)
			assert.False(a, stays)
			assert.True(a, a.answer(a.click("outsider", public, "Approve"), "only people in the workspace").Ephemeral())
			assert.EqualValues(a, 2, a.runs.Load())
		},
		"a replay runs nothing": func(a *app) {
			r := a.command("oncall", "freeze")
			a.answer(r, "ran freeze")
			_, err := r.Replay(a.ctx)
			require.NoError(a, err)
			a.cancel()
			require.NoError(a, a.stopped())
			assert.EqualValues(a, 1, a.runs.Load())
		},
	} {
		for _, socket := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s/socket=%t", name, socket), func(t *testing.T) {
				t.Parallel()
				a := start(t, socket)
				test(a)
				assert.Empty(t, a.slack.Refused())
			})
		}
	}
}

func TestGroups(t *testing.T) {
	t.Parallel()
	a := start(t, false)
	a.answer(a.command("oncall", "group"), "member true")
	a.answer(a.command("viewer", "group"), "member false")
	assert.Len(t, a.slack.Calls("usergroups.users.list"), 1)

	a = start(t, false, "commands", "chat:write")
	assert.Contains(t, a.answer(a.command("oncall", "group"), "member false").Visible(), "usergroups:read")
}

func TestBadRequestsAreRefused(t *testing.T) {
	t.Parallel()
	a := start(t, false)
	form := url.Values{"team_id": {slackstub.TeamID}, "user_id": {"U0ONCALL"}, "text": {"status"}}.Encode()
	huge, now := form+strings.Repeat("x", maxRequestBytes), time.Now()
	for name, test := range map[string]struct {
		header http.Header
		body   string
		status int
	}{
		"unsigned":  {http.Header{}, form, http.StatusUnauthorized},
		"forged":    {slackstub.SignedHeader("guess", now, form), form, http.StatusUnauthorized},
		"altered":   {slackstub.SignedHeader(slackstub.SigningSecret, now, form), form + "x", http.StatusUnauthorized},
		"stale":     {slackstub.SignedHeader(slackstub.SigningSecret, now.Add(-time.Hour), form), form, http.StatusUnauthorized},
		"oversized": {slackstub.SignedHeader(slackstub.SigningSecret, now, huge), huge, http.StatusRequestEntityTooLarge},
		"garbled":   {slackstub.SignedHeader(slackstub.SigningSecret, now, "%"), "%", http.StatusBadRequest},
	} {
		for _, path := range []string{"/slack/commands", "/slack/interactions"} {
			r, w := httptest.NewRequest(http.MethodPost, path, strings.NewReader(test.body)), httptest.NewRecorder()
			r.Header = test.header
			a.mux.ServeHTTP(w, r)
			assert.Equal(t, test.status, w.Code, "%s at %s", name, path)
		}
	}
	assert.Zero(t, a.runs.Load())
}

func TestNoSigningSecretMountsNothing(t *testing.T) {
	t.Parallel()
	w := httptest.NewRecorder()
	start(t, true).mux.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/slack/commands", nil))
	assert.Equal(t, http.StatusNotFound, w.Code)
}

func TestTrustedResponseURLs(t *testing.T) {
	for address, want := range map[string]bool{
		"https://hooks.slack.com/commands/1":       true,
		"https://hooks.slack-gov.com/actions/1":    true,
		"https://proxy.example:8443/response/1":    true,
		"http://hooks.slack.com/commands/1":        false,
		"https://proxy.example/response/1":         false,
		"https://hooks.slack.com.example/1":        false,
		"https://notslack.com/1":                   false,
		"https://hooks.slack.com@elsewhere.test/1": false,
		"": false,
	} {
		assert.Equal(t, want, trusted(address, "https://proxy.example:8443/api/"), address)
	}
}

func TestSocketReconnects(t *testing.T) {
	t.Parallel()
	a := start(t, true)
	outage := func() {
		defer a.slack.Outage()()
		dials := len(a.slack.Calls("apps.connections.open"))
		require.NoError(t, a.slack.Wait(a.ctx, func() bool { return len(a.slack.Calls("apps.connections.open")) > dials+1 }))
	}
	for _, cut := range []func(){a.slack.DropSockets, func() { a.slack.Disconnect("refresh_requested") }, outage} {
		cut()
		require.NoError(t, a.slack.WaitForSocket(a.ctx))
		a.answer(a.command("oncall", "list"), "ran list")
	}
}

func TestRefusedAppToken(t *testing.T) {
	t.Parallel()
	a := start(t, false)
	for _, token := range []config.Secret{"xapp-wrong", slackstub.BotToken} {
		cfg := a.cfg
		cfg.AppToken = token
		require.ErrorContains(t, a.inbound(cfg).Run(a.ctx), "SLACK_APP_TOKEN")
	}
}
