package soak

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/slackstub"
)

// chance is how long a fault waits for the moment that it aims at, before it strikes anyway.
const chance = 12 * time.Second

// fault breaks something, and returns when it is mended or will mend by itself.
type fault struct {
	name   string
	inject func(dice)
}

// lane is faults that take turns, while those of other lanes overlap them. A lane of one strikes once.
type lane []fault

// outage is how long something stays broken: in a long run, often longer than a lease lasts.
func (d dice) outage() time.Duration {
	if *long {
		return d.seconds(1, 10)
	}
	return d.seconds(1, 4)
}

func (f *fleet) crashesOfAgents() lane {
	return lane{
		{"kill -9 of an agent", func(d dice) { pick(d, f.prod, f.edge).leader(f.ctx).kill(d.outage()) }},
		{"kill -9 of an agent at an event", func(d dice) {
			for tries := 4; tries > 0 && !f.killAtEvent(d); tries-- {
				continue
			}
		}},
		{"frozen agent", func(d dice) { pick(d, f.prod, f.edge).leader(f.ctx).freeze(d.outage()) }},
	}
}

// killAtEvent kills an agent whose event is stored, before it hears so. Other faults may spoil the chance.
func (f *fleet) killAtEvent(d dice) (struck bool) {
	const lag = 500 * time.Millisecond
	agent := f.prod.leader(f.ctx)
	defer f.toNATS[agent].delay(replies, lag)()
	time.Sleep(lag)
	if !f.stream.awaitNext(f.ctx, "prod") {
		return false
	}
	agent.kill(d.seconds(0, 2))
	return true
}

func (f *fleet) crashesOfHubs() lane {
	return lane{
		{"kill -9 of both hubs", func(d dice) {
			for _, hub := range f.hubs.replicas {
				hub.kill(d.outage())
			}
		}},
		{"frozen hub", func(d dice) { f.hubs.leader(f.ctx).freeze(d.outage()) }},
		{"kill -9 of a hub at a post", func(d dice) {
			hub := f.hubs.leader(f.ctx)
			f.duringPost(func() { hub.kill(d.seconds(0, 2)) })
		}},
	}
}

func (f *fleet) partitions() lane {
	victim := func(d dice) network { return f.toNATS[pick(d, f.roles...).leader(f.ctx)] }
	return lane{
		{"cut from NATS", func(d dice) { victim(d).cut(d.outage()) }},
		{"silent NATS", func(d dice) { victim(d).silence(d.outage(), requests, replies) }},
		{"lost NATS replies", func(d dice) { victim(d).silence(d.outage(), replies) }},
		{"late NATS writes", func(d dice) {
			late := d.outage()
			defer victim(d).delay(requests, late)()
			time.Sleep(late)
		}},
		{"lost NATS node", func(d dice) {
			node := max(f.nats.Leader(pick(d, rollout.Stream, "KV_rollcall", "KV_rollcall_leases", "ROLLCALL_NEWS")), 0)
			f.nats.Stop(node)
			time.Sleep(d.outage())
			f.nats.Restart(node)
		}},
	}
}

func (f *fleet) platformFaults() lane {
	return lane{
		{"cut from the API server", func(d dice) { f.toAPIServer.cut(d.outage()) }},
		{"silent API server", func(d dice) { f.toAPIServer.silence(d.outage(), requests, replies) }},
		{"cut from Nomad", func(d dice) { f.toNomad.cut(d.outage()) }},
		{"silent Nomad", func(d dice) { f.toNomad.silence(d.outage(), requests, replies) }},
	}
}

func (w *world) apiServerCrash() lane {
	return lane{{"kill -9 of the API server", func(d dice) {
		time.Sleep(d.seconds(20, 60))
		kube.StopAPIServer()
		time.Sleep(d.outage())
		if err := kube.StartAPIServer(w.ctx); err != nil {
			w.t.Error(err)
		}
	}}}
}

const post = "chat.postMessage"

func (w *world) slackFaults() lane {
	spoil := func(f slackstub.Fault) func(dice) {
		return func(dice) { w.spoil(f, func() {}) }
	}
	return lane{
		{"lost Slack reply", spoil(slackstub.Fault{Method: post, Store: true, Drop: true})},
		{"Slack 500 after storing", spoil(slackstub.Fault{Method: post, Store: true, Status: http.StatusInternalServerError})},
		{"Slack 502 on an edit", spoil(slackstub.Fault{Method: "chat.update", Status: http.StatusBadGateway})},
		{"Slack 429", spoil(slackstub.Fault{Status: http.StatusTooManyRequests, RetryAfter: 2 * time.Second})},
		{"Slack outage", func(d dice) {
			defer w.slack.Outage()()
			time.Sleep(d.outage())
		}},
	}
}

// duringPost calls do once Slack has stored a post, and before it answers.
func (w *world) duringPost(do func()) {
	w.spoil(slackstub.Fault{Method: post, Store: true, Hang: true}, do)
}

// spoil makes one call to Slack fail, and then calls do. If no call comes in time, the fault waits for a later one.
func (w *world) spoil(f slackstub.Fault, do func()) {
	f.Times = 1
	from := len(w.slack.Calls())
	if mend := w.slack.Inject(f); f.Hang {
		defer mend()
	}
	ctx, cancel := context.WithTimeout(w.ctx, chance/2)
	defer cancel()
	_ = w.slack.Wait(ctx, func() bool {
		return slices.ContainsFunc(w.slack.Calls()[from:], func(c slackstub.Call) bool {
			return c.Injected && (f.Method == "" || c.Method == f.Method) && f.Hang == (c.Outcome == slackstub.OutcomeHung)
		})
	})
	do()
}
