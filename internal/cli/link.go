package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/user"

	"github.com/rollcall/rollcall/bot"
	"github.com/rollcall/rollcall/bot/command"
	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/service"
)

// link is the way to a bot: the running serve's or, for status and wait when
// there is none, one of this process's own.
type link struct {
	app    *App
	config *config.Config
	served *bus.Bus
	direct *service.Direct
}

func (a *App) connect() (*link, error) {
	cfg, err := a.load()
	return &link{app: a, config: cfg}, err
}

func (l *link) close() {
	if l.served != nil {
		l.served.Close()
	}
	if l.direct != nil {
		l.direct.Close()
	}
	l.served, l.direct = nil, nil
}

// send connects if it has to.
func (l *link) send(ctx context.Context, r command.Request, cursor *bot.Cursor) (reply bot.Reply, err error) {
	remote := bot.Remote{Request: r, Cursor: cursor, User: whoAmI()}
	if l.direct != nil {
		return remote.Send(ctx, l.direct.Bus)
	}
	if l.served == nil {
		l.served, err = bus.Dial(ctx, l.config)
	}
	if err == nil {
		reply, err = remote.Send(ctx, l.served)
	}
	switch {
	case errors.Is(err, bus.ErrDenied) && !r.IsQuery():
		return reply, fmt.Errorf("%s needs the operator's credential: %w", r.Name, err)
	case !errors.Is(err, bus.ErrNoServer) && !errors.Is(err, bus.ErrNoResponder):
		return reply, err
	case r.Name != command.Status && r.Name != command.Wait || cursor != nil:
		return reply, fmt.Errorf("%w for this configuration; start `rollcall serve`, or pass the --config that it uses", bus.ErrNoServer)
	}
	quiet := slog.New(slog.DiscardHandler)
	if l.direct, err = service.StartDirect(ctx, service.Options{Config: l.config, Drivers: l.app.Drivers, Log: quiet}, r.Target); err != nil {
		return reply, err
	}
	return remote.Send(ctx, l.direct.Bus)
}

func whoAmI() string {
	name := "someone"
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname()
	return name + "@" + host
}
