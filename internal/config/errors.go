package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// place is the path to a value, such as routes[2].match.name. It is empty at the top.
type place string

func (p place) key(name string) place {
	if p == "" {
		return place(name)
	}
	return p + "." + place(name)
}

func (p place) item(i int) place { return p + "[" + place(strconv.Itoa(i)) + "]" }

func (p place) parent() place { return p[:max(strings.LastIndexAny(string(p), ".["), 0)] }

func (p place) String() string {
	if p == "" {
		return "the configuration"
	}
	return string(p)
}

// errorOn returns the one line of every error: FILE:LINE: cause; remedy.
func (c *Config) errorOn(line int, format string, args ...any) error {
	text := strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ")
	return fmt.Errorf("%s:%d: %s", c.File, max(line, 1), strings.Map(printable, text))
}

func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return unicode.ReplacementChar
}

// errorAt is errorOn for the line of a place, or of the nearest one around it that was written.
func (c *Config) errorAt(p place, format string, args ...any) error {
	for p != "" && !c.has(p) {
		p = p.parent()
	}
	return c.errorOn(c.lines[p], format, args...)
}

// has reports whether the file gives a value for p.
func (c *Config) has(p place) bool { return c.lines[p] != 0 }

// quote shows a value from the file, short and on one line.
func quote(text string) string { return fmt.Sprintf("%.60q", text) }

// oneOf is the remedy for a word that is not among the choices.
func oneOf(word string, choices []string) string {
	word = strings.ToLower(word[:min(len(word), 60)])
	distance := func(choice string) int { return levenshtein.ComputeDistance(word, strings.ToLower(choice)) }
	if len(choices) > 0 {
		nearest := slices.MinFunc(choices, func(a, b string) int { return distance(a) - distance(b) })
		if distance(nearest) <= max(len(nearest)/3, 2) {
			return fmt.Sprintf("did you mean %q?", nearest)
		}
	}
	return "use one of " + strings.Join(choices, ", ")
}
