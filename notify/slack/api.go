package slack

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/slack-go/slack"
	"golang.org/x/time/rate"

	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/notify/slack/blocks"
)

const (
	eventType = "rollcall_post"
	pageSize  = 200
	// clockSkew is how far Slack's clock may be behind that of whoever saw a rollout.
	clockSkew = 5 * time.Minute
)

// tag is a post's metadata. It says all that the post did, so finding the post
// in history is as good as Slack's answer. Numbers travel as strings, since
// metadata is decoded as floating point.
type tag struct {
	Thread string `json:"thread"`
	// Serial is that of the reply, or of the last news that the root told.
	Serial uint64 `json:"serial,string"`
	// Version is that of a root; 0 for a reply.
	Version uint64 `json:"version,string"`
	// Alarm is the alarm that it raised, if any.
	Alarm string `json:"alarm,omitempty"`
}

// receipt is a post that is in Slack.
type receipt struct {
	tag
	ts       string
	topLevel bool
}

// content is a message on its way to Slack.
type content struct {
	message  view.Message
	textOnly bool
}

func (c content) options() []slack.MsgOption {
	text, drawn := blocks.Render(c.message)
	if c.textOnly {
		drawn = nil
	}
	return []slack.MsgOption{slack.MsgOptionText(text, false), slack.MsgOptionBlocks(drawn...), slack.MsgOptionParse(false)}
}

// post posts a root, or a reply under parent, and returns the channel's id too.
// A reply whose parent was deleted lands at the top level.
func (c *Client) post(ctx context.Context, channel, parent string, body content, t tag) (string, receipt, error) {
	metadata := slack.SlackMetadata{EventType: eventType}
	if err := recode(t, &metadata.EventPayload); err != nil {
		return "", receipt{}, err
	}
	options := []slack.MsgOption{slack.MsgOptionMetadata(metadata), slack.MsgOptionDisableLinkUnfurl(), slack.MsgOptionDisableMediaUnfurl()}
	if parent != "" {
		options = append(options, slack.MsgOptionTS(parent))
		if t.Alarm != "" {
			options = append(options, slack.MsgOptionBroadcast())
		}
	}
	var (
		id, ts string
		posted slack.Message
		err    error
	)
	c.Illustrate(ctx, body.message, func(m view.Message) (refused bool) {
		id, ts, posted, err = c.api.PostMessageWithResponseContext(ctx, channel, append(content{m, body.textOnly}.options(), options...)...)
		return err != nil && classify(err).code == "invalid_blocks"
	})
	return id, receipt{tag: t, ts: ts, topLevel: parent == "" || posted.Timestamp != "" && posted.ThreadTimestamp == ""}, count(methodPost, err)
}

func (c *Client) edit(ctx context.Context, channel, ts string, body content) error {
	_, _, _, err := c.api.UpdateMessageContext(ctx, channel, ts, body.options()...)
	return count(methodUpdate, err)
}

// find returns this app's tagged posts since a time: in the channel, or with a
// parent in that thread. Each page after the first waits for pace.
func (c *Client) find(ctx context.Context, channel, parent string, since time.Time, pace *rate.Limiter) ([]receipt, error) {
	self, err := c.Identity(ctx)
	if err != nil {
		return nil, err
	}
	var found []receipt
	oldest := strconv.FormatInt(max(since.Add(-clockSkew).Unix(), 0), 10)
	for cursor := ""; ; {
		var page []slack.Message
		if page, cursor, err = c.page(ctx, channel, parent, oldest, cursor); err != nil {
			return nil, err
		}
		for _, m := range page {
			r := receipt{ts: m.Timestamp, topLevel: m.ThreadTimestamp == "" || m.ThreadTimestamp == m.Timestamp}
			if m.BotID == self.BotID && m.Metadata.EventType == eventType && recode(m.Metadata.EventPayload, &r.tag) == nil {
				found = append(found, r)
			}
		}
		if cursor == "" {
			return found, nil
		}
		if err := pace.Wait(ctx); err != nil {
			return nil, err
		}
	}
}

func (c *Client) page(ctx context.Context, channel, parent, oldest, cursor string) (_ []slack.Message, next string, _ error) {
	if parent != "" {
		page, _, next, err := c.api.GetConversationRepliesContext(ctx, &slack.GetConversationRepliesParameters{
			ChannelID: channel, Timestamp: parent, Oldest: oldest, Cursor: cursor, Limit: pageSize, IncludeAllMetadata: true,
		})
		return page, next, count(methodReplies, err)
	}
	page, err := c.api.GetConversationHistoryContext(ctx, &slack.GetConversationHistoryParameters{
		ChannelID: channel, Oldest: oldest, Cursor: cursor, Limit: pageSize, IncludeAllMetadata: true,
	})
	if count(methodHistory, err) != nil {
		return nil, "", err
	}
	return page.Messages, page.ResponseMetaData.NextCursor, nil
}

// which returns the one of ids that has the given #name, or "" if Slack says of none that it does.
func (c *Client) which(ctx context.Context, name string, ids []string) (string, error) {
	for _, id := range ids {
		info, err := c.api.GetConversationInfoContext(ctx, &slack.GetConversationInfoInput{ChannelID: id})
		switch {
		case count("conversations.info", err) == nil && "#"+info.Name == name:
			return id, nil
		case err != nil && classify(err).passing():
			return "", err
		}
	}
	return "", nil
}

// lookUp returns the id of a #name among the app's channels, or "" if it is in none of that name.
func (c *Client) lookUp(ctx context.Context, name string) (string, error) {
	query := slack.GetConversationsForUserParameters{Types: []string{"public_channel", "private_channel"}, Limit: pageSize}
	for more := true; more; more = query.Cursor != "" {
		channels, cursor, err := c.api.GetConversationsForUserContext(ctx, &query)
		if count("users.conversations", err) != nil {
			return "", err
		}
		if i := slices.IndexFunc(channels, func(ch slack.Channel) bool { return "#"+ch.Name == name }); i >= 0 {
			return channels[i].ID, nil
		}
		query.Cursor = cursor
	}
	return "", nil
}

// resolve returns the id of a #name. Only a post takes a name, so where the
// app's channels cannot be listed, or do not include it, it posts a greeting.
func (c *Client) resolve(ctx context.Context, name string, likely []string) (string, error) {
	if id, err := c.which(ctx, name, likely); id != "" || err != nil {
		return id, err
	}
	if id, err := c.lookUp(ctx, name); id != "" || err != nil && classify(err).passing() {
		return id, err
	}
	id, _, err := c.post(ctx, name, "", content{message: view.Say("rollcall reports rollouts in this channel.")}, tag{})
	return id, err
}

// recode converts between a tag and the map that the library holds metadata in.
func recode[From, To any](from From, to *To) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to)
}
