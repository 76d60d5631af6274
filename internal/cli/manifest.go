package cli

import (
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rollcall/rollcall/bot/command"
	"github.com/rollcall/rollcall/notify/slack"
)

func (a *App) manifestCommand() *cobra.Command {
	var baseURL string
	var pictures bool
	return command.Spec{
		Use: "manifest", Group: running, Short: "Print the Slack app's manifest, with the least scopes that the configuration needs",
		Examples: []string{"manifest", "manifest --config rollcall.yaml --url https://rollcall.example.com"},
		Flags: []command.Flags{func(f *pflag.FlagSet, _ *command.Request) {
			f.StringVar(&baseURL, "url", "", "take commands by HTTP at this public `ADDRESS`, in place of Socket Mode")
			f.BoolVar(&pictures, "pictures", false, "let stats draw its chart as a picture, which needs the scope files:write")
		}},
	}.Build(program, func(c *cobra.Command, _ command.Request) error {
		if baseURL != "" && !strings.HasPrefix(baseURL, "https://") {
			return command.UsageError{Problem: "Slack needs --url to begin with https://", Usage: c.UseLine()}
		}
		cfg, err := a.load()
		if err != nil {
			return err
		}
		out := json.NewEncoder(a.Out)
		out.SetIndent("", "  ")
		return out.Encode(slack.Manifest(slack.Scopes(cfg, pictures), baseURL))
	})
}
