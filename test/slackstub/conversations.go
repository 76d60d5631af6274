package slackstub

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// hidden reports whether the bot cannot tell that the channel exists.
func (c *channel) hidden() bool { return c.Private && c.BotAbsent }

// scope names the scope for one kind of access, which differs between public and private channels.
func (c *channel) scope(access string) string {
	if c.Private {
		return "groups:" + access
	}
	return "channels:" + access
}

func (s *Server) channelByID(args url.Values) (*channel, error) {
	c := s.channel(args.Get("channel"))
	if c == nil || c.ID != args.Get("channel") || c.hidden() {
		return nil, refuse("channel_not_found")
	}
	return c, nil
}

func (s *Server) info(args url.Values) (object, error) {
	c, err := s.channelByID(args)
	if err != nil {
		return nil, err
	}
	if err := s.checkScope(c.scope("read")); err != nil {
		return nil, err
	}
	return object{"channel": object{
		"id": c.ID, "name": c.Name, "is_channel": true,
		"is_private": c.Private, "is_archived": c.Archived, "is_member": !c.BotAbsent,
	}}, nil
}

// botChannels lists the channels that the bot is in. Slack may give fewer on a page than were asked for, and this gives one.
func (s *Server) botChannels(args url.Values) (object, error) {
	types := cmp.Or(args.Get("types"), "public_channel")
	wanted := map[bool]bool{false: strings.Contains(types, "public_channel"), true: strings.Contains(types, "private_channel")}
	for private, asked := range wanted {
		if err := s.checkScope((&channel{Channel: Channel{Private: private}}).scope("read")); asked && err != nil {
			return nil, err
		}
	}
	from, _ := strconv.Atoi(args.Get("cursor")) // none is the start
	for i, c := range slices.Backward(s.channels[:max(len(s.channels)-from, 0)]) {
		if wanted[c.Private] && !c.BotAbsent {
			listed := []object{{"id": c.ID, "name": c.Name, "is_private": c.Private, "is_archived": c.Archived}}
			return object{"channels": listed, "response_metadata": object{"next_cursor": strconv.Itoa(len(s.channels) - i)}}, nil
		}
	}
	return object{"channels": []object{}}, nil
}

// readable gives every message of a channel whose history the bot may read.
func (s *Server) readable(args url.Values) ([]Message, error) {
	c, err := s.channelByID(args)
	if err != nil {
		return nil, err
	}
	if err := s.checkScope(c.scope("history")); err != nil {
		return nil, err
	}
	if c.BotAbsent {
		return nil, refuse("not_in_channel")
	}
	return c.snapshot(), nil
}

func (s *Server) history(args url.Values) (object, error) {
	all, err := s.readable(args)
	if err != nil {
		return nil, err
	}
	counts := replyCounts(all)
	listed, err := between(args, slices.DeleteFunc(all, func(m Message) bool { return m.Ephemeral() || !m.inChannel() }))
	if err != nil {
		return nil, err
	}
	slices.Reverse(listed)
	return paginate(args, listed, counts, -1)
}

func (s *Server) replies(args url.Values) (object, error) {
	all, err := s.readable(args)
	if err != nil {
		return nil, err
	}
	thread, found := findThread(all, args.Get("ts"))
	if !found {
		return nil, refuse("thread_not_found")
	}
	listed, err := between(args, thread.Replies)
	if err != nil {
		return nil, err
	}
	return paginate(args, append([]Message{thread.Root}, listed...), replyCounts(all), +1)
}

// between keeps the messages within oldest and latest.
func between(args url.Values, messages []Message) ([]Message, error) {
	for name, outward := range map[string]int{"oldest": -1, "latest": +1} {
		bound, err := strconv.ParseFloat(cmp.Or(args.Get(name), "0"), 64)
		if err != nil {
			return nil, refuse("invalid_ts_" + name)
		}
		if bound == 0 {
			continue
		}
		messages = slices.DeleteFunc(messages, func(m Message) bool {
			ts, _ := strconv.ParseFloat(m.TS, 64) // a float64 keeps microseconds apart until 2106
			return cmp.Compare(ts, bound) == outward || ts == bound && !flag(args, "inclusive")
		})
	}
	return messages, nil
}

// paginate answers with one page of messages, whose timestamps rise if order is +1 and fall if it is -1.
func paginate(args url.Values, messages []Message, replies map[string]int, order int) (object, error) {
	if cursor := args.Get("cursor"); cursor != "" {
		decoded, _ := base64.StdEncoding.DecodeString(cursor) // a bad one lacks the prefix
		next, ok := strings.CutPrefix(string(decoded), "next_ts:")
		if !ok {
			return nil, refuse("invalid_cursor")
		}
		messages = slices.DeleteFunc(messages, func(m Message) bool { return strings.Compare(next, m.TS) == order })
	}
	limit, err := strconv.Atoi(cmp.Or(args.Get("limit"), "0"))
	if err != nil || limit < 0 {
		return nil, refuse("invalid_limit")
	}
	limit = min(cmp.Or(limit, 100), 999, len(messages))
	page := make([]object, limit)
	for i, m := range messages[:limit] {
		page[i] = m.wire(replies[m.TS], flag(args, "include_all_metadata"))
	}
	reply := object{"messages": page, "has_more": limit < len(messages)}
	if limit < len(messages) {
		reply["response_metadata"] = object{"next_cursor": base64.StdEncoding.EncodeToString([]byte("next_ts:" + messages[limit].TS))}
	}
	return reply, nil
}
