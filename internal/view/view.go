// Package view is what rollcall says, before it is drawn for Slack or a
// terminal. All text in it is plain: a renderer must make sure that none of it
// acts as markup, a mention or a control sequence, and shorten what does not fit.
package view

import (
	"fmt"
	"strings"
)

// Message is one thing said.
type Message struct {
	// Title is all that a phone's notification shows, so it stands alone.
	Title   Line     `json:"title"`
	Blocks  []Block  `json:"blocks,omitempty"`
	Buttons []Button `json:"buttons,omitempty"`
}

// Block is a paragraph, a table, a chart or verbatim text. One of the four is set.
type Block struct {
	Lines []Line `json:"lines,omitempty"`
	// Aside draws Lines as being of less weight.
	Aside bool `json:"aside,omitempty"`
	// Table is rows of cells; the first row is the heading.
	Table [][]string `json:"table,omitempty"`
	Chart *Chart     `json:"chart,omitempty"`
	// Verbatim keeps its line breaks. If it is shortened, its end is kept.
	Verbatim string `json:"verbatim,omitempty"`
}

// Line is text with no line break.
type Line []Span

// Span is a run of text in one style.
type Span struct {
	Text  string `json:"text"`
	Style Style  `json:"style,omitempty"`
	// URL makes it a link.
	URL string `json:"url,omitempty"`
	// Mention is the id of a Slack user, user group or channel. Text stands in for it elsewhere.
	Mention string `json:"mention,omitempty"`
}

// Style is how a Span is drawn.
type Style string

// The styles besides plain.
const (
	StyleBold Style = "bold"
	StyleCode Style = "code"
)

// Button runs a command as whoever presses it. A terminal shows no buttons.
type Button struct {
	Label string `json:"label"`
	// Command is what would be typed after /rollout.
	Command string `json:"command"`
	Tone    Tone   `json:"tone,omitempty"`
}

// Tone is a button's colour.
type Tone string

// The tones besides neutral.
const (
	Primary Tone = "primary"
	Danger  Tone = "danger"
)

// Text returns a plain span.
func Text(text string) Span { return Span{Text: text} }

// Textf formats a plain span.
func Textf(format string, args ...any) Span { return Text(fmt.Sprintf(format, args...)) }

// Bold returns a bold span.
func Bold(text string) Span { return Span{Text: text, Style: StyleBold} }

// Code returns a span in a fixed-width face.
func Code(text string) Span { return Span{Text: text, Style: StyleCode} }

// Say returns a message of one plain line.
func Say(format string, args ...any) Message { return Message{Title: Line{Textf(format, args...)}} }

// Join puts a middle dot between the lines that are not empty.
func Join(lines ...Line) Line {
	var joined Line
	for _, line := range lines {
		if line.String() == "" {
			continue
		}
		if len(joined) > 0 {
			joined = append(joined, Text(" · "))
		}
		joined = append(joined, line...)
	}
	return joined
}

// String returns the line's text with no style.
func (l Line) String() string {
	var text strings.Builder
	for _, span := range l {
		text.WriteString(span.Text)
	}
	return text.String()
}

// Add appends the lines that are not empty as one paragraph.
func (m *Message) Add(lines ...Line) { m.add(false, lines) }

// AddAside is Add for lines of less weight.
func (m *Message) AddAside(lines ...Line) { m.add(true, lines) }

func (m *Message) add(aside bool, lines []Line) {
	block := Block{Aside: aside}
	for _, line := range lines {
		if line.String() != "" {
			block.Lines = append(block.Lines, line)
		}
	}
	if len(block.Lines) > 0 {
		m.Blocks = append(m.Blocks, block)
	}
}

// AddTable appends a table whose first row is its heading, if it has any other.
func (m *Message) AddTable(rows [][]string) {
	if len(rows) > 1 {
		m.Blocks = append(m.Blocks, Block{Table: rows})
	}
}
