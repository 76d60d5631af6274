package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall/rollcall/bot"
	"github.com/rollcall/rollcall/bot/command"
	"github.com/rollcall/rollcall/internal/view"
)

// remote runs one of the commands that Slack has too.
func (a *App) remote(c *cobra.Command, r command.Request) error {
	ctx := c.Context()
	l, err := a.connect()
	if err != nil {
		return err
	}
	defer l.close()
	reply, err := l.send(ctx, r, nil)
	answers := bufio.NewReader(a.In)
	// A workload that has moved gives a fresh preview. --yes was not said of that one.
	for err == nil && reply.Preview != "" && (reply.Status == bot.Done || !a.yes) {
		a.show(a.Out, reply.Message)
		decision := command.Request{Name: command.Confirm, Target: reply.Preview}
		if !a.yes && !a.agrees(ctx, answers) {
			decision.Name = command.Cancel
			_, _ = l.send(context.WithoutCancel(ctx), decision, nil) // If this is lost, the preview expires.
			return errors.New("not confirmed, so nothing was changed; answer yes, or pass --yes")
		}
		reply, err = l.send(ctx, decision, nil)
		if err != nil {
			err = fmt.Errorf("%w; `rollcall audit` shows whether it took effect", err)
		}
	}
	if err != nil {
		return err
	}
	if reply.Cursor != nil && !r.Detach {
		a.show(a.Err, reply.Message)
		return a.follow(ctx, command.Request{Name: command.Wait, Output: r.Output}, reply.Cursor, 0)
	}
	return a.finish(reply, r.Output)
}

func (a *App) agrees(ctx context.Context, answers *bufio.Reader) bool {
	fmt.Fprint(a.Err, "Go ahead? [y/N] ")
	typed := make(chan string, 1)
	go func() {
		line, _ := answers.ReadString('\n')
		typed <- line
	}()
	select {
	case line := <-typed:
		if !strings.HasSuffix(line, "\n") {
			fmt.Fprintln(a.Err)
		}
		answer := strings.ToLower(strings.TrimSpace(line))
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		fmt.Fprintln(a.Err)
		return false
	}
}

// finish shows a command's last reply. With --json or --template, only the data goes to standard output.
func (a *App) finish(reply bot.Reply, output command.Output) error {
	a.status = reply.Status
	switch {
	case reply.Data == nil && reply.Status != bot.Done:
		a.show(a.Err, reply.Message)
	case reply.Data == nil || !output.Wanted():
		a.show(a.Out, reply.Message)
	default:
		text, err := output.Format(reply.Data)
		if err != nil {
			return command.UsageError{Problem: err.Error(), Usage: "--template '{{.state}}'"}
		}
		for _, reason := range reply.Stale {
			a.show(a.Err, view.Say("stale: %s", reason))
		}
		_, err = io.WriteString(a.Out, strings.TrimSuffix(text, "\n")+"\n")
		return err
	}
	return nil
}

func (a *App) completeTarget(c *cobra.Command, args []string, prefix string) (targets []cobra.Completion, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(c.Context(), 2*time.Second)
	defer cancel()
	if l, err := a.connect(); err == nil && len(args) == 0 {
		defer l.close()
		if reply, err := l.send(ctx, command.Request{Name: command.Complete, Target: prefix}, nil); err == nil {
			_ = json.Unmarshal(reply.Data, &targets) // A shell has no place for an error.
		}
	}
	return targets, cobra.ShellCompDirectiveNoFileComp
}
