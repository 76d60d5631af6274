package slackstub

import (
	"cmp"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// paragraph is a run of lines of one kind: "text", "quote" or "pre".
type paragraph struct {
	Kind  string
	Spans []span
}

// span is a run of text in one style.
type span struct {
	Text, Link                          string
	Date                                string // "SECONDS^FORMAT" if Text is only the fallback of a date
	Bold, Italic, Strike, Code, Mention bool
}

func (p paragraph) String() string {
	var b strings.Builder
	for _, s := range p.Spans {
		b.WriteString(s.Text)
	}
	return b.String()
}

var (
	entities    = strings.NewReplacer("&amp;", "&", "&lt;", "<", "&gt;", ">")
	codeFence   = regexp.MustCompile("(?s)\n?```\n?(.+?)\n?```\n?")
	quoteMark   = regexp.MustCompile(`^(>|&gt;) ?`)
	leadingTag  = regexp.MustCompile(`^<([^<>|\n]+)(?:\|([^<>\n]*))?>`)
	leadingCode = regexp.MustCompile("^`([^`\n]+)`")
)

// format lays out a text object as Slack's client does. name turns a user or channel ID into its name.
func format(t Text, name func(id string) string) []paragraph {
	if t.Type == plainText {
		return []paragraph{{"text", []span{{Text: entities.Replace(t.Text)}}}}
	}
	f := formatter{name}
	var all []paragraph
	done := 0
	for _, at := range codeFence.FindAllStringSubmatchIndex(t.Text, -1) {
		all = append(all, f.prose(t.Text[done:at[0]])...)
		all = append(all, paragraph{"pre", f.inline(t.Text[at[2]:at[3]], span{Code: true})})
		done = at[1]
	}
	return append(all, f.prose(t.Text[done:])...)
}

type formatter struct{ name func(id string) string }

func (f formatter) prose(text string) []paragraph {
	var all []paragraph
	for line := range strings.Lines(text) {
		line = strings.TrimSuffix(line, "\n")
		kind := "text"
		if mark := quoteMark.FindString(line); mark != "" {
			kind, line = "quote", line[len(mark):]
		}
		spans := f.inline(line, span{})
		if last := len(all) - 1; last >= 0 && all[last].Kind == kind {
			all[last].Spans = append(append(all[last].Spans, span{Text: "\n"}), spans...)
		} else {
			all = append(all, paragraph{kind, spans})
		}
	}
	return all
}

func (f formatter) inline(text string, style span) []span {
	var spans []span
	done := 0
	flush := func(end int) {
		if end > done {
			plain := style
			plain.Text = entities.Replace(text[done:end])
			spans = append(spans, plain)
		}
	}
	for i := 0; i < len(text); {
		inner, width := f.markup(text, i, style)
		if width == 0 {
			i++
			continue
		}
		flush(i)
		spans = append(spans, inner...)
		i += width
		done = i
	}
	flush(len(text))
	return spans
}

// markup reads the construct that starts at text[i], and returns its width, or 0 if none does.
func (f formatter) markup(text string, i int, style span) ([]span, int) {
	mark := text[i]
	switch {
	case mark == '<':
		if match := leadingTag.FindStringSubmatch(text[i:]); match != nil {
			return []span{f.tag(match[1], match[2], style)}, len(match[0])
		}
	case style.Code: // only tags are live inside code
	case mark == '`':
		if match := leadingCode.FindStringSubmatch(text[i:]); match != nil {
			style.Code = true
			return f.inline(match[1], style), len(match[0])
		}
	case mark == '*' || mark == '_' || mark == '~':
		if end := closingMark(text, i); end > 0 {
			style.Bold, style.Italic, style.Strike = style.Bold || mark == '*', style.Italic || mark == '_', style.Strike || mark == '~'
			return f.inline(text[i+1:end], style), end + 1 - i
		}
	}
	return nil, 0
}

// closingMark finds the partner of the mark at text[open], or returns 0. Marks count only at the edges of words.
func closingMark(text string, open int) int {
	if before, _ := utf8.DecodeLastRuneInString(text[:open]); inWord(before) || strings.HasPrefix(text[open+1:], " ") {
		return 0
	}
	for i := open + 1; i < len(text); i++ {
		switch text[i] {
		case '<':
			i += max(len(leadingTag.FindString(text[i:]))-1, 0)
		case '`':
			i += max(len(leadingCode.FindString(text[i:]))-1, 0)
		case text[open]:
			if after, _ := utf8.DecodeRuneInString(text[i+1:]); i > open+1 && !inWord(after) {
				return i
			}
		}
	}
	return 0
}

func inWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

func (f formatter) tag(target, label string, s span) span {
	target, label = entities.Replace(target), entities.Replace(label)
	switch {
	case strings.HasPrefix(target, "!date^"):
		s.Text, s.Date = label, strings.TrimPrefix(target, "!date^")
	case target[0] == '@' || target[0] == '#':
		s.Text, s.Mention = target[:1]+f.name(target[1:]), true
	case target[0] == '!':
		handle := cmp.Or(label, strings.TrimPrefix(target[1:], "subteam^"))
		s.Text, s.Mention = "@"+strings.TrimPrefix(handle, "@"), true
	default:
		s.Text, s.Link = cmp.Or(label, target), target
	}
	return s
}
