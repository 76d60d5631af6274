package slackstub

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"html/template"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/yuin/goldmark-emoji/definition"
)

// maxShown is how many of a channel's newest messages the page shows.
const maxShown = 300

// view is what one user sees on the page.
type view struct {
	Channels []Channel
	Users    []User
	Channel  Channel
	User     User
	ThreadTS string
	Messages []messageView
	Thread   []messageView
}

type messageView struct {
	Message
	Author    string
	Replies   int
	LastReply time.Time
	ThreadURL string
	RootText  string // set on a broadcast reply where the channel shows it
	InThread  bool
}

func (s *Server) view(query url.Values) (view, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.channels) == 0 || len(s.users) == 0 {
		return view{}, errors.New("the page needs a channel and a user: add them with AddChannel and AddUser")
	}
	c := s.channel(cmp.Or(query.Get("channel"), s.channels[0].ID))
	u, known := s.user(cmp.Or(query.Get("user"), s.users[0].ID))
	if c == nil || !known {
		return view{}, fmt.Errorf("no such channel or user: start from %s", s.PageURL())
	}
	v := view{Users: slices.Clone(s.users), Channel: c.Channel, User: u, ThreadTS: query.Get("thread")}
	for _, c := range s.channels {
		v.Channels = append(v.Channels, c.Channel)
	}
	all := c.snapshot()
	byRoot := map[string]Thread{}
	for _, t := range threads(all) {
		byRoot[t.Root.TS] = t
	}
	for _, m := range all {
		if m.Ephemeral() && m.VisibleTo != u.ID {
			continue
		}
		root := cmp.Or(m.ThreadTS, m.TS)
		thread := byRoot[root]
		mv := messageView{
			Message: m, Author: s.displayName(m.User), Replies: len(byRoot[m.TS].Replies), LastReply: thread.Last().PostedAt,
			ThreadURL: "?" + url.Values{"channel": {c.Name}, "user": {u.Name}, "thread": {root}}.Encode(),
		}
		if root == v.ThreadTS {
			inThread := mv
			inThread.InThread = true
			v.Thread = append(v.Thread, inThread)
		}
		if m.Broadcast {
			mv.RootText, _, _ = strings.Cut(cmp.Or(thread.Root.visible, "This message was deleted."), "\n")
		}
		if m.inChannel() {
			v.Messages = append(v.Messages, mv)
		}
	}
	v.Messages = v.Messages[max(0, len(v.Messages)-maxShown):]
	return v, nil
}

func (s *Server) pageFuncs() template.FuncMap {
	name := func(id string) string {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.displayName(id)
	}
	return template.FuncMap{
		"format": func(t Text) []paragraph { return format(t, name) },
		"shown":  shown,
		"inline": func(png []byte) template.URL {
			return template.URL("data:image/png;base64," + base64.StdEncoding.EncodeToString(png))
		},
		"emoji":   withEmoji,
		"date":    dateText,
		"clock":   func(t time.Time) string { return t.Format("3:04 PM") },
		"initial": func(name string) string { return strings.ToUpper(fmt.Sprintf("%.1s", name)) },
		"foreign": func(u User) bool { return u.Team != TeamID },
		"colour": func(c string) string {
			return cmp.Or(map[string]string{"good": "#2eb67d", "warning": "#ecb22e", "danger": "#e01e5a", "": "#ddd"}[c], c)
		},
	}
}

var emojiCode = regexp.MustCompile(`:[a-z0-9_+-]+:`)

// withEmoji replaces emoji codes. The table is GitHub's, which lacks the "large_" of Slack's coloured shapes.
func withEmoji(text string) string {
	return emojiCode.ReplaceAllStringFunc(text, func(code string) string {
		name := strings.Trim(code, ":")
		for _, name := range []string{name, strings.TrimPrefix(name, "large_")} {
			if e, ok := definition.Github().Get(name); ok && e.IsUnicode() {
				return string(e.Unicode)
			}
		}
		return code
	})
}

// dateText fills in the tokens of a date in local time, or gives its fallback if it is malformed.
func dateText(s span) string {
	parts := strings.Split(s.Date, "^")
	seconds, err := strconv.ParseInt(parts[0], 10, 64)
	if err != nil || len(parts) < 2 {
		return s.Text
	}
	t := time.Unix(seconds, 0)
	tokens := []string{
		"{time}", t.Format("3:04 PM"), "{time_secs}", t.Format("3:04:05 PM"), "{date_num}", t.Format(time.DateOnly),
	}
	for token, layout := range map[string]string{"date": "January 2, 2006", "date_short": "Jan 2, 2006", "date_long": "Monday, January 2, 2006"} {
		pretty := t.Format(layout)
		for days, word := range []string{"yesterday", "today", "tomorrow"} {
			if time.Now().AddDate(0, 0, days-1).Format(time.DateOnly) == t.Format(time.DateOnly) {
				pretty = word
			}
		}
		tokens = append(tokens, "{"+token+"}", t.Format(layout), "{"+token+"_pretty}", pretty)
	}
	if text := strings.NewReplacer(tokens...).Replace(parts[1]); !strings.Contains(text, "{") {
		return text
	}
	return s.Text
}
