package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rollcall/rollcall/bot"
	"github.com/rollcall/rollcall/bot/command"
	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/loop"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/notify/terminal"
)

// reconnectFor is how long a wait outlasts a serve that has gone away.
const reconnectFor = 2 * time.Minute

type timedOut struct{ after time.Duration }

func (t timedOut) Error() string {
	return fmt.Sprintf("timed out after %s; the rollout goes on", t.after)
}

func (a *App) waitCommand() *cobra.Command {
	var timeout time.Duration
	return command.Spec{
		Use: "wait TARGET", Group: command.Looking, Short: "Wait for the newest change to roll out; exit 0 only if it succeeds",
		Examples: []string{"wait shop/checkout --timeout 5m --fail-fast"},
		Flags: []command.Flags{command.OutputFlags, func(f *pflag.FlagSet, r *command.Request) {
			f.DurationVar(&timeout, "timeout", 0, "give up after this long, with exit status 3")
			f.BoolVar(&r.FailFast, "fail-fast", false, "fail as soon as the rollout is failing")
			f.StringVar(&r.Revision, "revision", "", "fail unless this `REVISION` is the one that rolls out")
		}},
	}.Build(program, func(c *cobra.Command, r command.Request) error {
		return a.follow(c.Context(), r, nil, timeout)
	})
}

// follow shows each reply to a request until one has no cursor.
func (a *App) follow(ctx context.Context, r command.Request, cursor *bot.Cursor, timeout time.Duration) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, timedOut{timeout})
		defer cancel()
	}
	l, err := a.connect()
	if err != nil {
		return err
	}
	defer l.close()
	progress := screen{out: a.Out}
	if r.Output.Wanted() {
		progress.out = a.Err
	}
	for heard := time.Now(); ; {
		reply, err := l.sendWithin(ctx, r, cursor)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil && cursor != nil && !errors.Is(err, bus.ErrDenied) && time.Since(heard) < reconnectFor:
			l.close()
			loop.Sleep(ctx, 250*time.Millisecond)
		case err != nil:
			return err
		case reply.Cursor == nil:
			progress.erase()
			return a.finish(reply, r.Output)
		default:
			cursor, heard = reply.Cursor, time.Now()
			progress.show(reply.Message)
		}
	}
}

// sendWithin gives one request a deadline of its own. The server never sees the
// wait's, so it cannot answer with an error just before that passes.
func (l *link) sendWithin(ctx context.Context, r command.Request, cursor *bot.Cursor) (bot.Reply, error) {
	patience := 30 * time.Second
	if cursor == nil {
		patience = 10 * time.Minute // This one may have to read a large cluster.
	}
	request, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	return l.send(request, r, cursor)
}

// screen shows progress: in place on a terminal, and otherwise as lines that are never repeated.
type screen struct {
	out  io.Writer
	last []byte
}

func (s *screen) show(m view.Message) {
	var next bytes.Buffer
	_ = terminal.Render(&next, m, colour(s.out)) // A buffer takes everything.
	switch {
	case bytes.Equal(next.Bytes(), s.last):
	case isTerminal(s.out):
		s.erase()
		// With wrapping off, each line takes one row, so erase knows how many to go up.
		fmt.Fprintf(s.out, "\x1b[?7l%s\x1b[?7h", next.Bytes())
	default:
		fmt.Fprintf(s.out, "%s", next.Bytes())
	}
	s.last = next.Bytes()
}

func (s *screen) erase() {
	if rows := bytes.Count(s.last, []byte("\n")); rows > 0 && isTerminal(s.out) {
		fmt.Fprintf(s.out, "\x1b[%dA\x1b[J", rows)
	}
	s.last = nil
}
