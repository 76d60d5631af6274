package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	maxBatch = 256
	// heartbeat is how often the server shows that an idle consumer is still there.
	heartbeat = 2 * time.Second
	// longPull is how long one request waits for a message.
	longPull = 30 * time.Second
	// abandonedAfter is when the server drops a temporary consumer that nobody reads.
	abandonedAfter = 30 * time.Second
)

var errGap = errors.New("a message went astray")

// entry is a message with its place in the stream.
type entry struct {
	jetstream.Msg
	sequence uint64
}

// reader takes messages from a consumer in order, with none missing. After any
// error it is spent, and the caller starts another from where it had got to.
type reader struct {
	bus       *Bus
	consumer  jetstream.Consumer
	delivered uint64
	// pending is how many more messages there were at the last one.
	pending uint64
}

// readFrom starts a reader on a temporary consumer, which stores nothing on disk.
func (b *Bus) readFrom(ctx context.Context, stream, filter string, sequence uint64) (*reader, error) {
	ctx, done := b.link.guard(ctx, "", requestTimeout)
	defer done()
	consumer, err := b.js.CreateConsumer(ctx, stream, jetstream.ConsumerConfig{
		FilterSubject: filter, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: sequence,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: abandonedAfter,
	})
	if err != nil {
		return nil, b.link.explain(ctx, err)
	}
	return &reader{bus: b, consumer: consumer, pending: consumer.CachedInfo().NumPending}, nil
}

// discard deletes a temporary consumer without waiting. If that fails, it expires.
func (r *reader) discard() {
	info := r.consumer.CachedInfo()
	_ = r.bus.link.PublishRequest("$JS.API.CONSUMER.DELETE."+info.Stream+"."+info.Name, r.bus.link.NewInbox(), nil)
}

// next waits for one message and returns it with those that are ready behind
// it. It returns none if none came within wait.
func (r *reader) next(ctx context.Context, wait time.Duration) (batch []entry, err error) {
	if r.pending == 0 {
		if batch, err = r.await(ctx, wait); err != nil || r.pending == 0 {
			return batch, err
		}
	}
	asked := int(min(r.pending, uint64(maxBatch-len(batch))))
	r.pending = 0
	ready, err := r.consumer.FetchNoWait(asked)
	if err != nil {
		return nil, r.bus.link.explain(ctx, err)
	}
	return r.collect(ctx, batch, ready)
}

func (r *reader) await(ctx context.Context, wait time.Duration) ([]entry, error) {
	guarded, done := r.bus.link.guard(ctx, "", wait+requestTimeout)
	defer done()
	options := []jetstream.FetchOpt{jetstream.FetchMaxWait(wait)}
	if wait > 2*heartbeat {
		options = append(options, jetstream.FetchHeartbeat(heartbeat))
	}
	first, err := r.consumer.Fetch(1, options...)
	if err != nil {
		return nil, r.bus.link.explain(guarded, err)
	}
	return r.collect(guarded, nil, first)
}

func (r *reader) collect(ctx context.Context, batch []entry, fetched jetstream.MessageBatch) ([]entry, error) {
	for messages := fetched.Messages(); ; {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case msg, more := <-messages:
			if !more {
				if err := fetched.Error(); !errors.Is(err, nats.ErrTimeout) {
					return batch, err
				}
				return batch, nil
			}
			meta, err := msg.Metadata()
			if err != nil {
				return nil, err
			}
			if r.delivered++; meta.Sequence.Consumer != r.delivered || meta.NumDelivered > 1 {
				return nil, errGap
			}
			r.pending = meta.NumPending
			batch = append(batch, entry{msg, meta.Sequence.Stream})
		}
	}
}
