package slackstub

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
)

// maxMetadataBytes is a cautious guess: Slack has a cap but publishes no figure.
const maxMetadataBytes = 4_000

var eventTypePattern = regexp.MustCompile(`^[\w-]+$`)

func (s *Server) postMessage(args url.Values) (object, error) {
	c, body, err := s.preparePost(args)
	if err != nil {
		return nil, err
	}
	m := Message{User: BotUserID, BotID: BotID, ThreadTS: args.Get("thread_ts"), Broadcast: flag(args, "reply_broadcast")}
	reply := object{}
	if m.Metadata, err = parseMetadata(args.Get("metadata"), reply); err != nil {
		return nil, err
	}
	m = s.post(c, m, body)
	reply["channel"], reply["ts"], reply["message"] = c.ID, m.TS, m.wire(0, true)
	return reply, nil
}

func (s *Server) postEphemeral(args url.Values) (object, error) {
	c, body, err := s.preparePost(args)
	if err != nil {
		return nil, err
	}
	u, known := s.user(args.Get("user"))
	if !known || u.ID != args.Get("user") {
		return nil, refuse("user_not_found")
	}
	thread := args.Get("thread_ts")
	if thread != "" && replyCounts(c.snapshot())[thread] == 0 {
		return object{"message_ts": s.newTS()}, nil // Slack accepts it and shows it nowhere
	}
	m := s.post(c, Message{User: BotUserID, BotID: BotID, ThreadTS: thread, VisibleTo: u.ID}, body)
	return object{"message_ts": m.TS}, nil
}

// preparePost finds the channel of a new message, checks that the bot may write there, and parses the content.
func (s *Server) preparePost(args url.Values) (*channel, content, error) {
	c := s.channel(args.Get("channel"))
	switch {
	case c == nil || c.hidden():
		return nil, content{}, refuse("channel_not_found")
	case c.Archived:
		return nil, content{}, refuse("is_archived")
	case c.BotAbsent && s.checkScope("chat:write.public") != nil:
		return nil, content{}, refuse("not_in_channel")
	}
	body, err := s.contentOf(args)
	return c, body, err
}

func (s *Server) update(args url.Values) (object, error) {
	c, err := s.channelByID(args)
	if err != nil {
		return nil, err
	}
	m := c.find(args.Get("ts"))
	switch {
	case c.Archived:
		return nil, refuse("is_inactive")
	case c.BotAbsent && s.checkScope("chat:write.public") != nil:
		return nil, refuse("not_in_channel")
	case m == nil || m.Ephemeral():
		return nil, refuse("message_not_found")
	case m.BotID != BotID:
		return nil, refuse("cant_update_message")
	case len(args.Get("text")) > maxUpdateBytes:
		return nil, refusef("msg_too_long", "%d bytes, over %d", len(args.Get("text")), maxUpdateBytes)
	}
	body, err := s.contentOf(args)
	if err != nil {
		return nil, err
	}
	reply := object{}
	if args.Has("metadata") {
		metadata, err := parseMetadata(args.Get("metadata"), reply)
		if err != nil {
			return nil, err
		}
		m.Metadata = metadata
	}
	// What an update leaves out stays, except that text without blocks erases the blocks.
	if body.Text == "" && !args.Has("blocks") {
		body.Blocks = m.Blocks
	}
	if !args.Has("attachments") {
		body.Attachments = m.Attachments
	}
	body.Text = cmp.Or(body.Text, m.Text)
	body.linkNames = body.linkNames || args.Get("parse") != "none" // unlike a post, an update parses by default
	m.Broadcast = m.Broadcast || m.ThreadTS != "" && flag(args, "reply_broadcast")
	s.edit(m, body)
	reply["channel"], reply["ts"], reply["text"], reply["message"] = c.ID, m.TS, m.Text, m.wire(0, true)
	return reply, nil
}

func (s *Server) contentOf(args url.Values) (content, error) {
	body, err := s.parseContent(args.Get("text"), []byte(args.Get("blocks")), []byte(args.Get("attachments")))
	body.linkNames = flag(args, "link_names") || args.Get("parse") == "full"
	return body, err
}

// parseMetadata reads the metadata argument. Like Slack it drops one with a bad schema, and only warns in the reply.
func parseMetadata(arg string, reply object) (Metadata, error) {
	var m Metadata
	switch {
	case arg == "" || arg == "{}":
		return m, nil
	case len(arg) > maxMetadataBytes:
		return m, refuse("metadata_too_large")
	case json.Unmarshal([]byte(arg), &m) != nil:
		return m, refuse("invalid_metadata_format")
	case !eventTypePattern.MatchString(m.EventType) || !bytes.HasPrefix(m.EventPayload, []byte("{")):
		const warning = "invalid_metadata_schema"
		reply["warning"], reply["response_metadata"] = warning, object{"warnings": []string{warning}}
		return Metadata{}, nil
	}
	return m, nil
}

// wire gives the message as the Web API and click payloads carry it.
func (m Message) wire(replies int, allMetadata bool) object {
	out := object{"type": "message", "ts": m.TS, "user": m.User, "team": TeamID, "text": m.Text}
	set := func(key string, value any, present bool) {
		if present {
			out[key] = value
		}
	}
	if !allMetadata {
		m.Metadata.EventPayload = nil
	}
	set("bot_id", m.BotID, m.BotID != "")
	set("app_id", AppID, m.BotID == BotID)
	set("blocks", m.Blocks, len(m.Blocks) > 0)
	set("attachments", m.Attachments, len(m.Attachments) > 0)
	set("metadata", m.Metadata, m.Metadata.EventType != "")
	set("thread_ts", cmp.Or(m.ThreadTS, m.TS), m.ThreadTS != "" || replies > 0)
	set("reply_count", replies, replies > 0)
	set("subtype", "thread_broadcast", m.Broadcast)
	set("edited", object{"user": m.User, "ts": fmt.Sprintf("%d.000000", m.EditedAt.Unix())}, m.Edits > 0)
	return out
}
