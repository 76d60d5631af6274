package soak

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rollcall/rollcall/internal/loop"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/natstest"
	"github.com/rollcall/rollcall/test/rig"
	"github.com/rollcall/rollcall/test/tools"
)

// stream follows ROLLOUTS as it grows. It asks for each message by its number, so no fault can confuse it.
type stream struct {
	js jetstream.JetStream

	mu   sync.Mutex
	seen []rollout.Event
	// latest is each workload's revision and state.
	latest map[string]string
}

func (w *world) follow(url string, options ...nats.Option) {
	conn, err := nats.Connect(url, append(options, nats.MaxReconnects(-1), nats.ReconnectWait(100*time.Millisecond), nats.Timeout(time.Minute))...)
	w.ok(err)
	w.t.Cleanup(conn.Close)
	s := &stream{latest: map[string]string{}}
	s.js, err = jetstream.New(conn)
	w.ok(err)
	var rollouts jetstream.Stream
	w.ok(tools.Poll(w.ctx, func(ctx context.Context) (err error) { rollouts, err = s.js.Stream(ctx, rollout.Stream); return err }))
	w.stream = s
	w.background(func(ctx context.Context) {
		loop.Every(ctx, 50*time.Millisecond, func() {
			for s.readNext(ctx, rollouts) == nil {
				continue
			}
		})
	})
}

func (s *stream) readNext(ctx context.Context, rollouts jetstream.Stream) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	msg, err := rollouts.GetMsg(ctx, uint64(len(s.events())+1))
	if err != nil {
		return err
	}
	e, err := rollout.ParseEvent(msg.Data)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen, s.latest[e.Data.Workload.Name] = append(s.seen, e), step(e.Data.Revision, e.Data.State)
	return nil
}

func step(revision string, state rollout.State) string { return revision + ":" + string(state) }

func (s *stream) events() []rollout.Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seen
}

func (s *stream) await(ctx context.Context, name, revision string, state rollout.State) error {
	return tools.Poll(ctx, func(context.Context) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if want := step(revision, state); s.latest[name] != want {
			return fmt.Errorf("lost: %s is at %s, and the stream has it at %q", name, want, s.latest[name])
		}
		return nil
	})
}

// awaitNext returns true at the next event from a cluster, or from any, and false when the wait for a chance is over.
func (s *stream) awaitNext(ctx context.Context, cluster string) bool {
	ctx, cancel := context.WithTimeout(ctx, chance)
	defer cancel()
	from := len(s.events())
	for ctx.Err() == nil && !slices.ContainsFunc(s.events()[from:], func(e rollout.Event) bool { return strings.HasPrefix(e.Subject, cluster) }) {
		loop.Sleep(ctx, time.Millisecond)
	}
	return ctx.Err() == nil
}

// forgetIDs keeps JetStream's duplicate window at its least, which each hub undoes as it starts.
// Every outage then outlasts the window, and only rollcall's own check can stop a repeat.
func (s *stream) forgetIDs(ctx context.Context) {
	const least = 100 * time.Millisecond
	loop.Every(ctx, 500*time.Millisecond, func() {
		if rollouts, err := s.js.Stream(ctx, rollout.Stream); err == nil && rollouts.CachedInfo().Config.Duplicates != least {
			config := rollouts.CachedInfo().Config
			config.Duplicates = least
			_, _ = s.js.UpdateStream(ctx, config) // It is tried again.
		}
	})
}

// checkStream returns each way in which the events differ from what was deployed.
func (w *world) checkStream(events []rig.Published) (problems []string) {
	report := func(format string, args ...any) { problems = append(problems, "stream: "+fmt.Sprintf(format, args...)) }
	conforms, live := natstest.EventChecker(w.t), w.stream.events()
	if len(live) != len(events) {
		report("%d events were seen as they came, and %d are stored", len(live), len(events))
	}
	ids, byName := map[string]bool{}, map[string][]rollout.Rollout{}
	for i, e := range events {
		switch err := conforms(e.Payload); {
		case err != nil:
			report("%s: %v", e.ID, err)
		case i < len(live) && live[i].ID != e.ID:
			report("event %d was %s, and is now %s", i+1, live[i].ID, e.ID)
		case ids[e.ID]:
			report("twice: %s of %s", step(e.Data.Revision, e.Data.State), e.Subject)
		default:
			ids[e.ID], byName[e.Data.Workload.Name] = true, append(byName[e.Data.Workload.Name], e.Data)
		}
	}
	for _, wl := range w.workloads {
		if err := wl.checkEvents(byName[wl.name]); err != nil {
			report("%s: %v", wl.name, err)
		}
	}
	return problems
}

// checkEvents requires exactly the workload's rollouts, one after another, each with an unbroken chain of states.
func (wl *workload) checkEvents(events []rollout.Rollout) error {
	var before rollout.ID
	for _, d := range wl.history {
		var last rollout.Rollout
		var course []rollout.State
		for ; len(events) > 0 && events[0].Revision == d.revision; events = events[1:] {
			r := events[0]
			switch {
			case r.Transition != last.Transition+1 || r.PreviousState != last.State || last.ID != "" && r.ID != last.ID:
				return fmt.Errorf("revision %s went from change %d (%s) to change %d (%s)", d.revision, last.Transition, last.State, r.Transition, r.State)
			case r.State.Bad() && (r.Cause == nil || r.Cause.Reason != wl.crashReason):
				return fmt.Errorf("revision %s is %s because of %v, not %s", d.revision, r.State, r.Cause, wl.crashReason)
			case r.Transition > 1 || r.State != rollout.Progressing || d.course[0] == rollout.Progressing:
				course = append(course, r.State)
			}
			last = r
		}
		switch {
		case !slices.Equal(course, d.course):
			return fmt.Errorf("revision %s went %v, and the stream says %v", d.revision, d.course, course)
		case last.Restores != d.restores || d.restores != "" && last.RollbackOf != before:
			return fmt.Errorf("revision %s restores %q, and the stream says %q, undoing %q", d.revision, d.restores, last.Restores, last.RollbackOf)
		}
		before = last.ID
	}
	if len(events) > 0 {
		return fmt.Errorf("%s is out of order, or was never deployed", step(events[0].Revision, events[0].State))
	}
	return nil
}
