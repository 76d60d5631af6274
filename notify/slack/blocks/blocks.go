// Package blocks draws a view.Message in Slack's Block Kit.
package blocks

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/slack-go/slack"

	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/notify/internal/plain"
)

// Limits in characters, each within Slack's own.
const (
	messageLimit = 9_500
	textLimit    = 2_900
	titleLimit   = 1_000
	labelLimit   = 75
	valueLimit   = 2_000
	buttonsLimit = 4_500
	// overhead is the JSON around one block's text, or one button's.
	overhead = 120

	maxBlocks  = 48 // leaves room for the buttons and the note of shortening
	maxButtons = 25
)

const fence = "```"

// Render returns m's notification text and its blocks. They are always within
// Slack's limits, and only a Span's Mention pings anyone. A button's value is
// its Command; a button whose Command is too long is left out, never cut.
func Render(m view.Message) (fallback string, blocks []slack.Block) {
	buttons, used := actions(m.Buttons)
	p := page{room: messageLimit - used}
	p.pack([]string{mrkdwn(m.Title, titleLimit)}, section)
	for _, block := range m.Blocks {
		p.block(block)
	}
	if p.full {
		p.blocks = append(p.blocks, aside("… shortened to fit in Slack"))
	}
	if len(buttons) > 0 {
		p.blocks = append(p.blocks, slack.NewActionBlock("actions", buttons...))
	}
	return notification(m), p.blocks
}

// notification is the title, or else the first line, with no markup.
func notification(m view.Message) string {
	text := m.Title.String()
	if text == "" && len(m.Blocks) > 0 && len(m.Blocks[0].Lines) > 0 {
		text = m.Blocks[0].Lines[0].String()
	}
	const limit = 600 // bytes, which escaping may multiply by five
	return cmp.Or(strings.TrimSpace(prose(plain.Line(plain.Clip(text, limit)))), ellipsis)
}

// page gathers blocks until one does not fit.
type page struct {
	blocks []slack.Block
	room   int
	full   bool
}

func (p *page) block(b view.Block) {
	if p.full {
		return
	}
	lines := make([]string, len(b.Lines))
	for i, line := range b.Lines {
		lines[i] = mrkdwn(line, textLimit)
	}
	if b.Aside {
		p.pack(lines, aside)
	} else {
		p.pack(lines, section)
	}
	if c := b.Chart; c != nil && c.File != "" && len(p.blocks) < maxBlocks {
		p.blocks = append(p.blocks, slack.NewImageBlockSlackFile(&slack.SlackFileObject{ID: c.File}, plain.Clip(c.Title, labelLimit), "", nil))
		p.room -= labelLimit + overhead
		return
	}
	p.pack(codeLines(plain.Table(append(b.Chart.Sparklines(), b.Table...))), preformatted)
	p.pack(tail(b.Verbatim, min(textLimit, p.room-overhead)), preformatted)
}

// pack adds lines in as few blocks as hold them.
func (p *page) pack(lines []string, wrap func(string) slack.Block) {
	for len(lines) > 0 && !p.full {
		n, used := fitting(lines, min(textLimit+2, p.room-overhead))
		if p.full = n == 0 || len(p.blocks) == maxBlocks; p.full {
			return
		}
		if text := strings.Join(lines[:n], "\n"); strings.TrimSpace(text) != "" {
			p.blocks = append(p.blocks, wrap(text))
			p.room -= used + overhead
		}
		lines = lines[n:]
	}
}

// fitting counts the first lines that take at most limit characters with their line breaks.
func fitting(lines []string, limit int) (n, used int) {
	for _, line := range lines {
		cost := size(line + "\n")
		if used+cost > limit {
			break
		}
		n, used = n+1, used+cost
	}
	return n, used
}

func codeLines(lines []string) []string {
	for i, line := range lines {
		text, whole := fit(line, textLimit-1, code)
		if lines[i] = text; !whole {
			lines[i] += ellipsis
		}
	}
	return lines
}

// tail returns the end of text as lines of code that take at most limit characters.
func tail(text string, limit int) []string {
	limit = max(limit, 100) - size(ellipsis+"\n\n")
	runes := []rune(text[max(len(text)-4*limit, 0):])
	for cut := len(text) > 4*limit; ; cut = true {
		kept := code(strings.Join(plain.Lines(string(runes)), "\n"))
		if n := size(kept); n > limit {
			runes = runes[len(runes)-len(runes)*limit/n:]
			continue
		}
		if cut {
			kept = ellipsis + kept
		}
		return slices.DeleteFunc([]string{kept}, func(s string) bool { return s == "" })
	}
}

func actions(buttons []view.Button) (elements []slack.BlockElement, used int) {
	for _, b := range buttons {
		label := cmp.Or(strings.TrimSpace(plain.Clip(plain.Line(b.Label), labelLimit)), ellipsis)
		cost := size(label) + size(b.Command) + overhead
		if b.Command == "" || len(b.Command) > valueLimit || used+cost > buttonsLimit || len(elements) == maxButtons {
			continue
		}
		button := slack.NewButtonBlockElement("run-"+strconv.Itoa(len(elements)), b.Command,
			&slack.TextBlockObject{Type: slack.PlainTextType, Text: label})
		if b.Tone == view.Primary || b.Tone == view.Danger {
			button.Style = slack.Style(b.Tone)
		}
		elements, used = append(elements, button), used+cost
	}
	return elements, used
}

func section(text string) slack.Block { return slack.NewSectionBlock(verbatim(text), nil, nil) }

func aside(text string) slack.Block { return slack.NewContextBlock("", verbatim(text)) }

func preformatted(text string) slack.Block { return section(fence + "\n" + text + "\n" + fence) }

// verbatim keeps Slack from making bare @names and addresses live.
func verbatim(text string) *slack.TextBlockObject {
	return &slack.TextBlockObject{Type: slack.MarkdownType, Text: text, Verbatim: true}
}
