package blocks

import (
	"net/url"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/notify/internal/plain"
)

const (
	ellipsis = "…"
	urlLimit = 1000
)

var (
	entities = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	// Slack has no escape for its formatting marks, so look-alikes stand in for them.
	inCode   = strings.NewReplacer("`", "ˋ")
	inProse  = strings.NewReplacer("`", "ˋ", "*", "∗", "~", "∼")
	inTarget = strings.NewReplacer("|", "%7C", "<", "%3C", ">", "%3E", " ", "%20", "`", "%60", "&", "&amp;")
	// An underscore inside a word starts no italics, and names are full of them.
	openingUnderscore = regexp.MustCompile(`(^|[^\p{L}\p{N}_])_+`)

	userID    = regexp.MustCompile(`^[UW][A-Z0-9_]{1,60}$`)
	groupID   = regexp.MustCompile(`^S[A-Z0-9_]{1,60}$`)
	channelID = regexp.MustCompile(`^[CG][A-Z0-9_]{1,60}$`)
)

// mrkdwn draws a line in at most limit characters, never cutting through markup.
func mrkdwn(line view.Line, limit int) string {
	var out strings.Builder
	for _, s := range line {
		s.Text = plain.Line(plain.Clip(s.Text, 4*limit))
		text, whole := fit(s.Text, limit-1, func(text string) string {
			s.Text = text
			return span(s)
		})
		out.WriteString(text)
		if limit -= size(text); !whole {
			out.WriteString(ellipsis)
			break
		}
	}
	if rest, quoted := strings.CutPrefix(out.String(), "&gt;"); quoted {
		return "›" + rest
	}
	return out.String()
}

// fit draws as much of the start of text as takes at most limit characters, or nearly so.
func fit(text string, limit int, draw func(string) string) (drawn string, whole bool) {
	runes := []rune(text)
	for whole = true; ; whole = false {
		drawn = draw(string(runes))
		n := size(drawn)
		if n <= limit {
			return drawn, whole
		}
		if len(runes) == 0 || limit <= 0 {
			return "", false
		}
		runes = runes[:len(runes)*limit/n]
	}
}

func span(s view.Span) string {
	switch {
	case userID.MatchString(s.Mention):
		return "<@" + s.Mention + ">"
	case groupID.MatchString(s.Mention):
		return "<!subteam^" + s.Mention + ">"
	case channelID.MatchString(s.Mention):
		return "<#" + s.Mention + ">"
	}
	// A mark works only next to the text that it styles.
	core := strings.TrimSpace(s.Text)
	if core == "" {
		return s.Text
	}
	before := s.Text[:len(s.Text)-len(strings.TrimLeftFunc(s.Text, unicode.IsSpace))]
	after := s.Text[len(before)+len(core):]
	switch {
	case linkable(s.URL):
		core = "<" + inTarget.Replace(s.URL) + "|" + prose(strings.ReplaceAll(core, "|", "¦")) + ">"
	case s.Style == view.StyleCode:
		core = "`" + code(core) + "`"
	default:
		core = prose(core)
	}
	if s.Style == view.StyleBold {
		core = "*" + core + "*"
	}
	return before + core + after
}

func linkable(address string) bool {
	u, err := url.Parse(address)
	return err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Host != "" &&
		len(address) <= urlLimit && address == plain.Line(address)
}

func code(text string) string { return entities.Replace(inCode.Replace(text)) }

func prose(text string) string {
	text = openingUnderscore.ReplaceAllStringFunc(text, func(match string) string { return strings.ReplaceAll(match, "_", "ˍ") })
	return entities.Replace(inProse.Replace(text))
}

// size counts text as the strictest of Slack's limits might: in UTF-16, escaped for JSON.
func size(text string) (n int) {
	for _, r := range text {
		n += utf16.RuneLen(r)
		if r == '"' || r == '\\' || r == '\n' {
			n++
		}
	}
	return n
}
