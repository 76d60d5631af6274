package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rollcall/rollcall/rollout"
)

// Log is a typed view of a private stream.
type Log[T any] struct {
	bus *Bus
	feed
}

// News is the feed that delivery follows. It keeps 30 days or 256 MiB.
func News[T any](b *Bus) Log[T] { return Log[T]{b, news} }

// Audit is the record of actions. It keeps 400 days or 256 MiB.
func Audit[T any](b *Bus) Log[T] { return Log[T]{b, audit} }

// Append returns nil only once v is stored. After an error it may be stored anyway.
// The cluster is empty for an entry that concerns none.
func (l Log[T]) Append(ctx context.Context, cluster string, v T) error {
	msg, err := encode(l.prefix+cmp.Or(rollout.Token(cluster), "_"), v)
	if err != nil {
		return err
	}
	_, err = l.bus.store(ctx, msg)
	return err
}

// Backward calls fn with each entry, newest first, until it returns false.
func (l Log[T]) Backward(ctx context.Context, fn func(T) (more bool)) error {
	msg, err := l.bus.last(ctx, l.stream, l.prefix+">")
	for ; err == nil; msg, err = l.bus.at(ctx, l.stream, msg.Sequence-1) {
		v, err := decode[T](msg.Subject, msg.Header, msg.Data)
		if err != nil || !fn(v) || msg.Sequence == 1 {
			return err
		}
	}
	return unlessNotFound(err)
}

func unlessNotFound(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// Follower is a place in a Log.
type Follower[T any] struct {
	log     Log[T]
	durable string
	// handled is the sequence of the last entry that is done with.
	handled uint64
}

// Follow returns the place that is kept under the name durable, which may be any
// text. A new name starts at the log's end. So does "", whose place is not kept.
func (l Log[T]) Follow(ctx context.Context, durable string) (*Follower[T], error) {
	head, err := l.bus.head(ctx, l.stream, l.prefix+">")
	if err != nil {
		return nil, err
	}
	if durable == "" {
		return &Follower[T]{log: l, handled: head}, nil
	}
	f := &Follower[T]{log: l, durable: Key(durable)}
	if err := f.ensure(ctx, head); err != nil {
		return nil, fmt.Errorf("follow %s as %s: %w", l.stream, durable, err)
	}
	return f, nil
}

// ensure creates the durable consumer, if it is missing, to start after a sequence.
func (f *Follower[T]) ensure(ctx context.Context, after uint64) error {
	b := f.log.bus
	ctx, done := b.link.guard(ctx, "", requestTimeout)
	defer done()
	_, err := b.js.Consumer(ctx, f.log.stream, f.durable)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		_, err = b.js.CreateConsumer(ctx, f.log.stream, jetstream.ConsumerConfig{
			Durable: f.durable, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: after + 1,
			AckPolicy: jetstream.AckAllPolicy, AckWait: requestTimeout,
		})
	}
	if errors.Is(err, jetstream.ErrConsumerExists) { // another replica was quicker
		return nil
	}
	return b.link.explain(ctx, err)
}

// Run hands fn the entries in order, at least once, in batches of whatever is
// ready (1 to 256). A batch is acknowledged when fn returns nil, and otherwise
// tried again with backoff. What an earlier Run left unacknowledged comes first.
// Only one Run at a time may use a name.
//
// It returns nil when ctx ends, and an error only for an entry of a newer format.
// An entry that is merely malformed is logged and passed over.
func (f *Follower[T]) Run(ctx context.Context, fn func(ctx context.Context, batch []T) error) error {
	err := f.log.bus.retry(ctx, "following "+f.log.stream+" again", time.Second, func() error {
		r, err := f.open(ctx)
		if err != nil {
			return err
		}
		defer r.close()
		for err == nil && ctx.Err() == nil {
			err = f.step(ctx, r, fn)
		}
		return err
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (f *Follower[T]) open(ctx context.Context) (*reader, error) {
	b := f.log.bus
	if f.durable == "" {
		return b.readFrom(ctx, f.log.stream, "", f.handled+1)
	}
	if err := f.ensure(ctx, f.handled); err != nil {
		return nil, err
	}
	r, err := b.newReader(f.log.stream, f.durable)
	if err != nil {
		return nil, err
	}
	// Left alone, JetStream would redeliver only after a wait, and behind later entries.
	if err := r.seek(ctx, 0); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (f *Follower[T]) step(ctx context.Context, r *reader, fn func(context.Context, []T) error) error {
	b := f.log.bus
	entries, err := r.next(ctx, longPull)
	if err != nil || len(entries) == 0 || ctx.Err() != nil {
		return err
	}
	batch := make([]T, 0, len(entries))
	for _, e := range entries {
		switch v, err := decode[T](e.Subject, e.Header, e.Data); {
		case errors.Is(err, ErrNewerFormat):
			return backoff.Permanent(err)
		case err != nil:
			b.log.Error("passing over an entry that cannot be read", "sequence", e.sequence, "error", err)
		default:
			batch = append(batch, v)
		}
	}
	if len(batch) > 0 {
		if err := b.retry(ctx, "trying a batch again", 10*time.Second, func() error { return fn(ctx, batch) }); err != nil {
			return err
		}
	}
	last := entries[len(entries)-1]
	if f.handled = last.sequence; f.durable == "" {
		return nil
	}
	// A batch that was finished during a clean stop is not repeated.
	ctx, done := b.link.guard(context.WithoutCancel(ctx), "", requestTimeout)
	defer done()
	return b.link.explain(ctx, last.AckSync(nats.Context(ctx)))
}
