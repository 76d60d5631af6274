package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

const (
	// leaseLife is how long JetStream keeps a lease after its last renewal.
	leaseLife = 7 * time.Second
	// leaseTrust is how long its holder relies on it, from when that renewal was
	// sent. The difference is for work to stop, and for the servers' clocks.
	leaseTrust = 5 * time.Second
	renewEvery = time.Second
	askEvery   = 250 * time.Millisecond
)

// Lead runs work while this process holds the lease, whose name is a Key. It ends
// work's context before anyone else can take the lease, and then competes again.
// It returns nil when ctx ends, or what work returns if that stops while leading.
// The embedded server needs no lease, since only one process has its data.
func (b *Bus) Lead(ctx context.Context, name string, work func(ctx context.Context) error) error {
	if b.Embedded() {
		if err := work(ctx); ctx.Err() == nil {
			return err
		}
		return nil
	}
	l := lease{bucket: Bucket[string]{b, leases.stream(), leases.subject("")}, name: name, holder: rand.Text()}
	if _, err := l.bucket.subject(name); err != nil {
		return err
	}
	for ctx.Err() == nil {
		switch until, err := l.claim(ctx); {
		case err == nil:
			if stopped, err := l.hold(ctx, until, work); stopped {
				return err
			}
		case errors.Is(err, ErrDenied), errors.Is(err, ErrNewerFormat):
			return fmt.Errorf("take the lease %s: %w", name, err)
		default:
			sleep(ctx, askEvery)
		}
	}
	return nil
}

// trustKey finds, in the context of a leader's work, until when its lease can be relied on.
type trustKey struct{}

// Lapsed reports whether ctx comes from a Lead whose lease can no longer be relied
// on. A process that was frozen learns it here before ctx ends, so work asks before
// each act that the store cannot refuse.
func Lapsed(ctx context.Context) bool {
	until, leased := ctx.Value(trustKey{}).(*atomic.Pointer[time.Time])
	return leased && time.Now().After(*until.Load())
}

var errTaken = errors.New("another process holds the lease")

type lease struct {
	bucket       Bucket[string]
	name, holder string
	// revision is that of this holder's last write, or 0 if that is in doubt.
	revision uint64
}

// claim takes or renews the lease, and returns until when it can be relied on.
func (l *lease) claim(ctx context.Context) (until time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*renewEvery)
	defer cancel()
	if l.revision == 0 {
		holder, revision, err := l.bucket.Get(ctx, l.name)
		if err == nil && holder != l.holder {
			err = errTaken
		}
		if unlessNotFound(err) != nil {
			return until, err
		}
		l.revision = revision
	}
	until = time.Now().Add(leaseTrust)
	l.revision, err = l.bucket.Put(ctx, l.name, l.holder, l.revision)
	return until, err
}

// hold runs work and renews the lease until work has returned, however long that
// takes after ctx ends. It reports whether work stopped of its own accord.
func (l *lease) hold(ctx context.Context, until time.Time, work func(context.Context) error) (stopped bool, err error) {
	log := l.bucket.bus.log.With("lease", l.name)
	log.Info("leading")
	var trusted atomic.Pointer[time.Time]
	trusted.Store(&until)
	leading, resign := context.WithCancel(context.WithValue(ctx, trustKey{}, &trusted))
	defer resign()
	lapse := time.AfterFunc(time.Until(until), func() {
		resign()
		log.Warn("could not renew the lease in time; standing by")
	})
	defer lapse.Stop()

	working, finished := context.WithCancel(context.Background())
	go func() {
		defer finished()
		err = work(leading)
		stopped = leading.Err() == nil
	}()
	// A renewal is never cut short, so that its revision is known for the release.
	detached := context.WithoutCancel(ctx)
	for pause := renewEvery; sleep(working, pause); {
		pause = askEvery
		switch until, err := l.claim(detached); {
		case errors.Is(err, errTaken): // as after someone deleted it
			trusted.Store(new(time.Time))
			resign()
		case err == nil && lapse.Stop():
			trusted.Store(&until)
			lapse.Reset(time.Until(until))
			pause = renewEvery
		}
	}
	l.release(detached)
	return stopped, err
}

// release lets another process take over at once. If it fails, the lease expires.
func (l *lease) release(ctx context.Context) {
	if l.revision != 0 {
		ctx, cancel := context.WithTimeout(ctx, 2*renewEvery)
		defer cancel()
		_ = l.bucket.Delete(ctx, l.name, l.revision)
		l.revision = 0
	}
}
