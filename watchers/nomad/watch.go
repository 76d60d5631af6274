package nomad

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/rollcall/rollcall/watchers"
)

// The ACL capabilities that watching needs.
const (
	listJobs    = "list-jobs"
	readJob     = "read-job"
	registerJob = "register-job"
)

// pace holds the watch's waits.
type pace struct {
	// greeting is how long a stream may take to show that it is permitted, and
	// glance the same where there is another way to watch.
	greeting, glance time.Duration
	// silence is how long a stream may be quiet. Nomad's heartbeat is 30 s.
	silence time.Duration
	// probe is how long Nomad may hold a query for the namespaces.
	probe time.Duration
}

var defaultPace = pace{greeting: 5 * time.Second, glance: time.Second, silence: 40 * time.Second, probe: 5 * time.Second}

// errNamespacesChanged ends a session, since Nomad fixes a stream's namespaces when it opens.
var errNamespacesChanged = errors.New("the namespaces have changed")

// Watch implements watchers.Platform.
func (p *platform) Watch(ctx context.Context, sink watchers.Sink) {
	p.jobs.open()
	defer p.jobs.close()
	defer p.streams.Close()
	defer p.requests.Close()
	retry := backoff.NewExponentialBackOff()
	retry.InitialInterval, retry.MaxInterval = 100*time.Millisecond, 2*time.Second
	for {
		began := time.Now()
		err := p.session(ctx, sink)
		if ctx.Err() != nil {
			return
		}
		expected := errors.Is(err, errNamespacesChanged)
		if expected || time.Since(began) > time.Minute {
			retry.Reset()
		}
		if !expected {
			sink.Sight(err)
		}
		select {
		case <-time.After(retry.NextBackOff()):
		case <-ctx.Done():
			return
		}
	}
}

// Relist implements watchers.Platform.
func (p *platform) Relist() {
	select {
	case p.relist <- struct{}{}:
	default:
	}
}

// session subscribes, lists and follows, in that order so that nothing falls
// between, until something breaks.
func (p *platform) session(ctx context.Context, sink watchers.Sink) error {
	if err := p.loadToken(); err != nil {
		return err
	}
	visible, index, err := p.visibleNamespaces(ctx, 0)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	sub, err := p.subscribe(ctx, visible)
	if err != nil {
		return err
	}
	hints := make(chan hint, 256)
	for _, s := range sub.streams {
		group.Go(func() error { return s.forward(ctx, hints, p.pace.silence) })
	}
	group.Go(func() error { return p.awaitNamespaces(ctx, sub, visible, index) })
	group.Go(func() error { return p.follow(ctx, sink, sub.covers, hints) })
	return group.Wait()
}

// follow is a session's only caller of sink, so lists and hints never overtake each other.
func (p *platform) follow(ctx context.Context, sink watchers.Sink, followed func(namespace string) bool, hints <-chan hint) error {
	err := p.list(ctx, sink, followed)
	for err == nil {
		select {
		case h := <-hints:
			if followed(h.job.namespace) && p.jobs.note(h) {
				sink.Changed(p.workload(h.job))
			}
		case <-p.relist:
			err = p.list(ctx, sink, followed)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// subscription is a session's streams.
type subscription struct {
	streams []*stream
	// namespaces is empty for all.
	namespaces []string
	// wildcard is true for one stream that carries every namespace.
	wildcard bool
}

func (s subscription) covers(namespace string) bool {
	return len(s.namespaces) == 0 || slices.Contains(s.namespaces, namespace)
}

// subscribe opens one stream for all namespaces, or one for each where Nomad
// denies that: it does unless the token may read every namespace that exists.
// The streams close when ctx ends.
func (p *platform) subscribe(ctx context.Context, visible []string) (subscription, error) {
	if len(p.namespaces) == 0 || len(p.namespaces) > maxStreams {
		patience := p.pace.glance
		if len(visible) > maxStreams {
			patience = p.pace.greeting
		}
		s, err := p.openStream(ctx, api.AllNamespacesNamespace, patience)
		if !errors.Is(err, errNoGreeting) {
			return subscription{streams: []*stream{s}, namespaces: p.namespaces, wildcard: true}, err
		}
	}
	namespaces, err := p.readable(ctx, visible)
	if err != nil {
		return subscription{}, err
	}
	if len(namespaces) > maxStreams {
		return subscription{}, fmt.Errorf("a Nomad token that is limited to some namespaces can follow %d of them, not %d: grant %s in namespace \"*\", or list fewer namespaces", maxStreams, len(namespaces), readJob)
	}
	streams := make([]*stream, len(namespaces))
	var group errgroup.Group
	for i, namespace := range namespaces {
		group.Go(func() (err error) {
			if streams[i], err = p.openStream(ctx, namespace, p.pace.greeting); errors.Is(err, errNoGreeting) {
				err = fmt.Errorf("the event stream of Nomad namespace %s sends nothing: check that enable_event_broker is on, and that no proxy buffers /v1/event/stream", namespace)
			}
			return err
		})
	}
	return subscription{streams: streams, namespaces: namespaces}, group.Wait()
}

// readable returns the configured namespaces if the token may watch them all.
// With none configured, it returns those of the visible ones that it may watch.
func (p *platform) readable(ctx context.Context, visible []string) ([]string, error) {
	candidates, required := p.namespaces, true
	if len(candidates) == 0 {
		candidates, required = visible, false
	}
	var namespaces []string
	refusal := lacks(listJobs+" and "+readJob, api.AllNamespacesNamespace)
	for _, namespace := range candidates {
		q := p.query(ctx, namespace)
		q.PerPage = 1
		capability := listJobs
		_, _, err := p.requests.Jobs().List(q)
		if err == nil {
			capability = readJob
			_, _, err = p.requests.Deployments().List(q)
		}
		if err == nil {
			namespaces = append(namespaces, namespace)
			continue
		}
		if refusal = p.explain(err, capability, namespace); required || !denied(err) {
			return nil, refusal
		}
		p.log.Debug("not following a namespace", "why", refusal)
	}
	if len(namespaces) == 0 {
		return nil, refusal
	}
	return namespaces, nil
}

// visibleNamespaces names those in which the token may do anything. Given an
// index, it first waits a while for them to change.
func (p *platform) visibleNamespaces(ctx context.Context, index uint64) ([]string, uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, p.pace.probe+p.pace.greeting)
	defer cancel()
	q := p.query(ctx, "")
	q.WaitIndex, q.WaitTime = index, p.pace.probe
	namespaces, meta, err := p.streams.Namespaces().List(q)
	if denied(err) {
		return nil, 0, errors.New("the Nomad token is unknown or has expired: set token_file or NOMAD_TOKEN to the secret ID of a valid one")
	}
	if err != nil {
		return nil, 0, p.explain(err, listJobs, api.AllNamespacesNamespace)
	}
	names := make([]string, len(namespaces))
	for i, namespace := range namespaces {
		names[i] = namespace.Name
	}
	slices.Sort(names)
	return names, max(meta.LastIndex, 1), nil
}

// awaitNamespaces returns when the namespaces have outgrown sub. It also notices a
// revoked token or a dead link sooner than a missed heartbeat would.
func (p *platform) awaitNamespaces(ctx context.Context, sub subscription, visible []string, index uint64) error {
	// The limit only matters behind a proxy that answers blocking queries at once.
	limit := rate.NewLimiter(rate.Every(time.Second), 5)
	for {
		select {
		case <-time.After(limit.Reserve().Delay()):
		case <-ctx.Done():
			return ctx.Err()
		}
		names, next, err := p.visibleNamespaces(ctx, index)
		if err != nil {
			return err
		}
		// Even a namespace that the token cannot see ends its right to a wildcard stream.
		if sub.wildcard && next != index || len(p.namespaces) == 0 && !slices.Equal(names, visible) {
			return errNamespacesChanged
		}
		index = next
	}
}
