package soak

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/rollcall/rollcall/internal/loop"
	"github.com/rollcall/rollcall/test/rig"
	"github.com/rollcall/rollcall/test/slackstub"
	"github.com/rollcall/rollcall/test/tools"
)

// world is one installation of rollcall, with its workloads and its Slack.
type world struct {
	t               *testing.T
	ctx             context.Context
	abort           context.CancelFunc
	began           time.Time
	slack           rig.Slack
	kubeNS, nomadNS string
	workloads       []*workload
	roles           []*role
	stream          *stream

	stages int
	// faults counts those that were injected, by name, and rollouts those that were begun.
	faults, rollouts tally
}

// newWorld makes the test parallel, and creates workloads that rollcall will find running.
func newWorld(t *testing.T, deployments, jobs int) *world {
	t.Parallel()
	w := &world{t: t, began: time.Now()}
	w.ctx, w.abort = context.WithCancel(t.Context())
	var err error
	w.slack, err = rig.StartSlack(slackstub.Options{AckTimeout: 30 * time.Second})
	w.ok(err)
	t.Cleanup(w.slack.Close)
	w.kubeNS, err = kube.Namespace(w.ctx)
	w.ok(err)
	w.nomadNS, err = nomad.Namespace(w.ctx)
	w.ok(err)

	w.workloads = make([]*workload, deployments+jobs)
	var creating errgroup.Group
	for i := range w.workloads {
		create := w.newDeployment
		if i >= deployments {
			create = w.newJob
		}
		creating.Go(func() (err error) { w.workloads[i], err = create(fmt.Sprintf("w%02d", i)); return err })
	}
	w.ok(creating.Wait())
	return w
}

func (w *world) ok(err error) {
	w.t.Helper()
	require.NoError(w.t, err)
}

func (w *world) prod(kubeconfig string) string {
	return fmt.Sprintf("  - {name: prod, kubernetes: {kubeconfig: %q, namespaces: [%s]}}", kubeconfig, w.kubeNS)
}

func (w *world) edge(address string) string {
	return fmt.Sprintf("  - {name: edge, nomad: {address: %q, namespaces: [%s]}}", address, w.nomadNS)
}

// background runs work until stop is called or the test ends.
func (w *world) background(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(w.ctx)
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	stop = func() { cancel(); running.Wait() }
	w.t.Cleanup(stop)
	return stop
}

// eventually waits until check returns nil, and ends the test if it never does. Any goroutine may call it.
func (w *world) eventually(check func(context.Context) error) {
	w.t.Helper()
	if err := tools.Poll(w.ctx, check); err != nil {
		w.t.Error(err)
		w.abort()
	}
}

// stage is a spell of deploying under faults. It lasts until each lane has shown
// each of its faults, and there have been at least so many rollouts and faults.
type stage struct {
	lanes            []lane
	rollouts, faults int
	perSecond        rate.Limit
}

func (w *world) endure(s stage) {
	w.stages++
	rollouts, faults := w.rollouts.total()+s.rollouts, w.faults.total()+s.faults
	wanted := func() bool { return w.rollouts.total() < rollouts || w.faults.total() < faults }
	ctx, fail := context.WithCancelCause(w.ctx)
	defer fail(nil)
	deploying, enough := context.WithCancel(ctx)
	pace := rate.NewLimiter(s.perSecond, len(w.workloads))

	var deployers, lanes sync.WaitGroup
	for _, wl := range w.workloads {
		d := w.dice(wl.name)
		deployers.Go(func() {
			for pace.Wait(deploying) == nil {
				if err := wl.play(ctx, d); err != nil {
					fail(err)
				}
			}
		})
	}
	for _, l := range s.lanes {
		d := w.dice(l[0].name)
		lanes.Go(func() {
			for round := 0; round == 0 || len(l) > 1 && wanted(); round++ {
				for _, i := range d.Perm(len(l)) {
					if ctx.Err() != nil || round > 0 && !wanted() {
						return
					}
					w.faults.add(l[i].name)
					l[i].inject(d)
					if *long {
						loop.Sleep(ctx, d.seconds(2, 10))
					}
				}
			}
		})
	}
	lanes.Wait()
	enough()
	deployers.Wait()
	w.ok(context.Cause(ctx))
}

// verify holds the stream, as a subscriber reads it, and Slack against what was deployed.
func (w *world) verify(url string, options ...nats.Option) {
	deployed := time.Now()
	w.awaitReady()
	w.awaitSlack()
	settled := time.Since(deployed)
	w.checkGoroutinesAtRest()

	var events []rig.Published
	w.eventually(func(ctx context.Context) (err error) { events, err = rig.Replay(ctx, url, options...); return err })
	for _, role := range w.roles {
		role.stop()
	}
	shown := w.readSlack()
	for _, problem := range append(w.checkStream(events), shown.problems...) {
		w.t.Error(problem)
	}
	w.t.Logf("seed %d, %s in all", *seed, time.Since(w.began).Round(time.Second))
	w.t.Logf("%d rollouts: %s", w.rollouts.total(), &w.rollouts)
	w.t.Logf("%d faults: %s", w.faults.total(), &w.faults)
	w.t.Logf("%d events; %d threads with %d replies; %d lines in %d digests; %d notices of clusters lost and back",
		len(events), shown.threads, shown.replies, shown.lines, shown.digests, shown.notices)
	w.t.Logf("%d calls to Slack, %d of them refused by its own limits; all true %s after the last rollout",
		len(w.slack.Calls()), w.slack.Refusals(), settled.Round(time.Second))
}

// dice makes one actor's choices, which depend only on the seed, the stage and the actor.
type dice struct{ *rand.Rand }

func (w *world) dice(actor string) dice {
	hash := fnv.New64a()
	fmt.Fprint(hash, w.t.Name(), w.stages, actor)
	return dice{rand.New(rand.NewPCG(*seed, hash.Sum64()))}
}

func (d dice) seconds(least, most float64) time.Duration {
	return time.Duration((least + d.Float64()*(most-least)) * float64(time.Second))
}

func pick[T any](d dice, among ...T) T { return among[d.IntN(len(among))] }

// tally counts by name. It is safe for concurrent use.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
	sum    int
}

func (t *tally) add(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[name]++
	t.sum++
}

func (t *tally) total() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sum
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return fmt.Sprint(t.counts)[len("map"):]
}
