// Package slack takes slash commands and button presses from Slack, over Socket
// Mode or signed HTTP, runs them as commands, and answers in time.
package slack

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/slack-go/slack"

	"github.com/rollcall/rollcall/bot"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/notify/recent"
	delivery "github.com/rollcall/rollcall/notify/slack"
	"github.com/rollcall/rollcall/rollout"
)

const (
	// ackWithin leaves a second of Slack's three for the network.
	ackWithin      = 2 * time.Second
	commandTimeout = 30 * time.Second
	maxRunning     = 256
)

// Commands runs a typed command line or a button's value.
type Commands interface {
	Run(ctx context.Context, c bot.Caller, line string) bot.Reply
	// TurnAway records a line that is not run.
	TurnAway(ctx context.Context, c bot.Caller, line, why string)
}

// Inbound is the app's side of commands and buttons.
type Inbound struct {
	client   *delivery.Client
	cfg      config.Slack
	commands Commands
	log      *slog.Logger
	groups   groups

	mu       sync.Mutex
	seen     recent.Set[string]
	running  int
	draining bool
	work     sync.WaitGroup
}

// New returns an Inbound that takes nothing until Run or Mount is called.
func New(client *delivery.Client, cfg config.Slack, commands Commands, log *slog.Logger) *Inbound {
	return &Inbound{client: client, cfg: cfg, commands: commands, log: log, groups: groups{fetch: client.GroupMembers}}
}

// request is a command or a click, however it came.
type request struct {
	person record.Person
	// team is the workspace that the person belongs to.
	team, channel, line  string
	trigger, responseURL string
	// clicked is the message whose button was pressed; nil for a command.
	clicked *slack.Container
}

func fromCommand(c slack.SlashCommand) request {
	return request{
		person: record.Person{SlackID: c.UserID, Name: c.UserName}, team: c.TeamID, channel: c.ChannelID,
		line: c.Text, trigger: c.TriggerID, responseURL: c.ResponseURL,
	}
}

// fromInteraction reports false for anything but the press of a button that holds a command.
func fromInteraction(i slack.InteractionCallback) (request, bool) {
	actions := i.ActionCallback.BlockActions
	if i.Type != slack.InteractionTypeBlockActions || len(actions) == 0 || actions[0].Value == "" {
		return request{}, false
	}
	// The payload's own team and enterprise are where the app is installed, whoever pressed.
	return request{
		person: record.Person{SlackID: i.User.ID, Name: cmp.Or(i.User.Username, i.User.Name)}, team: i.User.TeamID,
		channel: cmp.Or(i.Channel.ID, i.Container.ChannelID), line: actions[0].Value,
		trigger: i.TriggerID, responseURL: i.ResponseURL, clicked: &i.Container,
	}, true
}

// handle calls ack once, within ackWithin, with the message for Slack's
// acknowledgement or nil. What that does not carry follows by response URL.
func (in *Inbound) handle(r request, ack func(*slack.WebhookMessage)) {
	refusal, fresh := in.admit(r)
	if !fresh {
		ack(nil)
		return
	}
	if refusal != "" {
		response := r.response(say(refusal))
		if r.clicked != nil {
			go in.respond(r, response)
			response = nil
		}
		ack(response)
		return
	}
	replied, acked := make(chan *slack.WebhookMessage), make(chan struct{})
	go func() {
		defer in.release()
		reply := in.run(r)
		if response := r.response(reply); r.clicked == nil && fitsAck(response) && !reply.Message.HasChart() {
			select {
			case replied <- response:
				<-acked
				return
			case <-acked:
			}
		}
		close(replied)
		<-acked
		in.client.Illustrate(context.Background(), reply.Message, func(m view.Message) (refused bool) {
			reply.Message = m
			return !in.respond(r, r.response(reply))
		})
	}()

	defer close(acked)
	if r.clicked != nil { // Slack ignores the body of a click's acknowledgement
		ack(nil)
		return
	}
	select {
	case response := <-replied:
		ack(response)
	case <-time.After(ackWithin):
		ack(r.response(say("Working on it…")))
	}
}

// admit takes a request on, unless it was seen before or there is a reason to refuse it.
func (in *Inbound) admit(r request) (refusal string, fresh bool) {
	key := rollout.Digest(r.trigger, r.responseURL, r.person.SlackID, r.line)
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case r.trigger != "" && in.seen.Has(key):
		in.log.Warn("ignored a repeat of a request from Slack", "user", r.person.SlackID)
		return "", false
	case in.draining:
		return "rollcall is stopping. Try again in a moment.", true
	case in.running == maxRunning:
		return "rollcall is running too many commands. Try again in a moment.", true
	}
	in.seen.Add(key)
	in.running++
	in.work.Add(1)
	return "", true
}

func (in *Inbound) release() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.running--
	in.work.Done()
}

// drain refuses new requests, and waits until those taken are answered.
func (in *Inbound) drain() {
	in.mu.Lock()
	in.draining = true
	in.mu.Unlock()
	in.work.Wait()
}

// run is not cut short by shutdown: an action that was begun is finished and answered.
func (in *Inbound) run(r request) bot.Reply {
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	self, err := in.client.Identity(ctx)
	if err != nil {
		in.log.Warn("cannot tell which workspace rollcall is in", "error", err)
		return say("rollcall cannot reach Slack to check which workspace it is in. Try again in a moment.")
	}
	caller := bot.Caller{
		Person: r.person, Channel: r.channel, Slack: true,
		Groups: func(ctx context.Context, group string) (bool, error) {
			return in.groups.has(ctx, group, r.person.SlackID)
		},
	}
	// On Enterprise Grid, a member's team may be given as the organisation.
	if r.team == "" || r.person.SlackID == "" || r.team != self.TeamID && r.team != self.EnterpriseID {
		in.log.Warn("refused someone from another workspace", "user", r.person.SlackID, "team", r.team)
		in.commands.TurnAway(ctx, caller, r.line, "from another workspace: "+r.team)
		return say("rollcall answers only people in the workspace that it is installed in.")
	}
	return in.commands.Run(ctx, caller, r.line)
}

func say(text string) bot.Reply { return bot.Reply{Message: view.Say("%s", text), Status: bot.Failed} }
