package command

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"text/template"
	"text/template/parse"

	"github.com/spf13/pflag"

	"github.com/rollcall/rollcall/internal/stats"
	"github.com/rollcall/rollcall/rollout"
)

// Output is how an answer is wanted, if not as a message.
type Output struct {
	JSON     bool
	Template string
	// CSV is only for statistics.
	CSV bool
}

// OutputFlags binds --json and --template.
func OutputFlags(f *pflag.FlagSet, r *Request) {
	f.BoolVar(&r.Output.JSON, "json", false, "answer in JSON")
	f.StringVar(&r.Output.Template, "template", "", "answer by a Go template over the JSON, such as '{{.state}}' (`TEXT`)")
}

func csvFlag(f *pflag.FlagSet, r *Request) {
	f.BoolVar(&r.Output.CSV, "csv", false, "answer in CSV, with a row for each workload")
}

// Wanted reports whether the answer's data is wanted in place of its message.
func (o Output) Wanted() bool { return o.JSON || o.CSV || o.Template != "" }

func (o Output) check() error {
	if o.JSON && o.CSV || (o.JSON || o.CSV) && o.Template != "" {
		return errors.New("--json, --csv and --template exclude each other")
	}
	_, err := o.parse()
	return err
}

// Format writes data as was asked.
func (o Output) Format(data json.RawMessage) (string, error) {
	if o.JSON {
		var indented bytes.Buffer
		err := json.Indent(&indented, data, "", "  ")
		return indented.String(), err
	}
	if o.CSV {
		var report stats.Report
		err := json.Unmarshal(data, &report)
		return report.CSV(), err
	}
	var value any
	if err := json.Unmarshal(data, &value); err != nil {
		return "", err
	}
	addOmitted(value)
	t, err := o.parse()
	if err != nil {
		return "", err
	}
	var out meter
	if err := t.Execute(&out, value); err != nil {
		return "", fmt.Errorf("%w; --json shows the fields that there are", err)
	}
	return out.String(), nil
}

// addOmitted gives a rollout its absent fields, so that {{with .cause}} works
// while a misspelt field is still an error.
func addOmitted(value any) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			addOmitted(item)
		}
	case map[string]any:
		for field := range reflect.TypeFor[rollout.Rollout]().Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); v[name] == nil {
				v[name] = ""
			}
		}
	}
}

// Anyone in Slack can send a template, so its steps and its output are bounded.
const (
	maxSteps  = 200_000
	maxOutput = 1 << 20
)

var errTooMuch = errors.New("the template does too much: the limits are 200,000 steps and 1 MiB")

func (o Output) parse() (*template.Template, error) {
	made := 0
	bound := func(f func(...any) string) func(...any) (string, error) {
		return func(args ...any) (string, error) {
			text := f(args...)
			if made += len(text); made > maxOutput {
				return "", errTooMuch
			}
			return text, nil
		}
	}
	t, err := template.New("--template").Option("missingkey=error").Funcs(template.FuncMap{
		"print": bound(fmt.Sprint), "println": bound(fmt.Sprintln), "html": bound(template.HTMLEscaper),
		"js": bound(template.JSEscaper), "urlquery": bound(template.URLQueryEscaper),
		"printf": func(format string, args ...any) (string, error) {
			if lavishFormat.MatchString(format) {
				return "", errTooMuch
			}
			return bound(func(args ...any) string { return fmt.Sprintf(format, args...) })(args...)
		},
	}).Parse(o.Template)
	if err != nil {
		return nil, err
	}
	return t, countSteps(t.Root)
}

// lavishFormat finds the widths and repeated arguments with which one printf can make gigabytes.
var lavishFormat = regexp.MustCompile(`%[-+# 0-9.]*(\d{4}|[*\[])`)

// countSteps puts an empty write in every block, so that the meter sees loops that print nothing.
// It refuses calls of templates, since an error unwinds a deep recursion in quadratic time.
func countSteps(list *parse.ListNode) error {
	if list == nil {
		return nil
	}
	for _, node := range list.Nodes {
		var branch parse.BranchNode
		switch n := node.(type) {
		case *parse.IfNode:
			branch = n.BranchNode
		case *parse.WithNode:
			branch = n.BranchNode
		case *parse.RangeNode:
			branch = n.BranchNode
		case *parse.TemplateNode:
			return errors.New("--template cannot call other templates")
		}
		if err := cmp.Or(countSteps(branch.List), countSteps(branch.ElseList)); err != nil {
			return err
		}
	}
	list.Nodes = append([]parse.Node{&parse.TextNode{NodeType: parse.NodeText}}, list.Nodes...)
	return nil
}

type meter struct {
	strings.Builder
	steps int
}

func (m *meter) Write(p []byte) (int, error) {
	if m.steps++; m.steps > maxSteps || m.Len()+len(p) > maxOutput {
		return 0, errTooMuch
	}
	return m.Builder.Write(p)
}
