package command

import (
	"cmp"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rollcall/rollcall/internal/view"
)

// Slash is what is typed in Slack before a command.
const Slash = "/rollout"

// Targets says how a workload is named.
const Targets = "A TARGET is [[cluster/]namespace/][kind/]name, or the start of a rollout's id."

// Parse reads a line from Slack. If the line asks for help, that is returned in place of a request.
func Parse(line string) (request Request, help *view.Message, err error) {
	words, err := Split(line)
	if err != nil || len(words) == 0 {
		return Request{Name: Overview}, nil, err
	}
	root := Tree(Slash, func(_ *cobra.Command, r Request) error {
		request = r
		return nil
	})
	root.CompletionOptions.DisableDefaultCmd = true
	root.SetOut(io.Discard)
	root.SetErr(io.Discard)
	root.SetHelpFunc(func(c *cobra.Command, _ []string) { help = helpFor(c) })
	root.SetHelpCommand(&cobra.Command{Use: "help", Hidden: true, Run: func(_ *cobra.Command, topic []string) {
		c, _, _ := root.Find(topic)
		help = helpFor(c)
	}})
	// A command's name is never one of cobra's own, which start with underscores.
	words[0] = strings.TrimLeft(words[0], "_")
	root.SetArgs(words)
	if _, err := root.ExecuteC(); err != nil {
		return request, nil, Explain(root, words, err)
	}
	return request, help, nil
}

// Explain turns an unknown command into one line with the nearest known one. Other errors pass through.
func Explain(root *cobra.Command, words []string, err error) error {
	if _, _, unknown := root.Find(words); unknown == nil {
		return err
	}
	// Flags may come before the command.
	flags := root.PersistentFlags()
	flags.SetInterspersed(false)
	_ = flags.Parse(words)
	typed := cmp.Or(flags.Arg(0), words[0])
	problem := "there is no command " + typed
	if near := root.SuggestionsFor(typed); len(near) > 0 {
		problem += " (did you mean " + strings.Join(near[:min(len(near), 3)], " or ") + "?)"
	}
	return UsageError{problem, root.Name() + " help"}
}

func helpFor(c *cobra.Command) *view.Message {
	describe := func(code, text string) view.Line { return view.Line{view.Code(code), view.Text("  " + text)} }
	if c.HasParent() {
		m := &view.Message{Title: describe(Slash+" "+c.Use, c.Short)}
		var lines []view.Line
		c.Flags().VisitAll(func(f *pflag.Flag) {
			if value, text := pflag.UnquoteUsage(f); f.Name != "help" {
				lines = append(lines, describe(strings.TrimSpace("--"+f.Name+" "+value), text))
			}
		})
		for example := range strings.Lines(c.Example) {
			lines = append(lines, view.Line{view.Text("Example: "), view.Code(strings.TrimSpace(example))})
		}
		m.Add(lines...)
		m.AddAside(view.Line{view.Text(Targets)})
		return m
	}
	m := &view.Message{Title: view.Line{view.Bold(Slash), view.Text(" follows rollouts, and acts on them")}}
	for _, group := range c.Groups() {
		lines := []view.Line{{view.Bold(group.Title)}}
		for _, s := range specs {
			if s.Group == group.ID {
				lines = append(lines, describe(s.Use, s.Short))
			}
		}
		m.Add(lines...)
	}
	m.AddAside(view.Line{view.Text(Targets + " For a command's flags: "), view.Code(Slash + " help COMMAND")})
	return m
}
