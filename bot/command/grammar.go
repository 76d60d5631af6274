package command

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

func init() { cobra.EnableCaseInsensitive = true }

// The groups of commands in help.
const (
	Looking = "look"
	Acting  = "act"
)

const (
	defaultLimit = 15
	// MaxLimit is the most rows on one page.
	MaxLimit = 200
)

// Runner carries out a parsed request.
type Runner func(*cobra.Command, Request) error

// Tree returns the commands that Slack and the terminal share, under a root of the given name.
func Tree(name string, run Runner) *cobra.Command {
	root := &cobra.Command{Use: name, SilenceErrors: true, SilenceUsage: true, SuggestionsMinimumDistance: 2}
	root.AddGroup(&cobra.Group{ID: Looking, Title: "Look:"}, &cobra.Group{ID: Acting, Title: "Act (each shows a preview first):"})
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, flag string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ToLower(flag))
	})
	root.SetFlagErrorFunc(func(c *cobra.Command, err error) error { return usage(c, err.Error()) })
	for _, s := range specs {
		root.AddCommand(s.Build(name, run))
	}
	return root
}

// Spec describes one command.
type Spec struct {
	// Use is the command's name and its arguments. One in brackets is optional.
	Use, Group, Short string
	Aliases, Examples []string
	Flags             []Flags
}

// Flags binds some of a command's flags to its request.
type Flags func(*pflag.FlagSet, *Request)

var specs = []Spec{
	{Use: "list", Group: Looking, Short: "Show each workload's latest rollout, in flight and failing first", Aliases: []string{"ls"},
		Examples: []string{"list --cluster prod --state failing", "list --since 30m"}, Flags: []Flags{filterFlags, sinceFlag(0, "list every rollout of the last `DURATION`, such as 30m"), pageFlags, OutputFlags}},
	{Use: "status TARGET", Group: Looking, Short: "Show where a rollout stands, and why",
		Examples: []string{"status checkout", "status prod/shop/deploy/checkout --verbose"}, Flags: []Flags{verboseFlag, OutputFlags}},
	{Use: "history TARGET", Group: Looking, Short: "Show a workload's rollouts, newest first",
		Examples: []string{"history checkout --page 2"}, Flags: []Flags{pageFlags, OutputFlags}},
	{Use: "diff TARGET", Group: Looking, Short: "Show all that a rollout changed", Examples: []string{"diff checkout"}, Flags: []Flags{OutputFlags}},
	{Use: "logs TARGET", Group: Looking, Short: "Show the last lines of a failed instance", Examples: []string{"logs checkout"}},
	{Use: "stats [SCOPE]", Group: Looking, Short: "Show how often and how well changes are delivered", Examples: []string{"stats prod/shop --since 7d"},
		Flags: []Flags{sinceFlag(30*24*time.Hour, "the period, such as 7d (`DURATION`, 30d by default)"), OutputFlags, csvFlag}},
	{Use: "audit [TARGET]", Group: Looking, Short: "Show who tried what, and what came of it", Examples: []string{"audit checkout"}, Flags: []Flags{pageFlags, OutputFlags}},

	action(watchers.Rollback, "Return to the last good revision", []string{"undo", "revert"}, "rollback checkout --to 12", func(f *pflag.FlagSet, r *Request) {
		f.StringVar(&r.To, "to", "", "the `REVISION` to restore, in place of the last good one")
	}),
	action(watchers.Promote, "Promote healthy canaries", nil, "promote billing --group api", func(f *pflag.FlagSet, r *Request) {
		f.StringVar(&r.Group, "group", "", "promote only this `GROUP`")
	}),
	action(watchers.Pause, "Hold a rollout where it is", nil, `pause checkout --reason "errors are up"`),
	action(watchers.Resume, "Let a paused rollout go on", []string{"unpause"}, "resume checkout"),
	action(watchers.Restart, "Replace every instance with a fresh one", nil, "restart checkout"),
	action(watchers.Abort, "Give up on a rollout", nil, "abort billing"),
	{Use: "freeze [SCOPE] [REASON]...", Group: Acting, Short: "Flag rollouts and refuse promotions and restarts for a time; alone, list freezes",
		Examples: []string{"freeze prod/shop-* --for 2h sale starts"}, Flags: []Flags{forFlag, reasonFlag, OutputFlags}},
	{Use: "unfreeze SCOPE", Group: Acting, Short: "Lift the freezes within a scope", Examples: []string{"unfreeze prod"}, Flags: []Flags{reasonFlag}},
	planSpec,

	{Use: "confirm PREVIEW"},
	{Use: "cancel PREVIEW"},
}

func action(verb watchers.Verb, short string, aliases []string, example string, flags ...Flags) Spec {
	return Spec{Use: string(verb) + " TARGET", Group: Acting, Short: short, Aliases: aliases, Examples: []string{example}, Flags: append(flags, reasonFlag)}
}

// Build makes the command. program is what is typed before it.
func (s Spec) Build(program string, run Runner) *cobra.Command {
	c := &cobra.Command{Use: s.Use, GroupID: s.Group, Short: s.Short, Aliases: s.Aliases, Hidden: s.Short == ""}
	for _, example := range s.Examples {
		c.Example += "  " + program + " " + example + "\n"
	}
	c.Example = strings.TrimSuffix(c.Example, "\n")
	request := Request{Name: Name(c.Name())}
	for _, bind := range s.Flags {
		bind(c.Flags(), &request)
	}
	c.RunE = func(c *cobra.Command, args []string) error {
		if err := request.take(strings.Fields(s.Use)[1:], args); err != nil {
			return usage(c, err.Error())
		}
		return run(c, request)
	}
	return c
}

// take fills in the arguments and checks the request as a whole.
func (r *Request) take(wanted, args []string) error {
	if r.Name == Plan {
		return r.takePlan(args)
	}
	takesRest := len(wanted) > 0 && strings.HasSuffix(wanted[len(wanted)-1], "...")
	switch {
	case len(args) > len(wanted) && !takesRest:
		return fmt.Errorf("%q is one word too many", args[len(wanted)])
	case len(wanted) > 0 && wanted[0][0] != '[' && (len(args) == 0 || args[0] == ""):
		return fmt.Errorf("%s needs a %s", r.Name, wanted[0])
	case len(args) > 0:
		r.Target = Undress(args[0])
	}
	if takesRest && len(args) > 1 {
		r.Reason = strings.TrimSpace(strings.Join(args[1:], " ") + " " + r.Reason)
	}
	r.To = strings.TrimLeft(Undress(r.To), "#")
	return r.Check()
}

// Check reports what is wrong with a request, however it was made.
func (r Request) Check() error {
	const maxText = 1000
	paged := r.Name == List || r.Name == History || r.Name == Audit
	switch {
	case len(r.Target) > maxText || len(r.Reason) > maxText:
		return fmt.Errorf("a target or reason can be at most %d bytes long", maxText)
	case paged && (r.Page < 1 || r.Page > 1e6):
		return errors.New("--page counts from 1")
	case paged && (r.Limit < 1 || r.Limit > MaxLimit):
		return fmt.Errorf("--limit is from 1 to %d", MaxLimit)
	case r.Since < 0 || r.Since > 10*365*24*time.Hour || r.Name == Stats && r.Since < time.Second:
		return errors.New("--since is from 1s to 3650d")
	case r.Name == Freeze && r.Target == "" && r.For != 0:
		return errors.New("freeze needs a SCOPE, such as prod, prod/shop or *")
	case r.Name == Freeze && r.Target != "" && r.For <= 0:
		return errors.New("freeze needs --for, such as --for 2h")
	case r.Name == Freeze && r.Target != "" && r.Reason == "":
		return errors.New("freeze needs a REASON, which is shown to whoever runs into it")
	}
	return r.Output.check()
}

// UsageError is a command that could not be understood.
type UsageError struct{ Problem, Usage string }

func (e UsageError) Error() string { return e.Problem + "; usage: " + e.Usage }

func usage(c *cobra.Command, problem string) error {
	use := c.UseLine()
	if example, _, _ := strings.Cut(c.Example, "\n"); example != "" {
		use += ", as in " + strings.TrimSpace(example)
	}
	return UsageError{problem, use}
}

func verboseFlag(f *pflag.FlagSet, r *Request) {
	f.BoolVarP(&r.Verbose, "verbose", "v", false, "add pods or allocations, and full ids")
}

func reasonFlag(f *pflag.FlagSet, r *Request) {
	f.StringVar(&r.Reason, "reason", "", "`WHY`, for the thread and the audit record")
}

func pageFlags(f *pflag.FlagSet, r *Request) {
	f.IntVar(&r.Page, "page", 1, "show page `N`")
	f.IntVar(&r.Limit, "limit", defaultLimit, "`N` rows to a page")
}

func forFlag(f *pflag.FlagSet, r *Request) {
	durationFlag(f, &r.For, "for", "how long, such as 2h or 3d (`DURATION`)")
}

func sinceFlag(fallback time.Duration, usage string) Flags {
	return func(f *pflag.FlagSet, r *Request) {
		r.Since = fallback
		durationFlag(f, &r.Since, "since", usage)
	}
}

func durationFlag(f *pflag.FlagSet, into *time.Duration, name, usage string) {
	f.Func(name, usage, func(text string) (err error) {
		*into, err = config.ParseDuration(strings.ToLower(text))
		return err
	})
}

func filterFlags(f *pflag.FlagSet, r *Request) {
	f.StringVarP(&r.Cluster, "cluster", "c", "", "only clusters that match `PATTERN`")
	f.StringVarP(&r.Namespace, "namespace", "n", "", "only namespaces that match `PATTERN`")
	f.BoolVarP(&r.All, "all", "a", false, "add workloads that have not rolled out since rollcall first saw them")
	f.Func("state", "only these `STATES`, separated by commas", func(text string) error {
		for word := range strings.SplitSeq(strings.ToLower(text), ",") {
			state := rollout.State(strings.ReplaceAll(strings.TrimSpace(word), "-", "_"))
			if !slices.Contains(rollout.States(), state) {
				return fmt.Errorf("the states are %v", rollout.States())
			}
			r.States = append(r.States, state)
		}
		return nil
	})
}
