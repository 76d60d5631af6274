// Package cli is the terminal's front end to rollcall.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/rollcall/rollcall/bot"
	"github.com/rollcall/rollcall/bot/command"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/service"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/notify/terminal"
	"github.com/rollcall/rollcall/watchers"
)

const (
	program = "rollcall"
	running = "run"
)

// App is one run of the program.
type App struct {
	Drivers  []watchers.Driver
	In       io.Reader
	Out, Err io.Writer

	configFile string
	yes        bool
	status     bot.Status
}

// Run carries out a command line and returns the exit status.
func (a *App) Run(ctx context.Context, args []string) int {
	args = command.Straighten(args)
	root := a.tree()
	root.SetArgs(args)
	if err := root.ExecuteContext(ctx); err != nil {
		err = command.Explain(root, args, err)
		a.show(a.Err, view.Say("%s: %s", program, err))
		a.status = statusOf(err)
	}
	return int(a.status)
}

func statusOf(err error) bot.Status {
	switch {
	case errors.As(err, &command.UsageError{}), errors.As(err, &service.SetupError{}):
		return bot.BadUsage
	case errors.As(err, &timedOut{}):
		return bot.TimedOut
	}
	return bot.Failed
}

func (a *App) tree() *cobra.Command {
	root := command.Tree(program, a.remote)
	root.Long = "rollcall follows Kubernetes and Nomad rollouts, keeps one Slack thread for each, and rolls back safely.\n\n" + command.Targets
	root.SetOut(a.Out)
	root.SetErr(a.Err)
	root.PersistentFlags().StringVar(&a.configFile, "config", os.Getenv("ROLLCALL_CONFIG"), "the configuration `FILE`, or set ROLLCALL_CONFIG; with none, the kubeconfig and NOMAD_ADDR are used")
	root.AddGroup(&cobra.Group{ID: running, Title: "Run:"})
	root.AddCommand(a.waitCommand(), a.serveCommand(), a.checkCommand(), a.manifestCommand(), a.versionCommand())
	for _, c := range root.Commands() {
		if c.GroupID == command.Acting {
			c.Flags().BoolVarP(&a.yes, "yes", "y", false, "do not ask before acting")
		}
		if c.GroupID != running {
			c.ValidArgsFunction = a.completeTarget
		}
	}
	return root
}

func (a *App) serveCommand() *cobra.Command {
	return command.Spec{
		Use: "serve", Group: running, Short: "Watch clusters, publish on NATS, and keep Slack or this terminal up to date",
		Examples: []string{"serve", "serve --config rollcall.yaml"},
	}.Build(program, func(c *cobra.Command, _ command.Request) error {
		cfg, err := a.load()
		if err != nil {
			return err
		}
		return service.Serve(c.Context(), service.Options{Config: cfg, Drivers: a.Drivers, Log: a.logger(cfg.Log)}, service.Terminal{Out: a.Out, Colour: colour(a.Out)})
	})
}

func (a *App) versionCommand() *cobra.Command {
	return command.Spec{Use: "version", Group: running, Short: "Print the version"}.Build(program, func(*cobra.Command, command.Request) error {
		info, ok := debug.ReadBuildInfo()
		if !ok {
			return errors.New("this binary holds no build information")
		}
		_, err := fmt.Fprintln(a.Out, program, info.Main.Version, info.GoVersion)
		return err
	})
}

func (a *App) load() (*config.Config, error) {
	cfg, err := config.Load(a.configFile, a.Drivers)
	if err != nil {
		return nil, service.SetupError{Err: err}
	}
	return cfg, nil
}

func (a *App) logger(settings config.Log) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(settings.Level)) // Checked with the configuration.
	if settings.Format == "json" {
		return slog.New(slog.NewJSONHandler(a.Err, &slog.HandlerOptions{Level: level}))
	}
	return slog.New(slog.NewTextHandler(a.Err, &slog.HandlerOptions{Level: level}))
}

// show has nowhere to report a closed terminal, so it does not.
func (a *App) show(w io.Writer, m view.Message) { _ = terminal.Render(w, m, colour(w)) }

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
}

func colour(w io.Writer) bool { return isTerminal(w) && os.Getenv("NO_COLOR") == "" }
