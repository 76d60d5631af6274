package slack

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/notify"
	"github.com/rollcall/rollcall/rollout"
)

const (
	// Rollouts in flight are adopted once the feed has been quiet for feedLull,
	// or after adoptWithin, so that what the feed holds from before goes first.
	feedLull    = 250 * time.Millisecond
	adoptWithin = 10 * time.Second

	firstExpiry = 10 * time.Minute
	expireEvery = 24 * time.Hour
)

// errLapsed keeps a hub that was frozen from repeating what another has since posted.
var errLapsed = errors.New("the lease has lapsed")

// session is delivery from one load of the store until the store fails or
// delivery stops. One goroutine owns all of it; calls to Slack run beside it.
// Nothing is sent that the store does not already say is owed.
type session struct {
	*Delivery
	budget *budget
	// docs are the documents that are not settled.
	docs      map[string]*document
	directory *document
	// reported holds the keys of the faults that have a notice.
	reported map[string]bool
	inFlight []record.Update

	calls    int // under way
	finished chan *call
	workers  sync.WaitGroup
	stopping bool
}

// batch is news that is acknowledged once stored is closed.
type batch struct {
	news   []record.News
	stored chan struct{}
}

func newSession(d *Delivery, inFlight []record.Update) *session {
	return &session{
		Delivery: d, budget: newBudget(d.speed), inFlight: inFlight,
		docs: map[string]*document{}, reported: map[string]bool{}, finished: make(chan *call),
	}
}

func (s *session) run(leading context.Context) error {
	// ctx outlasts leading by the last pass, unless the store is away: then the lease may be lost.
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(leading))
	defer s.workers.Wait()
	defer cancel(nil)
	defer context.AfterFunc(leading, func() {
		if s.bus.Healthy() != nil {
			cancel(nil)
		}
		time.AfterFunc(lastPass, func() { cancel(nil) })
	})()

	if err := s.load(ctx, time.Now()); err != nil {
		return err
	}
	batches := make(chan batch)
	s.workers.Go(func() { cancel(s.follow(ctx, batches)) })
	if err := s.loop(ctx, leading.Done(), batches); ctx.Err() == nil {
		return err
	}
	return context.Cause(ctx)
}

func (s *session) follow(ctx context.Context, batches chan<- batch) error {
	return s.follower.Run(ctx, func(ctx context.Context, news []record.News) error {
		b := batch{news, make(chan struct{})}
		for out := batches; ; out = nil {
			select {
			case out <- b:
			case <-b.stored:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
}

func (s *session) loop(ctx context.Context, stop <-chan struct{}, batches <-chan batch) (err error) {
	wake, lull, expiry := time.NewTimer(0), time.NewTimer(feedLull), time.NewTimer(firstExpiry)
	var stopBy time.Time
	for began := time.Now(); ; {
		var taken batch
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-stop:
			stop, stopBy, s.stopping = nil, time.Now().Add(lastPass), true
		case taken = <-batches:
			err = s.take(ctx, taken.news)
			if len(s.inFlight) > 0 && time.Since(began) < adoptWithin {
				lull.Reset(feedLull)
			}
		case <-lull.C:
			err = s.adopt(ctx)
		case c := <-s.finished:
			err = s.finish(ctx, c, time.Now())
		case <-expiry.C:
			err = s.expire(ctx, time.Now())
			expiry.Reset(expireEvery)
		case <-wake.C:
		}
		if err != nil {
			return err
		}
		if err := s.commit(ctx); err != nil {
			return err
		}
		if taken.stored != nil {
			close(taken.stored)
		}
		if bus.Lapsed(ctx) {
			return errLapsed
		}
		next := s.dispatch(ctx, time.Now())
		if s.stopping && s.calls == 0 && (next.IsZero() || next.After(stopBy)) {
			return nil
		}
		if wake.Stop(); !next.IsZero() {
			wake.Reset(time.Until(next))
		}
	}
}

// take folds news into the documents.
func (s *session) take(ctx context.Context, news []record.News) error {
	for _, n := range news {
		var err error
		switch {
		case n.Update != nil:
			err = s.apply(ctx, *n.Update, (*document).fold)
		case n.Sight != nil:
			sight := *n.Sight
			id := rollout.Digest(sight.Cluster, strconv.FormatInt(sight.Since.UnixNano(), 10), strconv.FormatBool(sight.Fault == ""))
			err = s.notice(ctx, sightPrefix+bus.Key(sight.Cluster), id, story.Sight(sight), s.router.Home())
		case n.Notice != nil:
			id := rollout.Digest(n.Notice.Series, strconv.FormatInt(n.Notice.Due.UnixNano(), 10))
			err = s.notice(ctx, noticePrefix+bus.Key(n.Notice.Series), id, n.Notice.Message, []string{n.Notice.Channel})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *session) adopt(ctx context.Context) error {
	for _, u := range s.inFlight {
		if err := s.apply(ctx, u, (*document).adopt); err != nil {
			return err
		}
	}
	if err := s.commit(ctx); err != nil {
		return err
	}
	s.inFlight = nil
	return nil
}

func (s *session) apply(ctx context.Context, u record.Update, fold func(*document, record.Update, []notify.Channel) bool) error {
	d, err := s.document(ctx, workloadPrefix+u.Rollout.Workload.Digest())
	if err != nil || !fold(d, slim(u), s.router.Route(u.Rollout, u.Preferences).Channels) {
		return err
	}
	d.unsaved = true
	for _, t := range d.Threads {
		if err := s.enlist(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) notice(ctx context.Context, key, id string, m view.Message, channels []string) error {
	d, err := s.document(ctx, key)
	if err != nil {
		return err
	}
	if d.announce(id, m, channels, time.Now()) {
		d.unsaved = true
	}
	return nil
}

// commit settles where each waiting thread goes, and stores the result.
func (s *session) commit(ctx context.Context) error {
	for _, d := range s.docs {
		for _, t := range d.Threads {
			before := len(t.Posts)
			t.merge(s.address)
			d.unsaved = d.unsaved || len(t.Posts) != before
		}
	}
	if err := s.foldStorms(ctx, time.Now()); err != nil {
		return err
	}
	return s.save(ctx)
}

// plan returns every task, the most important first.
func (s *session) plan(now time.Time) []task {
	var tasks []task
	for _, d := range s.docs {
		tasks = append(tasks, d.plan(now)...)
	}
	slices.SortFunc(tasks, byPriority)
	return tasks
}

// dispatch starts every task that the budget allows, and returns when the next
// one could start. That is zero if only news or a finished call can change anything.
func (s *session) dispatch(ctx context.Context, now time.Time) (next time.Time) {
	tasks := s.plan(now)
	backlog.Set(float64(len(tasks)))
	for _, t := range tasks {
		address := s.address(t.post)
		l := s.budget.lane(address)
		g := l.gates[t.action.method()]
		if t.post.busy || g.busy || s.stopping && (g.failures > 0 || t.rank == rankProgress) {
			continue
		}
		if ok, again := s.budget.take(l, t, now); !ok {
			if next.IsZero() || again.Before(next) {
				next = again
			}
			continue
		}
		c := &call{task: t, address: address, lane: l}
		if t.action == findRoot {
			c.others = slices.DeleteFunc(slices.Clone(tasks), func(other task) bool {
				return other.action != findRoot || other.post == t.post || other.post.busy || other.notBefore.After(now) || s.address(other.post) != address
			})
		}
		g.busy = true
		s.start(ctx, c)
	}
	return next
}

func (s *session) start(ctx context.Context, c *call) {
	do := s.prepare(c)
	s.calls++
	for _, t := range c.tasks() {
		t.post.busy = true
		t.doc.calls++
	}
	s.workers.Go(func() {
		c.outcome = do(ctx)
		select {
		case s.finished <- c:
		case <-ctx.Done():
		}
	})
}
