package slackstub

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Why a command or click failed.
var (
	ErrNotAcked    = errors.New("the app did not acknowledge in time")
	ErrNoApp       = errors.New("the app has no Socket Mode connection and no URL")
	ErrForeignUser = errors.New("people from another workspace cannot run this app's commands")
)

// verificationToken is the deprecated shared token that Slack still sends.
const verificationToken = "stand-in-verification-token"

// exchange is one command or click, and the state of its response URL.
type exchange struct {
	user    User
	channel *channel
	typed   string   // the whole command line
	clicked *Message // nil for a command
	payload object
	sentAt  time.Time

	uses    int
	answers []Message
}

// SetAppURL sets the base URL under which the app takes signed requests, at /slack/commands and /slack/interactions.
// It is used only while no socket is connected.
func (s *Server) SetAppURL(base string) {
	s.change(func() { s.appURL = strings.TrimSuffix(base, "/") })
}

// Command runs the slash command as a user and returns once the app has acknowledged it. The leading "/rollout" of
// text may be left out; the rest is sent exactly as given.
func (s *Server) Command(ctx context.Context, user, channel, text string) (*Request, error) {
	if rest, ok := strings.CutPrefix(text+" ", SlashCommand+" "); ok {
		text = strings.TrimSuffix(rest, " ")
	}
	ex, err := s.newExchange(user, channel, func(ex *exchange) error {
		if ex.user.Team != TeamID {
			return ErrForeignUser
		}
		ex.typed = SlashCommand + " " + text
		ex.payload = object{
			"team_id": TeamID, "team_domain": teamDomain, "channel_id": ex.channel.ID, "channel_name": ex.channel.Name,
			"user_id": ex.user.ID, "user_name": ex.user.Name, "command": SlashCommand, "text": text,
			"is_enterprise_install": "false",
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s.deliver(ctx, ex)
}

// Click presses the first button on m whose label starts with labelPrefix, and returns once the app has acknowledged
// it. It presses the button as the snapshot has it, like a client that has not yet seen a later edit.
func (s *Server) Click(ctx context.Context, user string, m Message, labelPrefix string) (*Request, error) {
	button, found := m.Button(labelPrefix)
	if !found {
		return nil, fmt.Errorf("no button starts with %q on the message %q", labelPrefix, m.Visible())
	}
	return s.press(ctx, user, m, button)
}

func (s *Server) press(ctx context.Context, user string, m Message, b Button) (*Request, error) {
	ex, err := s.newExchange(user, m.Channel, func(ex *exchange) error {
		if m.Ephemeral() && m.VisibleTo != ex.user.ID {
			return fmt.Errorf("%s cannot see a message that is visible only to %s", ex.user.Name, s.displayName(m.VisibleTo))
		}
		container := object{"type": "message", "channel_id": m.Channel, "message_ts": m.TS, "is_ephemeral": m.Ephemeral()}
		if m.ThreadTS != "" {
			container["thread_ts"] = m.ThreadTS
		}
		ex.clicked = &m
		ex.payload = object{
			"type":      "block_actions",
			"team":      object{"id": TeamID, "domain": teamDomain},
			"user":      object{"id": ex.user.ID, "username": ex.user.Name, "name": ex.user.Name, "team_id": ex.user.Team},
			"channel":   object{"id": m.Channel, "name": ex.channel.Name},
			"container": container,
			"actions": []object{{
				"type": "button", "block_id": b.BlockID, "action_id": b.ActionID, "value": b.Value,
				"text": Text{Type: plainText, Text: b.Label}, "action_ts": s.newTS(),
			}},
		}
		if !m.Ephemeral() {
			ex.payload["message"] = m.wire(0, true)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s.deliver(ctx, ex)
}

// newExchange opens a response URL. describe runs under the lock and fills in the payload.
func (s *Server) newExchange(user, channel string, describe func(*exchange) error) (*exchange, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	u, c, err := s.locate(user, channel)
	if err != nil {
		return nil, err
	}
	ex := &exchange{user: u, channel: c, sentAt: time.Now()}
	if err := describe(ex); err != nil {
		return nil, err
	}
	id := rand.Text()
	ex.payload["token"], ex.payload["api_app_id"] = verificationToken, AppID
	ex.payload["response_url"], ex.payload["trigger_id"] = s.PageURL()+"response/"+id, s.newTS()+"."+rand.Text()
	s.exchanges[id] = ex
	return ex, nil
}

// deliver sends an exchange over the next socket in turn, or else by HTTP, and waits for the ack.
func (s *Server) deliver(ctx context.Context, ex *exchange) (*Request, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, s.opts.AckTimeout, ErrNotAcked)
	defer cancel()

	s.mu.Lock()
	request := &Request{server: s, exchange: ex, skip: len(ex.answers)}
	appURL := s.appURL
	var sock *socket
	if len(s.sockets) > 0 {
		s.turn++
		sock = s.sockets[s.turn%len(s.sockets)]
	}
	s.mu.Unlock()

	start := time.Now()
	var ack []byte
	var err error
	switch {
	case sock != nil:
		ack, err = sock.deliver(ctx, ex)
	case appURL != "":
		ack, err = s.postSigned(ctx, appURL, ex)
	default:
		err = ErrNoApp
	}
	request.AckedIn = time.Since(start)
	if err == nil && ex.clicked == nil { // Slack ignores the body of a click's ack
		err = s.acceptAck(ex, ack)
	}
	if err != nil {
		return nil, err
	}
	return request, nil
}

// postSigned sends an exchange as Slack does without Socket Mode. Each sending of one exchange is byte for byte the same.
func (s *Server) postSigned(ctx context.Context, appURL string, ex *exchange) ([]byte, error) {
	form, path := url.Values{}, "/slack/commands"
	if ex.clicked == nil {
		for key, value := range ex.payload {
			form.Set(key, fmt.Sprint(value))
		}
	} else {
		payload, err := json.Marshal(ex.payload)
		if err != nil {
			return nil, err
		}
		form.Set("payload", string(payload))
		path = "/slack/interactions"
	}
	body := form.Encode()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, appURL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = SignedHeader(SigningSecret, ex.sentAt, body)
	resp, err := s.client.Do(req)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	defer func() { _ = resp.Body.Close() }()
	ack, err := io.ReadAll(io.LimitReader(resp.Body, maxBodyBytes))
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	s.keep(ack)
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the app answered %s: %s", resp.Status, ack)
	}
	if len(ack) > 0 && !strings.HasPrefix(resp.Header.Get("Content-Type"), "application/json") {
		return json.Marshal(object{"text": string(ack)}) // Slack shows any other body as text
	}
	return ack, nil
}

// SignedHeader gives the headers of a form that Slack signed with secret at the given time.
func SignedHeader(secret string, at time.Time, body string) http.Header {
	stamp := strconv.FormatInt(at.Unix(), 10)
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte("v0:" + stamp + ":" + body))
	return http.Header{
		"Content-Type":              {"application/x-www-form-urlencoded"},
		"X-Slack-Request-Timestamp": {stamp},
		"X-Slack-Signature":         {fmt.Sprintf("v0=%x", mac.Sum(nil))},
	}
}
