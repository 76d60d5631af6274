// Package bot carries out rollcall's commands, for Slack and the terminal alike.
// It reads the store and asks agents; it never touches a cluster itself.
package bot

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/bot/command"
	"github.com/rollcall/rollcall/internal/agent"
	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/catalog"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/freeze"
	"github.com/rollcall/rollcall/internal/view"
)

// askWithin is how long an agent, and the cluster behind it, has to answer.
const askWithin = 10 * time.Second

// Options is what a Bot needs. Whoever makes one runs the catalog, the roster and the board.
type Options struct {
	Bus     *bus.Bus
	Catalog *catalog.Catalog
	Roster  *agent.Roster
	Freezes *freeze.Board
	// Faults lists what is wrong with delivery, for the overview.
	Faults func() []string
	Log    *slog.Logger
}

// Bot answers commands. It is safe for concurrent use, and keeps no state that
// another replica would need.
type Bot struct {
	Options
	config   atomic.Pointer[config.Config]
	previews bus.Bucket[preview]
	audit    bus.Log[AuditEntry]
}

// New returns a bot that follows cfg's access and automatic rollback rules.
func New(o Options, cfg *config.Config) *Bot {
	b := &Bot{Options: o, previews: bus.NewBucket[preview](o.Bus, "previews"), audit: bus.Audit[AuditEntry](o.Bus)}
	b.Reload(cfg)
	return b
}

// Reload replaces the rules.
func (b *Bot) Reload(cfg *config.Config) { b.config.Store(cfg) }

// Run answers a line typed in Slack, or a button's command.
func (b *Bot) Run(ctx context.Context, c Caller, line string) Reply {
	request, help, err := command.Parse(line)
	switch {
	case err != nil:
		return Reply{Message: view.Say("%s", err), Status: BadUsage}
	case help != nil:
		return Reply{Message: *help}
	}
	reply := b.Do(ctx, c, request, nil)
	if !request.Output.Wanted() || reply.Data == nil {
		return reply
	}
	text, err := request.Output.Format(reply.Data)
	if err != nil {
		return Reply{Message: view.Say("%s", err), Status: BadUsage}
	}
	reply.Message.Blocks, reply.Message.Buttons = []view.Block{{Verbatim: text}}, nil
	reply.markStale(reply.Stale)
	return reply
}

// Do answers a parsed request. cursor is for a wait that is under way.
func (b *Bot) Do(ctx context.Context, c Caller, r command.Request, cursor *Cursor) Reply {
	select {
	case <-b.Catalog.Ready():
	case <-ctx.Done():
		return Reply{Message: view.Say("rollcall is still starting; try again in a moment"), Status: Failed}
	}
	if err := r.Check(); err != nil {
		return Reply{Message: view.Say("%s", err), Status: BadUsage}
	}
	s := &session{Bot: b, caller: c, request: r, now: time.Now(), access: newAccess(ctx, b.config.Load().Access, c)}
	reply, err := s.answer(ctx, cursor)
	if err != nil {
		reply = explain(err)
	}
	commands.WithLabelValues(s.metricName(), reply.Status.label()).Inc()
	return reply
}

// session is one request being answered.
type session struct {
	*Bot
	caller  Caller
	access  access
	request command.Request
	now     time.Time
}

func (s *session) answer(ctx context.Context, cursor *Cursor) (Reply, error) {
	if s.request.Name == command.Wait {
		return s.wait(ctx, cursor)
	}
	if handle := s.handler(); handle != nil {
		return handle(s, ctx)
	}
	return Reply{}, fmt.Errorf("the running rollcall has no command %q; use the same version for serve and the terminal", s.request.Name)
}

func (s *session) handler() func(*session, context.Context) (Reply, error) {
	if _, acts := s.request.Verb(); acts {
		return (*session).proposeAction
	}
	return map[command.Name]func(*session, context.Context) (Reply, error){
		command.Overview: (*session).overview,
		command.List:     (*session).list,
		command.Status:   (*session).status,
		command.History:  (*session).history,
		command.Diff:     (*session).diff,
		command.Logs:     (*session).logs,
		command.Stats:    (*session).stats,
		command.Audit:    (*session).showAudit,
		command.Freeze:   (*session).freeze,
		command.Unfreeze: (*session).proposeUnfreeze,
		command.Plan:     (*session).plan,
		command.Frozen:   (*session).frozen,
		command.Confirm:  (*session).confirm,
		command.Cancel:   (*session).cancel,
		command.Complete: (*session).complete,
	}[s.request.Name]
}

func (s *session) metricName() string {
	if s.request.Name != command.Wait && s.handler() == nil {
		return "unknown"
	}
	return string(s.request.Name)
}

// hiddenFault stands in for a fault's own words, which may name any namespace, channel or rule.
const hiddenFault = "someone who may read everything can see why with " + command.Slash

func (s *session) visibleFaults() []string {
	faults := s.Faults()
	if len(faults) == 0 || s.access.seesAll() {
		return faults
	}
	return []string{"rollcall needs attention: " + hiddenFault}
}

// example writes a command as this caller would type it.
func (s *session) example(format string, args ...any) view.Span {
	program := "rollcall"
	if s.caller.Slack {
		program = command.Slash
	}
	return view.Code(program + " " + fmt.Sprintf(format, args...))
}

// answered is an error that is a whole reply, such as the list of what an ambiguous target fits.
type answered struct{ view.Message }

func (a answered) Error() string { return a.Title.String() }

func explain(err error) Reply {
	var whole answered
	if errors.As(err, &whole) {
		return Reply{Message: whole.Message, Status: Failed}
	}
	return Reply{Message: view.Say("%s", err), Status: Failed}
}

// ask calls an agent, and words its silence.
func ask[Q, A any](ctx context.Context, b *bus.Bus, cluster string, endpoint bus.Endpoint[Q, A], question Q) (A, error) {
	ctx, cancel := context.WithTimeout(ctx, askWithin)
	defer cancel()
	answer, err := endpoint.Call(ctx, b, question)
	switch {
	case errors.Is(err, bus.ErrNoResponder):
		err = noAgent{cluster}
	case err != nil && ctx.Err() != nil:
		err = fmt.Errorf("cluster %s did not answer in time; check that its API is reachable from rollcall", cluster)
	}
	return answer, err
}

// noAgent means that a request reached nobody, so it had no effect.
type noAgent struct{ cluster string }

func (e noAgent) Error() string { return "cannot reach cluster " + e.cluster + ": " + agent.Quiet }

// data encodes an answer for programs. Its types always marshal.
func data[T any](v T) json.RawMessage {
	encoded, _ := json.Marshal(v)
	return encoded
}
