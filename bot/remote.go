package bot

import (
	"context"
	"errors"

	"github.com/rollcall/rollcall/bot/command"
	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/view"
)

// Remote is a terminal's request, as it travels over NATS.
type Remote struct {
	Request command.Request `json:"request"`
	Cursor  *Cursor         `json:"cursor,omitempty"`
	// User is who the terminal says it is. Its credential is what is trusted.
	User string `json:"user"`
}

// NATS permissions on these two subjects are a terminal's rights.
var (
	queries = bus.Endpoint[Remote, Reply]{Subject: bus.QuerySubject}
	orders  = bus.Endpoint[Remote, Reply]{Subject: bus.ActSubject}
)

// Send puts the request to whichever process serves commands.
func (r Remote) Send(ctx context.Context, b *bus.Bus) (Reply, error) {
	if r.Request.IsQuery() {
		return queries.Call(ctx, b, r)
	}
	return orders.Call(ctx, b, r)
}

// Serve answers terminals until ctx ends. It returns once they can reach it.
func (b *Bot) Serve(ctx context.Context) error {
	answer := func(ctx context.Context, r Remote) (Reply, error) {
		const maxName = 100
		person := record.Person{Name: r.User[:min(len(r.User), maxName)]}
		return b.Do(ctx, Caller{Person: person}, r.Request, r.Cursor), nil
	}
	return errors.Join(
		orders.Serve(ctx, b.Bus, answer),
		queries.Serve(ctx, b.Bus, func(ctx context.Context, r Remote) (Reply, error) {
			if !r.Request.IsQuery() {
				return Reply{Message: view.Say("%s needs the operator's credential", r.Request.Name), Status: Failed}, nil
			}
			return answer(ctx, r)
		}),
	)
}
