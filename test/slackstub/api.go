package slackstub

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// DefaultScopes gives the scopes that the bot token has unless Options says otherwise.
func DefaultScopes() []string {
	return []string{"commands", "chat:write", "channels:history", "groups:history", "channels:read", "groups:read", "usergroups:read", "files:write"}
}

// object is a JSON object on its way out.
type object = map[string]any

// refusal is an error as Slack reports it.
type refusal struct {
	code, detail string
	status       int // the HTTP status, if not 200
	retryAfter   int // seconds
}

func (r *refusal) Error() string { return strings.TrimSuffix(r.code+": "+r.detail, ": ") }

func refuse(code string) error { return &refusal{code: code} }

func refusef(code, format string, args ...any) error {
	return &refusal{code: code, detail: fmt.Sprintf(format, args...)}
}

func asRefusal(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	return &refusal{code: "fatal_error", detail: err.Error()}
}

// method is one Web API method. run is called under the lock.
type method struct {
	token, scope string
	run          func(*Server, url.Values) (object, error)
}

var methods = map[string]method{
	"auth.test":             {BotToken, "", (*Server).authTest},
	"apps.connections.open": {AppToken, "", (*Server).openConnection},
	"chat.postMessage":      {BotToken, "chat:write", (*Server).postMessage},
	"chat.postEphemeral":    {BotToken, "chat:write", (*Server).postEphemeral},
	"chat.update":           {BotToken, "chat:write", (*Server).update},
	"conversations.history": {BotToken, "", (*Server).history},
	"conversations.replies": {BotToken, "", (*Server).replies},
	"conversations.info":    {BotToken, "", (*Server).info},
	"usergroups.users.list": {BotToken, "usergroups:read", (*Server).groupUsers},
	"users.conversations":   {BotToken, "", (*Server).botChannels},

	"files.getUploadURLExternal":   {BotToken, "files:write", (*Server).uploadURL},
	"files.completeUploadExternal": {BotToken, "files:write", (*Server).completeUpload},
}

func (s *Server) serveAPI(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("method")
	args, argsErr := parseArgs(r, s.receive(w, r))
	token := cmp.Or(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), args.Get("token"))
	if token == BotToken {
		w.Header().Set("X-OAuth-Scopes", strings.Join(s.opts.Scopes, ","))
	}
	s.serveCall(w, r, name, args.Get("channel"), func(channelID string) (object, error) {
		m, known := methods[name]
		if !known {
			return nil, refuse("unknown_method")
		}
		if err := cmp.Or(argsErr, checkToken(token, m.token), s.checkScope(m.scope)); err != nil {
			return nil, err
		}
		if err := s.throttle(name, channelID); err != nil {
			return nil, err
		}
		return m.run(s, args)
	})
}

// parseArgs reads a call's arguments from a form, a JSON object or the query. Nested JSON stays JSON, as in a form.
func parseArgs(r *http.Request, body []byte) (url.Values, error) {
	if !strings.HasPrefix(r.Header.Get("Content-Type"), "application/json") {
		args, err := url.ParseQuery(string(body) + "&" + r.URL.RawQuery)
		if err != nil {
			return args, refuse("invalid_form_data")
		}
		return args, nil
	}
	var fields map[string]json.RawMessage
	if len(body) > 0 && json.Unmarshal(body, &fields) != nil {
		return nil, refuse("invalid_json")
	}
	delete(fields, "token") // with JSON, Slack reads the token from the header only
	args := url.Values{}
	for key, raw := range fields {
		var text string
		if json.Unmarshal(raw, &text) != nil {
			text = string(raw)
		}
		args.Set(key, text)
	}
	return args, nil
}

func flag(args url.Values, name string) bool {
	return args.Get(name) == "true" || args.Get(name) == "1"
}

func checkToken(got, want string) error {
	switch got {
	case want:
		return nil
	case "":
		return refuse("not_authed")
	case BotToken, AppToken:
		return refuse("not_allowed_token_type")
	}
	return refuse("invalid_auth")
}

func (s *Server) checkScope(scope string) error {
	if scope != "" && !slices.Contains(s.opts.Scopes, scope) {
		return &refusal{code: "missing_scope", detail: scope}
	}
	return nil
}

func (s *Server) authTest(url.Values) (object, error) {
	return object{
		"url": s.PageURL(), "team": "Slack stand-in", "team_id": TeamID,
		"user": BotName, "user_id": BotUserID, "bot_id": BotID, "is_enterprise_install": false,
	}, nil
}

func (s *Server) groupUsers(args url.Values) (object, error) {
	users, known := s.groups[args.Get("usergroup")]
	if !known {
		return nil, refuse("no_such_subteam")
	}
	return object{"users": users}, nil
}
