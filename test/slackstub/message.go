package slackstub

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Message is a snapshot of one message. Its slices are shared between snapshots: read them only.
type Message struct {
	Channel   string // ID
	TS        string
	ThreadTS  string // the root's TS on a reply, empty otherwise
	Broadcast bool   // a reply that was also sent to the channel
	User      string // the author's ID; BotUserID for the app
	BotID     string // empty if a person wrote it
	VisibleTo string // the ID of the one user who sees an ephemeral message, empty otherwise

	Text        string // as sent; with blocks it shows only in notifications
	Blocks      []Block
	Attachments []Attachment
	Buttons     []Button
	Metadata    Metadata

	// Pings holds every live mention in any version of the message: "@here", "@channel", "@everyone", or the ID of
	// a user or group. Notified holds those of the first version, since an edit notifies nobody.
	Pings, Notified []string

	Edits    int
	PostedAt time.Time
	EditedAt time.Time // zero until edited

	visible string
}

// Metadata is the machine-readable tag on a message.
type Metadata struct {
	EventType    string          `json:"event_type"`
	EventPayload json.RawMessage `json:"event_payload,omitempty"`
}

// Button is a button on a message.
type Button struct {
	Label, BlockID, ActionID, Value, Style, URL string
}

// Thread is a top-level message and its replies, oldest first.
type Thread struct {
	Root    Message
	Replies []Message
}

// Visible gives what a reader sees, one line or more per text and a "[Label]" per button. Formatting marks are gone,
// entities are decoded, links show their labels and mentions their names. Emoji codes stay as typed.
func (m Message) Visible() string { return m.visible }

// Ephemeral reports whether only one user sees the message.
func (m Message) Ephemeral() bool { return m.VisibleTo != "" }

// Button finds the first button whose label starts with labelPrefix.
func (m Message) Button(labelPrefix string) (Button, bool) {
	i := slices.IndexFunc(m.Buttons, func(b Button) bool { return strings.HasPrefix(b.Label, labelPrefix) })
	if i < 0 {
		return Button{}, false
	}
	return m.Buttons[i], true
}

// Last is the newest message of the thread.
func (t Thread) Last() Message {
	if len(t.Replies) == 0 {
		return t.Root
	}
	return t.Replies[len(t.Replies)-1]
}

// Visible gives the visible text of the root and then of each reply.
func (t Thread) Visible() string {
	texts := []string{t.Root.visible}
	for _, m := range t.Replies {
		texts = append(texts, m.visible)
	}
	return strings.Join(texts, "\n\n")
}

func (m Message) inChannel() bool { return m.ThreadTS == "" || m.Broadcast }

// Messages gives what everyone sees in a channel, oldest first: top-level messages and broadcast replies.
func (s *Server) Messages(channel string) []Message {
	return slices.DeleteFunc(s.AllMessages(channel), func(m Message) bool { return m.Ephemeral() || !m.inChannel() })
}

// Ephemerals gives the messages in a channel that only the user sees, oldest first.
func (s *Server) Ephemerals(user, channel string) []Message {
	s.mu.Lock()
	u, known := s.user(user)
	s.mu.Unlock()
	return slices.DeleteFunc(s.AllMessages(channel), func(m Message) bool { return !known || m.VisibleTo != u.ID })
}

// AllMessages gives every message in a channel, oldest first, with replies and everyone's ephemeral messages.
func (s *Server) AllMessages(channel string) []Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.channel(channel)
	if c == nil {
		return nil
	}
	return c.snapshot()
}

// Message gives the current version of one message.
func (s *Server) Message(channel, ts string) (Message, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.channel(channel); c != nil {
		if m := c.find(ts); m != nil {
			return *m, true
		}
	}
	return Message{}, false
}

// Threads gives each top-level message of a channel with its replies, oldest first, without ephemeral messages.
func (s *Server) Threads(channel string) []Thread { return threads(s.AllMessages(channel)) }

// Thread gives the thread whose root has the given TS.
func (s *Server) Thread(channel, ts string) (Thread, bool) {
	return findThread(s.AllMessages(channel), ts)
}

// Say posts plain text as a user, in a thread if threadTS is set. The app is not told.
func (s *Server) Say(user, channel, threadTS, text string) (posted Message, err error) {
	s.change(func() {
		u, c, locateErr := s.locate(user, channel)
		if err = locateErr; err == nil {
			posted = s.post(c, Message{User: u.ID, ThreadTS: threadTS}, typed(text))
		}
	})
	return posted, err
}

// PostAsOtherApp posts a message with metadata under another app's bot ID.
func (s *Server) PostAsOtherApp(channel, text string, metadata Metadata) (posted Message, err error) {
	s.change(func() {
		if c := s.channel(channel); c != nil {
			posted = s.post(c, Message{User: "U0OTHERAPP", BotID: "B0OTHERAPP", Metadata: metadata}, content{Text: text})
		} else {
			err = errNoChannel(channel)
		}
	})
	return posted, err
}

// DeleteMessage deletes a message as an admin would. The replies to a deleted root remain only in AllMessages.
func (s *Server) DeleteMessage(channel, ts string) (err error) {
	s.change(func() {
		if c := s.channel(channel); c == nil || !c.remove(ts) {
			err = fmt.Errorf("no message %s in %s", ts, channel)
		}
	})
	return err
}

// post stores m with the given content. A reply to a reply joins its thread, and one to a missing parent goes top-level.
func (s *Server) post(c *channel, m Message, body content) Message {
	switch parent := c.find(m.ThreadTS); {
	case parent == nil || parent.Ephemeral():
		m.ThreadTS, m.Broadcast = "", false
	case parent.ThreadTS != "":
		m.ThreadTS = parent.ThreadTS
	}
	m.Channel, m.TS, m.PostedAt = c.ID, s.newTS(), time.Now()
	s.fill(&m, body)
	m.Notified = m.Pings
	c.messages = append(c.messages, &m)
	return m
}

func (s *Server) edit(m *Message, body content) {
	s.fill(m, body)
	m.Edits++
	m.EditedAt = time.Now()
}

func (c *channel) index(ts string) (int, bool) {
	return slices.BinarySearchFunc(c.messages, ts, func(m *Message, ts string) int { return strings.Compare(m.TS, ts) })
}

func (c *channel) find(ts string) *Message {
	if i, ok := c.index(ts); ok {
		return c.messages[i]
	}
	return nil
}

func (c *channel) remove(ts string) bool {
	i, ok := c.index(ts)
	if ok {
		c.messages = slices.Delete(c.messages, i, i+1)
	}
	return ok
}

func (c *channel) snapshot() []Message {
	all := make([]Message, len(c.messages))
	for i, m := range c.messages {
		all[i] = *m
	}
	return all
}

func threads(messages []Message) []Thread {
	var all []Thread
	roots := map[string]int{}
	for _, m := range messages {
		if m.Ephemeral() {
			continue
		}
		if m.ThreadTS == "" {
			roots[m.TS] = len(all)
			all = append(all, Thread{Root: m})
		} else if i, ok := roots[m.ThreadTS]; ok {
			all[i].Replies = append(all[i].Replies, m)
		}
	}
	return all
}

func findThread(messages []Message, ts string) (Thread, bool) {
	for _, t := range threads(messages) {
		if t.Root.TS == ts {
			return t, true
		}
	}
	return Thread{}, false
}

func replyCounts(messages []Message) map[string]int {
	counts := map[string]int{}
	for _, t := range threads(messages) {
		counts[t.Root.TS] = len(t.Replies)
	}
	return counts
}
