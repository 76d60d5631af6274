package terminal_test

import (
	"bufio"
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/notify/terminal"
	"github.com/rollcall/rollcall/rollout"
)

func TestRender(t *testing.T) {
	const hostile = "\x1b[2J\u202e\u009b\r"
	m := view.Message{
		Title: view.Line{view.Bold("web" + hostile), view.Text("\nfailed")},
		Blocks: []view.Block{
			{Lines: []view.Line{{{Text: "commit", URL: "https://example.com/1" + hostile}}}},
			{Table: [][]string{{"", "NAME", "AGE"}, {"🔴", "api" + hostile, "3 s"}}},
			{Verbatim: "one" + hostile + "\n\ttwo\n"},
		},
		Buttons: []view.Button{{Label: "Roll back", Command: "rollback web"}},
	}
	var plain, painted strings.Builder
	require.NoError(t, terminal.Render(&plain, m, false))
	assert.Equal(t, `web[2J failed
   commit (https://example.com/1[2J)
       NAME    AGE
   🔴  api[2J  3 s
   one[2J
       two
`, plain.String())
	require.NoError(t, terminal.Render(&painted, m, true))
	assert.Contains(t, painted.String(), "\x1b[1mweb[2J\x1b[0m")
}

func TestDeliverPrintsNewsOnce(t *testing.T) {
	b, err := bus.OpenMemory(t.Context())
	require.NoError(t, err)
	defer b.Close()
	feed := bus.News[record.News](b)
	follower, err := feed.Follow(t.Context(), "")
	require.NoError(t, err)

	r := rollout.Rollout{ID: "abc", State: rollout.Paused, Workload: rollout.Workload{Cluster: "prod", Name: "checkout"}}
	for _, news := range []record.News{
		{Update: &record.Update{Serial: 1, Rollout: r, StateChanged: true}},
		{Update: &record.Update{Serial: 1, Rollout: r, StateChanged: true}},
		{Update: &record.Update{Serial: 2, Rollout: r}},
		{Update: &record.Update{Serial: 3, Rollout: r, Note: &record.Note{Kind: record.Remark, Text: "a remark"}}},
		{Sight: &record.Sight{Cluster: "prod", Fault: "connection refused", Since: time.Now()}},
	} {
		require.NoError(t, feed.Append(t.Context(), "prod", news))
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	out, in := io.Pipe()
	go func() { in.CloseWithError(terminal.Deliver(ctx, follower, in, false)) }()
	var printed string
	lines := bufio.NewScanner(out)
	for lines.Scan() {
		if printed += lines.Text() + "\n"; strings.Contains(printed, "connection refused") {
			cancel()
		}
	}
	require.NoError(t, lines.Err())
	assert.Equal(t, 1, strings.Count(printed, "checkout is paused"), printed)
	assert.Contains(t, printed, "a remark")
	assert.Contains(t, printed, "connection refused")
}
