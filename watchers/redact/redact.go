// Package redact takes values that may be secret out of a platform's own messages.
package redact

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// shortValue is the length below which a value is hidden only as a whole word.
const shortValue = 4

// quoted finds what an error quotes. That may have been derived
// from inputs, which no search for the inputs would find. An apostrophe opens nothing.
var quoted = regexp.MustCompile(`(?s)"((?:[^"\\]|\\.)*)(?:"|\\?$)|\B'(.*?)(?:'\B|$)|` + "`([^`]*)`?")

// Values are what must not come out, in lower case.
type Values map[string]bool

// Learn adds a value as decoded from JSON, in each form in which a text may hold it.
func (known Values) Learn(value any) {
	var forms []string
	switch v := value.(type) {
	case map[string]any:
		for key, item := range v {
			known.Learn([]any{key, item})
		}
	case []any:
		for _, item := range v {
			known.Learn(item)
		}
	case bool:
		forms = []string{strconv.FormatBool(v)}
	case float64:
		forms = []string{strconv.FormatFloat(v, 'f', -1, 64), strconv.FormatFloat(v, 'g', -1, 64)}
	case string:
		escaped, _ := json.Marshal(v) // A string always encodes.
		// Errors get wrapped, so each word of a value may come on a line of its own.
		forms = append(strings.Fields(v), strings.Trim(string(escaped), `"`), url.QueryEscape(v), url.PathEscape(v), base64.RawStdEncoding.EncodeToString([]byte(v)))
	}
	for _, form := range forms {
		if form != "" {
			known[fold(form)] = true
		}
	}
}

// Hide returns text without the values, and without anything that it quotes. It marks
// everything before it replaces anything, so values that overlap leave nothing behind.
func (known Values) Hide(text string) string {
	text = strings.ToValidUTF8(text, "")
	hidden, lower := make([]bool, len(text)), fold(text)
	mark := func(from, to int) {
		for i := from; i < to; i++ {
			hidden[i] = true
		}
	}
	for _, match := range quoted.FindAllStringSubmatchIndex(text, -1) {
		for group := 2; group < len(match); group += 2 {
			mark(match[group], match[group+1])
		}
	}
	for value := range known {
		for from := 0; ; from++ {
			found := strings.Index(lower[from:], value)
			if found < 0 {
				break
			}
			from += found
			if to := from + len(value); len(value) >= shortValue || !inWord(lower, from-1) && !inWord(lower, to) {
				mark(from, to)
			}
		}
	}
	var kept strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			kept.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			kept.WriteString("…")
		}
	}
	return kept.String()
}

func inWord(lower string, i int) bool {
	return i >= 0 && i < len(lower) && ('a' <= lower[i] && lower[i] <= 'z' || '0' <= lower[i] && lower[i] <= '9')
}

// fold lowers the case of text and keeps every offset.
func fold(text string) string {
	return strings.Map(func(r rune) rune {
		if lower := unicode.ToLower(r); utf8.RuneLen(lower) == utf8.RuneLen(r) {
			return lower
		}
		return r
	}, text)
}
