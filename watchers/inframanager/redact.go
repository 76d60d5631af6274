package inframanager

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"cloud.google.com/go/config/apiv1/configpb"
)

// shortValue is the length below which a value is hidden only as a whole word.
const shortValue = 4

// quoted finds what an error quotes. Terraform quotes values that it has derived
// from inputs, which no search for the inputs would find. An apostrophe opens nothing.
var quoted = regexp.MustCompile(`(?s)"((?:[^"\\]|\\.)*)(?:"|\\?$)|\B'(.*?)(?:'\B|$)|` + "`([^`]*)`?")

// redactor takes input values out of the service's own texts.
type redactor struct {
	// values are in lower case.
	values map[string]bool
	// blind is true if some inputs come from other deployments, so their values are unknown.
	blind bool
}

// newRedactor takes earlier revisions too, since an error can quote what is being replaced.
func newRedactor(current *configpb.TerraformBlueprint, revisions []revision) redactor {
	r := redactor{values: map[string]bool{}}
	r.learnBlueprint(current)
	for _, revision := range revisions {
		r.learnBlueprint(revision.GetTerraformBlueprint())
	}
	return r
}

func (r *redactor) learnBlueprint(b *configpb.TerraformBlueprint) {
	r.blind = r.blind || len(b.GetExternalValues()) > 0
	for _, value := range inputs(b) {
		r.learn(value)
	}
	if repo, err := url.Parse(b.GetGitSource().GetRepo()); err == nil {
		password, _ := repo.User.Password()
		r.learn([]any{repo.User.Username(), password, repo.RawQuery})
	}
}

func (r *redactor) learn(value any) {
	var forms []string
	switch v := value.(type) {
	case map[string]any:
		for key, item := range v {
			r.learn([]any{key, item})
		}
	case []any:
		for _, item := range v {
			r.learn(item)
		}
	case bool:
		forms = []string{strconv.FormatBool(v)}
	case float64:
		forms = []string{strconv.FormatFloat(v, 'f', -1, 64), strconv.FormatFloat(v, 'g', -1, 64)}
	case string:
		// Terraform wraps its errors, so each word of a value may come on a line of its own.
		forms = append(strings.Fields(v), strings.Trim(canonical(v), `"`), url.QueryEscape(v), url.PathEscape(v), base64.RawStdEncoding.EncodeToString([]byte(v)))
	}
	for _, form := range forms {
		if form != "" {
			r.values[fold(form)] = true
		}
	}
}

// text returns free text with no input value and nothing quoted, or nothing if that cannot be ensured.
func (r redactor) text(text string) string {
	if r.blind {
		return ""
	}
	return r.hide(text)
}

var instanceKey = regexp.MustCompile(`(?s)\[".*"\]`)

// address returns a resource's address without its keys. The rest of one is code, never an input.
func address(text string) string { return instanceKey.ReplaceAllString(text, "[…]") }

// hide marks everything before it replaces anything, so values that overlap leave nothing behind.
func (r redactor) hide(text string) string {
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
	for value := range r.values {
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
