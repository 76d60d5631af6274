package config

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// The limits of a file. Values and depth are counted with aliases expanded.
const (
	maxFileSize = 1 << 20
	maxValues   = 200_000
	maxDepth    = 32
)

var (
	syntaxError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)$`)
	// unquoted finds the two characters that people most need and YAML most reserves.
	unquoted     = regexp.MustCompile(`(?m)^[^#"'\n]*?(?:[\[,] *(#[\w-]+)|[\[,:-] *(\*)(?:[^\w]|$))`)
	noBreakSpace = regexp.MustCompile(`(?m)^[ \w-]*:?\x{A0}`)
	tokenPrefix  = regexp.MustCompile(`\b(xox[abeprs]-|xapp-|whsec_)\w`)
)

// parse returns the file's one document, or nil if it has none.
func (c *Config) parse(text []byte) (root *yaml.Node, err error) {
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, c.explainSyntax(text, err)
		case isNull(document.Content[0]):
			continue
		case root != nil:
			return nil, c.errorOn(document.Line, "a second YAML document begins here; merge the two into one")
		}
		root = document.Content[0]
		budget := maxValues
		if err := c.inspect(root, root.Line, 0, &budget); err != nil {
			return nil, err
		}
	}
}

func (c *Config) explainSyntax(text []byte, err error) error {
	lineAt := func(offset int) int { return 1 + bytes.Count(text[:max(offset, 0)], []byte("\n")) }
	if at := unquoted.FindSubmatchIndex(text); at != nil {
		start, end := max(at[2], at[4]), max(at[3], at[5])
		return c.errorOn(lineAt(start), "YAML gives %q a meaning of its own here; put the value in quotes, as in %s", text[start], quote(string(text[start:end])))
	}
	if at := noBreakSpace.FindIndex(text); at != nil {
		return c.errorOn(lineAt(at[0]), "this line has a no-break space, as pasted from a web page; type an ordinary space in its place")
	}
	line, cause := 1, err.Error()
	if parts := syntaxError.FindStringSubmatch(cause); parts != nil {
		line, _ = strconv.Atoi(parts[1])
		cause = parts[2]
	}
	remedy := "check the indentation, quotes and brackets from here on"
	switch {
	case bytes.HasPrefix(text, []byte("```")):
		remedy = "remove the ``` lines around it"
	case strings.Contains(cause, "UTF-"), strings.Contains(cause, "control characters"):
		remedy, line = "save the file as UTF-8 text", lineAt(bytes.IndexRune(text, utf8.RuneError))
	case strings.Contains(cause, "cannot start any token"), strings.Contains(cause, "tab character"):
		remedy = "indent with spaces, not tabs, and quote a value that begins with @, ` or %"
	case strings.HasPrefix(cause, "unknown anchor '"):
		name := strings.Split(cause, "'")[1]
		remedy, line = "quote a pattern that begins with *", lineAt(bytes.Index(text, []byte("*"+name)))
	}
	return c.errorOn(line, "not valid YAML: %.100s; %s", cause, remedy)
}

// inspect refuses what no part of a configuration may hold. It follows aliases,
// so everything after it can do so freely.
func (c *Config) inspect(node *yaml.Node, line, depth int, budget *int) error {
	line = max(line, node.Line)
	*budget--
	switch {
	case *budget < 0:
		return c.errorOn(line, "the file expands to more than %d values; use fewer aliases", maxValues)
	case depth > maxDepth:
		return c.errorOn(line, "values nest more than %d deep; remove the extra levels, or the alias that contains itself", maxDepth)
	case node.Kind == yaml.AliasNode:
		return c.inspect(node.Alias, line, depth+1, budget)
	case tokenPrefix.MatchString(node.Value):
		return c.errorOn(line, "a secret is written here; %s", keepSecrets)
	case !strings.HasPrefix(node.ShortTag(), "!!"):
		return c.errorOn(line, "YAML reads %s as a tag, and rollcall has none; quote the value or remove the tag", quote(node.Tag))
	}
	for _, child := range node.Content {
		if err := c.inspect(child, line, depth+1, budget); err != nil {
			return err
		}
	}
	return nil
}

const keepSecrets = "move it to an environment variable or a file of its own, as docs/configuration.md shows"

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// pair is one key of a mapping.
type pair struct {
	name       string
	key, value *yaml.Node
}

// pairs lists a mapping's keys, with those that << merges in and it does not override.
func (c *Config) pairs(node *yaml.Node, at place) ([]pair, error) {
	if node = resolve(node); node.Kind != yaml.MappingNode {
		return nil, c.wrongType(node, at, "a section of keys", "write each as key: value, with a space after the colon")
	}
	var own, merged []pair
	lines := map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		key, value := resolve(node.Content[i]), node.Content[i+1]
		name := strings.TrimSpace(key.Value)
		if key.Kind != yaml.ScalarNode {
			return nil, c.errorOn(key.Line, "a key in %s is not a word; check the braces, and fill in any {{ template }}", at)
		}
		if first, again := lines[name]; again {
			return nil, c.errorOn(key.Line, "%s is already set on line %d; merge the two, or remove one", quote(name), first)
		}
		lines[name] = key.Line
		if key.ShortTag() != "!!merge" {
			own = append(own, pair{name, key, value})
			continue
		}
		for _, source := range items(value) {
			more, err := c.pairs(source, at)
			if err != nil {
				return nil, err
			}
			merged = append(merged, more...)
		}
	}
	for _, p := range merged {
		if lines[p.name] == 0 {
			own, lines[p.name] = append(own, p), p.key.Line
		}
	}
	return own, nil
}

// items takes anything but a list for a list of one.
func items(node *yaml.Node) []*yaml.Node {
	if list := resolve(node); list.Kind == yaml.SequenceNode {
		return list.Content
	}
	return []*yaml.Node{node}
}

func (c *Config) wrongType(node *yaml.Node, at place, want, remedy string) error {
	found := "a single value"
	switch node.Kind {
	case yaml.SequenceNode:
		found = "a list"
	case yaml.MappingNode:
		found = "a section of keys"
	}
	return c.errorOn(node.Line, "%s must be %s, not %s; %s", at, want, found, remedy)
}
