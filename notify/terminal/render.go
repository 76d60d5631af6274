// Package terminal draws messages as text, and prints the story of rollouts
// where there is no Slack.
package terminal

import (
	"io"
	"strings"

	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/notify/internal/plain"
)

// Select Graphic Rendition codes.
const (
	bold = "1"
	dim  = "2"
	cyan = "36"
)

// Render writes m in one call to w, without its buttons. No control or bidi
// character in m's text reaches w.
func Render(w io.Writer, m view.Message, colour bool) error {
	p := painter(colour)
	var out strings.Builder
	indent := ""
	if title := p.line(m.Title); title != "" {
		out.WriteString(title + "\n")
		indent = "   "
	}
	for _, block := range m.Blocks {
		for _, line := range p.block(block) {
			out.WriteString(strings.TrimRight(indent+line, " ") + "\n")
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// painter is whether to use colour.
type painter bool

func (p painter) block(b view.Block) []string {
	lines := plain.Table(append(b.Chart.Sparklines(), b.Table...))
	if len(lines) > 0 {
		lines[0] = p.paint(dim, lines[0])
	}
	for _, line := range b.Lines {
		if b.Aside {
			lines = append(lines, p.paint(dim, painter(false).line(line)))
		} else {
			lines = append(lines, p.line(line))
		}
	}
	return append(lines, plain.Lines(b.Verbatim)...)
}

func (p painter) line(line view.Line) string {
	var out strings.Builder
	for _, span := range line {
		text := plain.Line(span.Text)
		switch span.Style {
		case view.StyleBold:
			text = p.paint(bold, text)
		case view.StyleCode:
			text = p.paint(cyan, text)
		}
		out.WriteString(text)
		if span.URL != "" && span.URL != span.Text {
			out.WriteString(" (" + plain.Line(span.URL) + ")")
		}
	}
	return out.String()
}

func (p painter) paint(code, text string) string {
	if !p || text == "" {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}
