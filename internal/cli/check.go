package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rollcall/rollcall/bot"
	"github.com/rollcall/rollcall/bot/command"
	"github.com/rollcall/rollcall/internal/checkup"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/notify"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

var marks = map[checkup.Grade]string{checkup.Good: "✓", checkup.Note: "·", checkup.Fault: "✗"}

// sample is a rollout described on the command line, for trying routes.
type sample struct {
	target      string
	labels      map[string]string
	preferences map[string]string
}

func (a *App) checkCommand() *cobra.Command {
	var frozen string
	var route sample
	var offline bool
	return command.Spec{
		Use: "check", Group: running, Short: "Try the configuration, each cluster, NATS and Slack; or a route, or a freeze",
		Examples: []string{"check --config rollcall.yaml", "check --route prod/shop/deployment/checkout --label team=payments", "check --frozen prod/shop/checkout"},
		Flags: []command.Flags{func(f *pflag.FlagSet, _ *command.Request) {
			f.BoolVar(&offline, "offline", false, "check the file alone")
			f.StringVar(&frozen, "frozen", "", "exit 1 if a freeze covers `TARGET`; asks the running serve")
			f.StringVar(&route.target, "route", "", "show where rollouts of `TARGET` would go, offline")
			f.StringToStringVar(&route.labels, "label", nil, "with --route, a label of the workload, as `KEY=VALUE`")
			f.StringToStringVar(&route.preferences, "prefer", nil, "with --route, the workload's own channel or mute, as `KEY=VALUE`")
		}},
	}.Build(program, func(c *cobra.Command, _ command.Request) error {
		if c.Flags().Changed("frozen") {
			return a.remote(c, command.Request{Name: command.Frozen, Target: frozen})
		}
		cfg, err := a.load()
		switch {
		case err != nil:
			return err
		case c.Flags().Changed("route"):
			return a.checkRoute(cfg, route)
		}
		findings := []checkup.Finding{{Subject: "configuration", Text: cmp.Or(cfg.File, "no file, so the defaults")}}
		if !offline {
			findings = append(findings, checkup.Run(c.Context(), cfg)...)
		}
		for _, f := range findings {
			a.show(a.Out, view.Message{Title: view.Line{view.Text(marks[f.Grade] + " "), view.Bold(f.Subject), view.Text(": " + f.Text)}})
		}
		if checkup.Worst(findings) == checkup.Fault {
			a.status = bot.Failed
		}
		return nil
	})
}

func (a *App) checkRoute(cfg *config.Config, s sample) error {
	w, err := sampleWorkload(cfg, cfg.Kinds(a.Drivers), s.target)
	if err != nil {
		return err
	}
	preferences := watchers.Lookup(func(key string) string { return s.preferences[key] }).Preferences()
	router := notify.NewRouter(cfg)
	m := view.Say("Rollouts of %s go to:", w)
	table := [][]string{{"ON REACHING", "CHANNELS", "WEBHOOKS"}}
	var reasons []string
	for _, state := range rollout.States() {
		to := router.Route(rollout.Rollout{Workload: w, Labels: s.labels, State: state}, preferences)
		var channels []string
		for _, c := range to.Channels {
			if state.Bad() && len(c.Mentions) > 0 {
				c.Name += " (calling " + strings.Join(c.Mentions, ", ") + ")"
			}
			channels = append(channels, c.Name)
		}
		table = append(table, []string{string(state), cmp.Or(strings.Join(channels, ", "), "-"), cmp.Or(strings.Join(to.Webhooks, ", "), "-")})
		reasons = notify.Union(reasons, to.Reasons)
	}
	m.AddTable(table)
	for _, reason := range reasons {
		m.AddAside(view.Line{view.Text(reason)})
	}
	a.show(a.Out, m)
	return nil
}

// sampleWorkload reads a target with no cluster to ask. It takes the cluster
// from the configuration if there is only one, and needs a kind only if a route does.
func sampleWorkload(cfg *config.Config, kinds map[string]string, target string) (w rollout.Workload, err error) {
	parts := strings.Split(target, "/")
	take := func() (last string) {
		if n := len(parts) - 1; n >= 0 {
			last, parts = parts[n], parts[:n]
		}
		return last
	}
	w.Name = take()
	if n := len(parts); n > 0 && kinds[strings.ToLower(parts[n-1])] != "" {
		w.Kind = kinds[strings.ToLower(take())]
	}
	w.Namespace = take()
	if w.Cluster = strings.Join(parts, "/"); w.Cluster == "" && len(cfg.Clusters) == 1 {
		w.Cluster = cfg.Clusters[0].Name
	}
	needsKind := false
	for _, route := range cfg.Routes {
		needsKind = needsKind || len(route.Match.Kind) > 0
	}
	if w.Cluster == "" || w.Namespace == "" || w.Name == "" || w.Kind == "" && needsKind {
		return w, command.UsageError{Problem: fmt.Sprintf("offline, %q does not say enough to choose a route", target), Usage: "rollcall check --route CLUSTER/NAMESPACE/KIND/NAME"}
	}
	w.Kind = cmp.Or(w.Kind, "*")
	return w, nil
}
