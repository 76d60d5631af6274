package custom

import (
	"regexp"
	"strings"
)

const maxExcerpt = 400

// dump finds where the API server or a controller begins to quote a value or a whole object.
var dump = regexp.MustCompile(`(?i)(?:(?:invalid|unsupported|duplicate) value: |[{]).*`)

// Excerpt returns a controller's message as one short line, up to any value or object that it dumps.
func Excerpt(message string) string {
	line := dump.ReplaceAllString(strings.Join(strings.Fields(message), " "), "…")
	if len(line) > maxExcerpt {
		return strings.ToValidUTF8(line[:maxExcerpt], "") + "…"
	}
	return line
}
