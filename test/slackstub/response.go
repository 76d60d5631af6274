package slackstub

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

const maxResponseUses = 5

// Request is a command or click that the app has acknowledged.
type Request struct {
	AckedIn time.Duration

	server   *Server
	exchange *exchange
	skip     int // answers given before this sending
}

// Answers gives each message that the app has posted or replaced through the ack or the response URL, as it was then.
func (r *Request) Answers() []Message {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	return slices.Clone(r.exchange.answers[r.skip:])
}

// Answer waits for the first answer.
func (r *Request) Answer(ctx context.Context) (Message, error) { return r.AnswerContaining(ctx, "") }

// AnswerContaining waits for the first answer whose visible text contains text.
func (r *Request) AnswerContaining(ctx context.Context, text string) (Message, error) {
	var answer Message
	var others []string
	err := r.server.Wait(ctx, func() bool {
		others = nil
		for _, answer = range r.Answers() {
			if strings.Contains(answer.Visible(), text) {
				return true
			}
			others = append(others, answer.Visible())
		}
		return false
	})
	if err != nil {
		return Message{}, fmt.Errorf("no answer containing %q among %q (refused calls: %v): %w", text, others, r.server.Refused(), err)
	}
	return answer, nil
}

// Replay sends the very same request again: the same payload and response URL and, over HTTP, the same signature.
// The new handle sees only answers given from now on.
func (r *Request) Replay(ctx context.Context) (*Request, error) {
	return r.server.deliver(ctx, r.exchange)
}

// response is the body of a command's ack or of a post to a response URL.
type response struct {
	Text            string          `json:"text"`
	Blocks          json.RawMessage `json:"blocks"`
	Attachments     json.RawMessage `json:"attachments"`
	ResponseType    string          `json:"response_type"`
	ThreadTS        string          `json:"thread_ts"`
	ReplaceOriginal *bool           `json:"replace_original"`
	DeleteOriginal  bool            `json:"delete_original"`
}

// acceptAck shows the message in a command's ack, if it has one. An in_channel ack shows the command too.
func (s *Server) acceptAck(ex *exchange, ack []byte) (err error) {
	if len(ack) == 0 {
		return nil
	}
	var r response
	s.change(func() {
		if json.Unmarshal(ack, &r) != nil {
			err = refuse("invalid_payload")
		} else {
			if r.ResponseType == "in_channel" {
				s.post(ex.channel, Message{User: ex.user.ID}, typed(ex.typed))
			}
			err = s.respond(ex, r)
		}
		if err == nil || asRefusal(err).code == "no_text" {
			err = nil
			return
		}
		why := asRefusal(err)
		s.calls = append(s.calls, Call{Method: MethodAck, Channel: ex.channel.ID, Outcome: why.code, Detail: why.detail, At: time.Now()})
		err = fmt.Errorf("the app's ack was refused: %w", err)
	})
	return err
}

func (s *Server) serveResponseURL(w http.ResponseWriter, r *http.Request) {
	body := s.receive(w, r)
	var channelID string
	s.mu.Lock()
	ex := s.exchanges[r.PathValue("id")]
	if ex != nil {
		channelID = ex.channel.ID
	}
	s.mu.Unlock()

	s.serveCall(w, r, MethodResponseURL, channelID, func(string) (object, error) {
		switch {
		case ex == nil:
			return nil, &refusal{code: "invalid_url", status: http.StatusNotFound}
		case time.Since(ex.sentAt) > s.opts.ResponseURLTTL:
			return nil, &refusal{code: "expired_url", status: http.StatusNotFound}
		case ex.uses == maxResponseUses:
			return nil, &refusal{code: "used_url", status: http.StatusNotFound}
		}
		ex.uses++
		var answer response
		if json.Unmarshal(body, &answer) != nil {
			return nil, &refusal{code: "invalid_payload", status: http.StatusBadRequest}
		}
		if err := s.respond(ex, answer); err != nil {
			why := asRefusal(err)
			why.status = cmp.Or(why.status, http.StatusBadRequest)
			return nil, why
		}
		return object{}, nil
	})
}

// respond applies a response. Only a click has an original to replace or delete, and replacing is its default.
func (s *Server) respond(ex *exchange, r response) error {
	c := ex.channel
	if c.Archived {
		return &refusal{code: "channel_is_archived", status: http.StatusGone}
	}
	body, err := s.parseContent(r.Text, r.Blocks, r.Attachments)
	deleting := ex.clicked != nil && r.DeleteOriginal
	if deleting {
		c.remove(ex.clicked.TS)
	}
	switch {
	case err != nil && deleting && asRefusal(err).code == "no_text":
		return nil
	case err != nil:
		return err
	case ex.clicked != nil && !deleting && (r.ReplaceOriginal == nil || *r.ReplaceOriginal):
		original := c.find(ex.clicked.TS)
		if original == nil {
			return &refusal{code: "message_not_found", status: http.StatusNotFound}
		}
		s.edit(original, body) // it keeps its audience, whatever response_type says
		ex.answers = append(ex.answers, *original)
		return nil
	}
	m := Message{User: BotUserID, BotID: BotID, ThreadTS: r.ThreadTS}
	if r.ResponseType != "in_channel" {
		m.VisibleTo = ex.user.ID
	}
	ex.answers = append(ex.answers, s.post(c, m, body))
	return nil
}
