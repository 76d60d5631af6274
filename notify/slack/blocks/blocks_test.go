package blocks_test

import (
	"strings"
	"testing"

	"github.com/slack-go/slack"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/notify/slack/blocks"
	_ "github.com/rollcall/rollcall/test/seeded"
	"github.com/rollcall/rollcall/test/slackstub"
)

// shower returns a function that posts a message, edits it to itself, and returns what Slack shows.
func shower(t *testing.T) func(require.TestingT, view.Message) slackstub.Message {
	const channel = "C0TEST"
	stub, err := slackstub.Start(slackstub.Options{
		NoRateLimits: true, Channels: []slackstub.Channel{{ID: channel, Name: "test"}}, Users: []slackstub.User{{ID: "U0ONCALL", Name: "oncall"}},
	})
	require.NoError(t, err)
	t.Cleanup(stub.Close)
	api := slack.New(slackstub.BotToken, slack.OptionAPIURL(stub.APIURL()))
	return func(t require.TestingT, m view.Message) slackstub.Message {
		text, drawn := blocks.Render(m)
		content := slack.MsgOptionCompose(slack.MsgOptionText(text, false), slack.MsgOptionBlocks(drawn...), slack.MsgOptionParse(false))
		_, ts, err := api.PostMessage(channel, content)
		require.NoError(t, err, stub.Refused())
		_, _, _, err = api.UpdateMessage(channel, ts, content)
		require.NoError(t, err, stub.Refused())
		shown, _ := stub.Message(channel, ts)
		return shown
	}
}

func TestAnyTextIsAcceptedAndPingsNobody(t *testing.T) {
	show := shower(t)
	piece := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{
		"<!channel>", "<!here|x>", "<@U0ONCALL>", "<!subteam^S1>", "@here", " @oncall", "<", ">", "|", "&", "&lt;", "```", "`", "*", "_", "\n", " ",
		`"`, `\`, `\u`, "\x00", "\xff", "\u202e", "🔴", "https://example.com/",
	}))
	text := rapid.Custom(func(t *rapid.T) string {
		times := rapid.SampledFrom([]int{1, 1, 1, 40, 3000}).Draw(t, "times")
		return strings.Repeat(strings.Join(rapid.SliceOfN(piece, 0, 4).Draw(t, "pieces"), ""), times)
	})
	line := rapid.Custom(func(t *rapid.T) (line view.Line) {
		for range rapid.IntRange(0, 4).Draw(t, "spans") {
			line = append(line, view.Span{
				Text: text.Draw(t, "text"), Style: rapid.SampledFrom([]view.Style{"", view.StyleBold, view.StyleCode}).Draw(t, "style"),
				URL: rapid.SampledFrom([]string{"", "https://example.com/"}).Draw(t, "site") + piece.Draw(t, "url"), Mention: "!" + piece.Draw(t, "mention"),
			})
		}
		return line
	})
	block := rapid.OneOf(
		rapid.Map(rapid.SliceOfN(line, 0, 4), func(l []view.Line) view.Block { return view.Block{Lines: l, Aside: len(l)%2 == 0} }),
		rapid.Map(rapid.SliceOfN(rapid.SliceOfN(text, 0, 12), 0, 4), func(rows [][]string) view.Block { return view.Block{Table: rows} }),
		rapid.Map(text, func(s string) view.Block { return view.Block{Verbatim: s} }),
	)
	button := rapid.Custom(func(t *rapid.T) view.Button {
		return view.Button{Label: text.Draw(t, "label"), Command: text.Draw(t, "command"), Tone: view.Tone(piece.Draw(t, "tone"))}
	})
	rapid.Check(t, func(t *rapid.T) {
		m := view.Message{Title: line.Draw(t, "title")}
		some, buttons := rapid.SliceOfN(block, 0, 4).Draw(t, "blocks"), rapid.SliceOfN(button, 0, 3).Draw(t, "buttons")
		for range rapid.SampledFrom([]int{1, 1, 60}).Draw(t, "copies") {
			m.Blocks, m.Buttons = append(m.Blocks, some...), append(m.Buttons, buttons...)
		}
		require.Empty(t, show(t, m).Pings)
	})
}

func TestOrdinaryTextReadsAsWritten(t *testing.T) {
	m := view.Message{
		Title:   view.Line{view.Text("🔴 "), view.Bold("my_job "), view.Text("a < b & c "), {Text: "someone", Mention: "U0ONCALL"}},
		Buttons: []view.Button{{Label: "Roll back", Command: "rollback abc", Tone: view.Danger}},
	}
	m.Add(view.Line{view.Code("*.yaml"), view.Text(" +FEATURE_X *loud* "), {Text: "commit", URL: "https://example.com/?a=1&b=2"}})
	m.AddTable([][]string{{"NAME", "STATE"}, {"checkout", "failing"}})
	shown := shower(t)(t, m)
	assert.Equal(t, "🔴 my_job a < b & c @oncall\n*.yaml +FEATURE_X ∗loud∗ commit\nNAME      STATE\ncheckout  failing\n[Roll back]", shown.Visible())
	assert.Equal(t, []string{"U0ONCALL"}, shown.Notified)
	assert.Equal(t, "rollback abc", shown.Buttons[0].Value)
}

func TestShorteningKeepsButtonsAndTheEndOfVerbatimText(t *testing.T) {
	m := view.Say("logs")
	m.Blocks = []view.Block{{Verbatim: strings.Repeat("noise\n", 10_000) + "the last words"}}
	for range 100 {
		m.Add(view.Line{view.Text(strings.Repeat("x", 500))})
	}
	m.Buttons = []view.Button{{Label: "Confirm", Command: "confirm 1"}}
	shown := shower(t)(t, m).Visible()
	assert.Contains(t, shown, "the last words")
	assert.True(t, strings.HasSuffix(shown, "shortened to fit in Slack\n[Confirm]"))
}
