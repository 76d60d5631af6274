package slackstub_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/slack-go/slack"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "github.com/rollcall/rollcall/test/seeded"
	"github.com/rollcall/rollcall/test/slackstub"
)

const deploys = "C0DEPLOYS"

type workspace struct {
	*slackstub.Server
	t   *testing.T
	ctx context.Context
	api *slack.Client
}

func start(t *testing.T, tweaks ...func(*slackstub.Options)) workspace {
	t.Helper()
	t.Parallel()
	opts := slackstub.Options{
		NoRateLimits: true,
		AckTimeout:   time.Minute,
		Channels: []slackstub.Channel{
			{ID: deploys, Name: "deploys"}, {Name: "other"}, {Name: "old", Archived: true},
			{ID: "C0LOBBY", Name: "lobby", BotAbsent: true}, {Name: "secret", BotAbsent: true, Private: true},
		},
		Users: []slackstub.User{{ID: "U1", Name: "oncall"}, {ID: "U2", Name: "viewer"}, {ID: "U3", Name: "guest", Team: "T0OTHER"}},
	}
	for _, tweak := range tweaks {
		tweak(&opts)
	}
	s, err := slackstub.Start(opts)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	return workspace{s, t, ctx, slack.New(slackstub.BotToken, slack.OptionAPIURL(s.APIURL()), slack.OptionAppLevelToken(slackstub.AppToken))}
}

func (w workspace) try(channel string, options ...slack.MsgOption) error {
	_, _, err := w.api.PostMessageContext(w.ctx, channel, options...)
	return err
}

func (w workspace) post(options ...slack.MsgOption) slackstub.Message {
	w.t.Helper()
	_, ts, err := w.api.PostMessage("#deploys", options...)
	require.NoError(w.t, err)
	m, found := w.Message(deploys, ts)
	require.True(w.t, found)
	return m
}

func (w workspace) update(channel, ts string, options ...slack.MsgOption) error {
	_, _, _, err := w.api.UpdateMessage(channel, ts, options...)
	return err
}

func text(s string) slack.MsgOption { return slack.MsgOptionText(s, false) }

func plain(s string) *slack.TextBlockObject {
	return slack.NewTextBlockObject(slack.PlainTextType, s, false, false)
}

func section(s string, verbatim bool) slack.Block {
	return slack.NewSectionBlock(slack.NewTextBlockObject(slack.MarkdownType, s, false, verbatim), nil, nil)
}

func button(label string) *slack.ButtonBlockElement {
	return slack.NewButtonBlockElement("act", "r1", plain(label))
}

func tag(eventType string) slack.MsgOption {
	return slack.MsgOptionMetadata(slack.SlackMetadata{EventType: eventType, EventPayload: map[string]any{"id": "r1"}})
}

func TestTokensScopesAndChannels(t *testing.T) {
	w := start(t, func(o *slackstub.Options) { o.Scopes = []string{"chat:write", "channels:read"} })
	var scopes string
	who, err := slack.New(slackstub.BotToken, slack.OptionAPIURL(w.APIURL()), slack.OptionOnResponseHeaders(func(_ string, h http.Header) {
		scopes = h.Get("X-OAuth-Scopes")
	})).AuthTest()
	require.NoError(t, err)
	assert.Equal(t, slackstub.BotID, who.BotID)
	assert.Equal(t, "chat:write,channels:read", scopes)

	for token, want := range map[string]string{"": "not_authed", "xoxb-wrong": "invalid_auth", slackstub.AppToken: "not_allowed_token_type"} {
		_, err := slack.New(token, slack.OptionAPIURL(w.APIURL())).AuthTest()
		assert.EqualError(t, err, want)
	}
	for channel, want := range map[string]string{"nope": "channel_not_found", "secret": "channel_not_found", "old": "is_archived", "lobby": "not_in_channel"} {
		assert.EqualError(t, w.try(channel, text("hi")), want)
	}
	_, err = w.api.GetConversationHistory(&slack.GetConversationHistoryParameters{ChannelID: deploys})
	assert.EqualError(t, err, "missing_scope")
	_, err = w.api.GetEmoji()
	assert.EqualError(t, err, "unknown_method")
	assert.Equal(t, 9, w.Refusals())

	lobby, err := w.api.GetConversationInfo(&slack.GetConversationInfoInput{ChannelID: "C0LOBBY"})
	require.NoError(t, err)
	assert.Equal(t, "lobby", lobby.Name)
	assert.False(t, lobby.IsMember)
}

func TestUserGroups(t *testing.T) {
	w := start(t)
	w.SetGroup("S1", "U1")
	members, err := w.api.GetUserGroupMembers("S1")
	require.NoError(t, err)
	assert.Equal(t, []string{"U1"}, members)
	_, err = w.api.GetUserGroupMembers("S2")
	assert.EqualError(t, err, "no_such_subteam")
}

func TestThreadsAndHistory(t *testing.T) {
	w := start(t)
	root := w.post(text("root"), tag("rollout"))
	w.post(text("quiet"), slack.MsgOptionTS(root.TS))
	loud := w.post(text("loud"), slack.MsgOptionTS(root.TS), slack.MsgOptionBroadcast(), tag("has.dot"))
	assert.Empty(t, loud.Metadata.EventType)
	_, err := w.api.PostEphemeral(deploys, "U1", text("psst"))
	require.NoError(t, err)
	assert.Len(t, w.Ephemerals("oncall", deploys), 1)
	assert.Empty(t, w.Ephemerals("viewer", deploys))
	assert.Equal(t, "root\n\nquiet\n\nloud", w.Threads("deploys")[0].Visible())

	history := func(p slack.GetConversationHistoryParameters) *slack.GetConversationHistoryResponse {
		p.ChannelID = deploys
		page, err := w.api.GetConversationHistory(&p)
		require.NoError(t, err)
		require.Len(t, page.Messages, 1)
		return page
	}
	first := history(slack.GetConversationHistoryParameters{Limit: 1})
	assert.Equal(t, "thread_broadcast", first.Messages[0].SubType)
	second := history(slack.GetConversationHistoryParameters{Cursor: first.ResponseMetaData.NextCursor})
	assert.Equal(t, 2, second.Messages[0].ReplyCount)
	assert.Equal(t, slack.SlackMetadata{EventType: "rollout"}, second.Messages[0].Metadata)
	assert.Equal(t, "loud", history(slack.GetConversationHistoryParameters{Oldest: root.TS}).Messages[0].Text)
	full := history(slack.GetConversationHistoryParameters{Latest: loud.TS, IncludeAllMetadata: true})
	assert.Equal(t, "r1", full.Messages[0].Metadata.EventPayload["id"])

	thread := &slack.GetConversationRepliesParameters{ChannelID: deploys, Timestamp: root.TS}
	replies, _, _, err := w.api.GetConversationReplies(thread)
	require.NoError(t, err)
	require.Len(t, replies, 3)
	assert.Equal(t, "root", replies[0].Text)

	require.NoError(t, w.DeleteMessage(deploys, root.TS))
	assert.Empty(t, w.post(text("orphan"), slack.MsgOptionTS(root.TS)).ThreadTS)
	_, _, _, err = w.api.GetConversationReplies(thread)
	assert.EqualError(t, err, "thread_not_found")
}

func TestUpdate(t *testing.T) {
	w := start(t)
	before := w.post(slack.MsgOptionBlocks(section("one", true)), tag("rollout"))
	require.NoError(t, w.update(deploys, before.TS, text("two <@U1>")))
	after, _ := w.Message(deploys, before.TS)
	assert.Empty(t, after.Blocks)
	assert.Equal(t, "rollout", after.Metadata.EventType)
	assert.Equal(t, 1, after.Edits)
	assert.Equal(t, []string{"U1"}, after.Pings)
	assert.Empty(t, after.Notified)
	assert.Equal(t, "one", before.Visible())

	theirs, err := w.Say("oncall", deploys, "", "mine")
	require.NoError(t, err)
	assert.EqualError(t, w.update(deploys, theirs.TS, text("x")), "cant_update_message")
	assert.EqualError(t, w.update("deploys", before.TS, text("x")), "channel_not_found")
	assert.EqualError(t, w.update(deploys, "1.2", text("x")), "message_not_found")
	assert.EqualError(t, w.update(deploys, before.TS, text(strings.Repeat("é", 2001))), "msg_too_long")
	require.NoError(t, w.Archive(deploys))
	assert.EqualError(t, w.update(deploys, before.TS, text("x")), "is_inactive")
}

func TestBlockKitLimits(t *testing.T) {
	w := start(t)
	long := func(n int) string { return strings.Repeat("é", n) }
	dividers := func(n int) (blocks []slack.Block) {
		for range n {
			blocks = append(blocks, slack.NewDividerBlock())
		}
		return blocks
	}
	w.post(slack.MsgOptionBlocks(append(dividers(46),
		section(long(3000), true), slack.NewHeaderBlock(plain(long(150))), slack.NewActionBlock("", button(long(75))),
		slack.NewContextBlock("", plain("x"), slack.NewImageBlockElement("https://example.com/a.png", "a")))...))
	for name, blocks := range map[string][]slack.Block{
		"51 blocks":       dividers(51),
		"long section":    {section(long(3001), true)},
		"empty text":      {section("", true)},
		"long header":     {slack.NewHeaderBlock(plain(long(151)))},
		"mrkdwn header":   {slack.NewHeaderBlock(&slack.TextBlockObject{Type: slack.MarkdownType, Text: "x"})},
		"verbatim plain":  {slack.NewHeaderBlock(&slack.TextBlockObject{Type: slack.PlainTextType, Text: "x", Verbatim: true})},
		"long label":      {slack.NewActionBlock("", button(long(76)))},
		"bad style":       {slack.NewActionBlock("", button("x").WithStyle("loud"))},
		"same action_id":  {slack.NewActionBlock("", button("a"), button("b"))},
		"same block_id":   {slack.NewActionBlock("b", button("a")), slack.NewActionBlock("b", button("b"))},
		"empty context":   {slack.NewContextBlock("")},
		"unknown type":    {slack.NewFileBlock("", "id", "remote")},
		"image, alt-less": {slack.NewImageBlock("https://example.com/a.png", "", "", nil)},
	} {
		assert.EqualError(t, w.try(deploys, slack.MsgOptionBlocks(blocks...)), "invalid_blocks", name)
	}
	big := section(long(3000), true)
	assert.EqualError(t, w.try(deploys, slack.MsgOptionBlocks(big, big, big, big)), "msg_blocks_too_long")
	assert.EqualError(t, w.try(deploys, text("")), "no_text")
	assert.EqualError(t, w.try(deploys, text("x"), tag(strings.Repeat("x", 5000))), "metadata_too_large")
}

func TestPingsAndVisibleText(t *testing.T) {
	w := start(t)
	for _, c := range []struct {
		source, visible string
		verbatim        bool
		pings           []string
	}{
		{"<!channel> <@U1> <!subteam^S1|@ops>", "@channel @oncall @ops", true, []string{"@channel", "S1", "U1"}},
		{"&lt;!channel&gt; &amp;amp; @here", "<!channel> &amp; @here", true, nil},
		{"@here a@everyone @viewer &lt;@U1&gt;", "@here a@everyone @viewer <@U1>", false, []string{"@here", "U2"}},
		{"*web _is_* `a*b*` snake_case_name 2*3*4", "web is a*b* snake_case_name 2*3*4", true, nil},
		{"<https://example.com/a_b_|logs> <!date^1^{time}|noon>\n&gt; quoted\n```\n*raw*\n```", "logs noon\nquoted\n*raw*", true, nil},
	} {
		m := w.post(slack.MsgOptionBlocks(section(c.source, c.verbatim)))
		assert.Equal(t, c.visible, m.Visible())
		assert.ElementsMatch(t, c.pings, m.Pings, c.source)
	}
	m := w.post(text("@here"))
	assert.Empty(t, m.Pings)
	require.NoError(t, w.update(deploys, m.TS, text("@here")))
	m, _ = w.Message(deploys, m.TS)
	assert.Equal(t, []string{"@here"}, m.Pings, "an update parses names unless told not to")
}

func TestEscapedTextLosesOnlyMarksAndPingsNobody(t *testing.T) {
	w := start(t)
	pieces := rapid.SampledFrom([]string{"*", "_", "~", "`", "```", "<", ">", "&", "|", "!here", "@U1", "a", "é", " ", "\n"})
	marks := strings.NewReplacer("*", "", "_", "", "~", "", "`", "", ">", "", " ", "", "\n", "")
	rapid.Check(t, func(t *rapid.T) {
		source := strings.Join(rapid.SliceOfN(pieces, 1, 30).Draw(t, "pieces"), "")
		m := w.post(slack.MsgOptionText(source, true))
		assert.Empty(t, m.Pings)
		assert.Equal(t, marks.Replace(source), marks.Replace(m.Visible()))
	})
}

func TestRateLimits(t *testing.T) {
	w := start(t, func(o *slackstub.Options) {
		o.NoRateLimits, o.RateLimits = false, slackstub.PublishedRates()
		o.RateLimits["chat.postMessage"][0].PerMinute = 1 // so that a slow machine earns no token meanwhile
	})
	for i := range 4 {
		w.post(text(fmt.Sprint(i)))
	}
	var limited *slack.RateLimitedError
	require.ErrorAs(t, w.try(deploys, text("fifth")), &limited)
	assert.Positive(t, limited.RetryAfter)
	assert.Len(t, w.Messages(deploys), 4)
	assert.NoError(t, w.try("other", text("a channel has its own budget")))
}

func TestFaults(t *testing.T) {
	w := start(t)
	w.Inject(slackstub.Fault{Method: "chat.postMessage", Channel: "deploys", Times: 1, Code: "token_revoked"})
	require.NoError(t, w.try("other", text("elsewhere")))
	assert.EqualError(t, w.try(deploys, text("x")), "token_revoked")

	w.Inject(slackstub.Fault{Times: 1, Status: 429, RetryAfter: 7 * time.Second})
	assert.Equal(t, &slack.RateLimitedError{RetryAfter: 7 * time.Second}, w.try(deploys, text("x")))

	end := w.Outage()
	assert.ErrorAs(t, w.try(deploys, text("x")), new(slack.StatusCodeError))
	end()
	assert.Empty(t, w.Messages(deploys))

	w.Inject(slackstub.Fault{Times: 1, Store: true, Drop: true})
	assert.Error(t, w.try(deploys, text("marker=a b")))
	assert.Len(t, w.Messages(deploys), 1)
	assert.Contains(t, w.Dump(), "marker=a b")

	release := w.Inject(slackstub.Fault{Hang: true})
	done := make(chan error, 1)
	go func() { done <- w.try(deploys, text("x")) }()
	require.NoError(t, w.Wait(w.ctx, func() bool { return len(w.Calls("chat.postMessage")) == 6 }))
	assert.Empty(t, done)
	release()
	assert.Error(t, <-done)
	assert.Len(t, w.Messages(deploys), 1)
	assert.Zero(t, w.Refusals())
}
