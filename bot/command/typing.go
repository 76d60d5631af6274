package command

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// MaxLine is the longest command line, in bytes.
const MaxLine = 4000

var (
	// Slack writes a link as <address|what was typed>, and escapes three characters.
	slackLink = regexp.MustCompile(`<(?:https?://|mailto:|tel:)[^|<>]*\|([^<>]*)>|<((?:https?://|mailto:)[^|<>]*)>`)
	retyped   = strings.NewReplacer("&lt;", "<", "&gt;", ">", "&amp;", "&", "“", `"`, "”", `"`, "„", `"`, "‘", "'", "’", "'")
	// A quote counts only round a whole word or a flag's value, so "don't" is a word.
	word     = regexp.MustCompile("([-–—]{1,2}[\\w-]+=)?(?:\"([^\"]*)\"|'([^']*)'|`+([^`]*)`+)(?: |$)|([^ ]+)")
	longDash = regexp.MustCompile(`^(?:[–—−]-?|-[–—])([A-Za-z])([A-Za-z]?)`)
)

// Split parts a line from Slack into words, undoing what Slack, phones and
// pasting do to it.
func Split(line string) ([]string, error) {
	if len(line) > MaxLine {
		return nil, fmt.Errorf("a command can be at most %d bytes long, and this has %d", MaxLine, len(line))
	}
	line = retyped.Replace(slackLink.ReplaceAllString(line, "$1$2"))
	line = strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.Is(unicode.Cf, r):
			return -1
		}
		return r
	}, line)
	var words []string
	for _, m := range word.FindAllStringSubmatch(Undress(line), -1) {
		words = append(words, strings.Join(m[1:], ""))
	}
	if len(words) > 0 {
		words[0] = Undress(words[0])
		if first := strings.ToLower(words[0]); first == "/rollout" || first == "rollcall" {
			words = words[1:]
		}
	}
	return Straighten(words), nil
}

// Straighten restores the hyphens of flags that autocorrect made into a long dash.
func Straighten(words []string) []string {
	straight := make([]string, len(words))
	for i, w := range words {
		straight[i] = w
		if m := longDash.FindStringSubmatch(w); m != nil {
			hyphens := "--"
			if m[2] == "" {
				hyphens = "-"
			}
			straight[i] = hyphens + m[1] + m[2] + w[len(m[0]):]
		}
	}
	return straight
}

// Undress takes off the backticks, bold or quotes round a text. A pattern such
// as */shop/* is left as it is.
func Undress(text string) string {
	text = strings.TrimSpace(text)
	for _, pair := range [][2]string{{"```", "```"}, {"`", "`"}, {"**", "**"}, {"*", "*"}, {"“", "”"}, {"‘", "’"}} {
		inner, opens := strings.CutPrefix(text, pair[0])
		inner, closes := strings.CutSuffix(inner, pair[1])
		if opens && closes && inner != "" && inner[0] != '/' && !strings.HasSuffix(inner, "/") && !strings.Contains(inner, pair[0]) {
			return Undress(inner)
		}
	}
	return text
}
