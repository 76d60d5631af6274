// Package plain makes untrusted text safe to lay out, for every renderer.
package plain

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// Line returns text as one line of valid UTF-8 with no control or bidi characters.
func Line(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t' || unicode.In(r, unicode.Zl, unicode.Zp):
			return ' '
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			return -1
		}
		return r
	}, text)
}

// Lines splits text at its line breaks and applies Line to each part.
func Lines(text string) []string {
	var lines []string
	for line := range strings.Lines(text) {
		lines = append(lines, strings.TrimRight(Line(strings.ReplaceAll(line, "\t", "    ")), " "))
	}
	return lines
}

// Clip shortens text to at most limit bytes, ending it with an ellipsis if it does.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	end := max(limit-len("…"), 0)
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "…"
}

// Table returns one line for each row, with the columns aligned for a fixed-width face.
func Table(rows [][]string) []string {
	const cellLimit = 400
	var widths []int
	cells := make([][]string, len(rows))
	for i, row := range rows {
		for column, cell := range row {
			cell = Clip(Line(cell), cellLimit)
			cells[i] = append(cells[i], cell)
			if column == len(widths) {
				widths = append(widths, 0)
			}
			widths[column] = max(widths[column], columns(cell))
		}
	}
	lines := make([]string, len(rows))
	for i, row := range cells {
		var line strings.Builder
		for column, cell := range row {
			line.WriteString(cell + strings.Repeat(" ", widths[column]-columns(cell)+2))
		}
		lines[i] = strings.TrimRight(line.String(), " ")
	}
	return lines
}

// columns is how wide text is drawn. text/tabwriter counts runes, so an emoji would skew its row.
func columns(text string) (n int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}
