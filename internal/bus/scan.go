package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Each calls fn once for every key, in no useful order, and stops at its first
// error. It sees every write that was acknowledged before the call, and fn may
// write to the bucket. It holds one batch of values at a time, and the keys.
func (k Bucket[T]) Each(ctx context.Context, fn func(key string, v T, revision uint64) error) error {
	seen := map[string]struct{}{}
	r, err := k.catchUp(ctx, func(key string, v *T, revision uint64) error {
		if _, again := seen[key]; again || v == nil {
			return nil
		}
		seen[key] = struct{}{}
		return fn(key, *v, revision)
	})
	if r != nil {
		r.close()
	}
	return err
}

// Watch calls fn with every value, then caughtUp once, then fn with each change,
// where nil is a deletion. Changes to one key may be merged. After an outage it
// gives what changed meanwhile. It returns nil when ctx ends, and an error only
// for a value that it cannot read.
func (k Bucket[T]) Watch(ctx context.Context, fn func(key string, v *T), caughtUp func()) error {
	w := watch[T]{Bucket: k, fn: fn, caughtUp: caughtUp, known: map[string]sighting{}}
	err := k.bus.retry(ctx, "watching "+k.root+"> again", time.Second, func() error {
		err := w.follow(ctx)
		if _, ok := errors.AsType[unreadable](err); ok {
			return backoff.Permanent(err)
		}
		return err
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// unreadable is a fault in a value, which reading it again will not cure.
type unreadable struct{ error }

func (u unreadable) Unwrap() error { return u.error }

type watch[T any] struct {
	Bucket[T]
	fn       func(key string, v *T)
	caughtUp func()
	known    map[string]sighting
	round    int
}

type sighting struct {
	revision uint64
	round    int
}

// follow reads everything, reports the differences, and goes on until an error.
func (w *watch[T]) follow(ctx context.Context) error {
	w.round++
	r, err := w.catchUp(ctx, w.saw)
	if r != nil {
		defer r.close()
	}
	if err != nil {
		return err
	}
	for key, last := range w.known {
		if last.round != w.round {
			delete(w.known, key)
			w.fn(key, nil)
		}
	}
	if w.caughtUp != nil {
		w.caughtUp()
		w.caughtUp = nil
	}
	for {
		if _, err := w.step(ctx, r, longPull, w.saw); err != nil {
			return err
		}
	}
}

func (w *watch[T]) saw(key string, v *T, revision uint64) error {
	last, known := w.known[key]
	fresh := revision > last.revision
	switch {
	case v != nil:
		w.known[key] = sighting{max(revision, last.revision), w.round}
	case fresh && known:
		delete(w.known, key)
	default:
		return nil
	}
	if fresh {
		w.fn(key, v)
	}
	return nil
}

type visitor[T any] func(key string, v *T, revision uint64) error

// maxChases bounds how often a scan goes on to writes that came while it ran.
const maxChases = 8

// catchUp visits what the bucket holds. The caller closes the reader, if there is one.
func (k Bucket[T]) catchUp(ctx context.Context, visit visitor[T]) (*reader, error) {
	r, err := k.bus.readFrom(ctx, k.stream, k.root+">", 0)
	if err != nil {
		return nil, fmt.Errorf("read %s>: %w", k.root, err)
	}
	if !k.bus.Embedded() {
		if err := k.awaitReplica(ctx, r); err != nil {
			return r, fmt.Errorf("read %s>: %w", k.root, err)
		}
	}
	// A key that is written during the scan moves to the end, so the end is asked for
	// again. The consumer's count of what is pending lags, and cannot tell.
	var reached uint64
	for range maxChases {
		head, err := k.bus.head(ctx, k.stream, k.root+">")
		if err != nil || reached >= head {
			return r, err
		}
		for reached < head || r.pending > 0 {
			last, err := k.step(ctx, r, time.Second, visit)
			if err == nil && last == 0 {
				// What was last may have been a marker that has since expired.
				head, err = k.bus.head(ctx, k.stream, k.root+">")
			}
			if err != nil {
				return r, err
			}
			reached = max(reached, last)
		}
	}
	return r, nil
}

// awaitReplica returns once the replica that serves r has all that the leader had,
// with r at the start. Until then it would give values that are already replaced.
func (k Bucket[T]) awaitReplica(ctx context.Context, r *reader) error {
	for arrived := []entry(nil); len(arrived) == 0; {
		head, err := k.bus.head(ctx, k.stream, k.root+">")
		if err != nil {
			return err
		}
		if head == 0 {
			break
		}
		if err := r.seek(ctx, head); err != nil {
			return err
		}
		if arrived, err = r.first(ctx, time.Second); err != nil {
			return err
		}
	}
	return r.seek(ctx, 1)
}

// step visits one batch, and returns its last sequence or 0.
func (k Bucket[T]) step(ctx context.Context, r *reader, wait time.Duration, visit visitor[T]) (last uint64, err error) {
	batch, err := r.next(ctx, wait)
	if err != nil {
		return 0, fmt.Errorf("read %s>: %w", k.root, err)
	}
	for _, e := range batch {
		var value *T
		if !deleted(e.Header) {
			v, err := decode[T](e.Subject, e.Header, e.Data)
			if err != nil {
				return 0, unreadable{err}
			}
			value = &v
		}
		if err := visit(strings.TrimPrefix(e.Subject, k.root), value, e.sequence); err != nil {
			return 0, err
		}
		last = e.sequence
	}
	return last, nil
}
