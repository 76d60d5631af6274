package slackstub

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// What the call log and faults know besides the Web API's methods and Slack's error codes.
const (
	MethodResponseURL = "response_url"
	MethodAck         = "ack" // logged only when the message in a command's ack is refused

	OutcomeOK      = "ok"
	OutcomeHung    = "hung"
	OutcomeDropped = "dropped"
)

const maxBodyBytes = 4 << 20

// Call is one request from the app.
type Call struct {
	Method   string
	Channel  string // the ID, or what was sent if no channel matches
	Outcome  string // OutcomeOK, a Slack error code such as "ratelimited", "http_503", OutcomeHung or OutcomeDropped
	Detail   string // why it was refused, or a warning on success
	Injected bool   // a Fault decided the outcome
	At       time.Time
}

// Calls gives the calls so far, oldest first: all of them, or those of the given methods.
func (s *Server) Calls(methods ...string) []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.calls), func(c Call) bool {
		return len(methods) > 0 && !slices.Contains(methods, c.Method)
	})
}

// Refused gives the calls that were turned down by a rate limit or a rule, leaving out injected faults.
func (s *Server) Refused() []Call {
	return slices.DeleteFunc(s.Calls(), func(c Call) bool { return c.Injected || c.Outcome == OutcomeOK })
}

// Refusals counts the Refused calls.
func (s *Server) Refusals() int { return len(s.Refused()) }

// Dump gives every request body and ack received, each followed by its URL-decoded form where that differs.
func (s *Server) Dump() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var dump strings.Builder
	for _, body := range s.bodies {
		dump.WriteString(body + "\n")
		if decoded, err := url.QueryUnescape(body); err == nil && decoded != body {
			dump.WriteString(decoded + "\n")
		}
	}
	return dump.String()
}

func (s *Server) keep(body []byte) {
	s.change(func() { s.bodies = append(s.bodies, string(body)) })
}

// receive reads and keeps a request's body. A request that cannot be read whole has no effect and gets no answer.
func (s *Server) receive(w http.ResponseWriter, r *http.Request) []byte {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	s.keep(append([]byte(r.URL.RequestURI()+" "), body...))
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	return body
}

// serveCall runs one call under the lock, subject to faults, then logs and answers it.
func (s *Server) serveCall(w http.ResponseWriter, r *http.Request, method, channel string, run func(channelID string) (object, error)) {
	var (
		reply object
		err   error
		fault *activeFault
	)
	s.change(func() {
		call := Call{Method: method, Channel: channel, Outcome: OutcomeOK, At: time.Now()}
		if c := s.channel(channel); c != nil {
			call.Channel = c.ID
		}
		fault = s.takeFault(method, call.Channel)
		if fault == nil || fault.Store {
			reply, err = run(call.Channel)
			call.Detail, _ = reply["warning"].(string)
		}
		if fault != nil {
			err, call.Injected = fault.refusal(), true
		}
		if err != nil {
			call.Outcome, call.Detail = asRefusal(err).code, asRefusal(err).detail
		}
		s.calls = append(s.calls, call)
	})

	if fault != nil && fault.Hang {
		select {
		case <-fault.cleared:
		case <-r.Context().Done():
		}
	}
	switch {
	case fault != nil && (fault.Hang || fault.Drop):
		panic(http.ErrAbortHandler) // closes the connection without an answer
	case err != nil:
		s.writeRefusal(w, asRefusal(err))
	default:
		reply["ok"] = true
		writeJSON(w, http.StatusOK, reply)
	}
}

func (s *Server) writeRefusal(w http.ResponseWriter, r *refusal) {
	reply := object{"ok": false, "error": r.code}
	switch {
	case r.code == "missing_scope":
		reply["needed"], reply["provided"] = r.detail, strings.Join(s.opts.Scopes, ",")
	case r.detail != "":
		reply["response_metadata"] = object{"messages": []string{"[ERROR] " + r.detail}}
	}
	if r.retryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(r.retryAfter))
	}
	writeJSON(w, cmp.Or(r.status, http.StatusOK), reply)
}

func writeJSON(w http.ResponseWriter, status int, reply object) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply) // fails only if the caller has gone
}
