package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	maxBatch = 256
	// heartbeat is how often the server shows that an idle consumer is still there.
	heartbeat = requestTimeout / 2
	// longPull is how long one request waits for a message.
	longPull = 30 * time.Second
	// abandonedAfter is when the server drops a temporary consumer that nobody reads.
	abandonedAfter = 30 * time.Second
)

var errGap = errors.New("a message went astray")

// entry is a message with its place in the stream.
type entry struct {
	*nats.Msg
	sequence uint64
}

// reader takes messages from a consumer in order, with none missing. After any
// error it is spent, and the caller starts another from where it had got to.
//
// It makes its own pull requests, because the client's Fetch ends a batch that is
// late just as it ends one that is complete.
type reader struct {
	bus          *Bus
	stream, name string
	temporary    bool
	inbox        *nats.Subscription
	delivered    uint64
	// pending is how many more messages there were at the last one.
	pending uint64
}

// newReader reads a consumer. Unless that is new, the caller must first seek.
func (b *Bus) newReader(stream, name string) (*reader, error) {
	inbox, err := b.link.SubscribeSync(b.link.NewInbox())
	return &reader{bus: b, stream: stream, name: name, inbox: inbox}, err
}

// readFrom starts a reader on a temporary consumer, which stores nothing on disk.
// From sequence 0 it can seek anywhere.
func (b *Bus) readFrom(ctx context.Context, stream, filter string, sequence uint64) (*reader, error) {
	config := jetstream.ConsumerConfig{FilterSubject: filter}
	if sequence > 0 {
		config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, sequence
	}
	return b.startReader(ctx, stream, config)
}

// startReader is readFrom for a config that says what to read and where to begin.
func (b *Bus) startReader(ctx context.Context, stream string, config jetstream.ConsumerConfig) (*reader, error) {
	ctx, done := b.link.guard(ctx, "", requestTimeout)
	defer done()
	config.AckPolicy, config.MemoryStorage, config.Replicas, config.InactiveThreshold = jetstream.AckNonePolicy, true, 1, abandonedAfter
	consumer, err := b.js.CreateConsumer(ctx, stream, config)
	if err != nil {
		return nil, b.link.explain(ctx, err)
	}
	r, err := b.newReader(stream, consumer.CachedInfo().Name)
	if err != nil {
		return nil, err
	}
	r.temporary, r.pending = true, consumer.CachedInfo().NumPending
	return r, nil
}

func (r *reader) api(verb string) string {
	return "$JS.API.CONSUMER." + verb + "." + r.stream + "." + r.name
}

// request calls try, and again with more patience while nobody answers: word of a
// new consumer can be slower to cross a cluster than the first request for it.
func (r *reader) request(ctx context.Context, verb string, try func(ctx context.Context, patience time.Duration) error) (err error) {
	ctx, done := r.bus.link.guard(ctx, r.api(verb), 2*longPull)
	defer done()
	for patience := 50 * time.Millisecond; patience < requestTimeout; patience *= 2 {
		again := time.Now().Add(patience)
		if err = try(ctx, patience); !errors.Is(err, nats.ErrNoResponders) || !sleep(ctx, time.Until(again)) {
			break
		}
	}
	return r.bus.link.explain(ctx, err)
}

// seek moves to a sequence or, with 0, back to the first message not acknowledged.
func (r *reader) seek(ctx context.Context, sequence uint64) error {
	return r.request(ctx, "RESET", func(ctx context.Context, patience time.Duration) error {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		reset, err := r.bus.js.ResetConsumerToSequence(ctx, r.stream, r.name, sequence)
		switch {
		case err == nil:
			r.delivered, r.pending = 0, reset.NumPending
		case ctx.Err() != nil: // the server does not say that nobody took this request
			return nats.ErrNoResponders
		}
		return err
	})
}

// close withdraws any pull, and deletes a temporary consumer. If that fails, both expire.
func (r *reader) close() {
	_ = r.inbox.Unsubscribe()
	if r.temporary {
		_ = r.bus.link.PublishRequest(r.api("DELETE"), r.inbox.Subject, nil)
	}
}

// next waits for one message and returns it with those that are ready behind
// it. It returns none if none came within wait.
func (r *reader) next(ctx context.Context, wait time.Duration) (batch []entry, err error) {
	if r.pending == 0 {
		if batch, err = r.first(ctx, wait); err != nil || r.pending == 0 {
			return batch, err
		}
	}
	rest, err := r.pull(ctx, server.JSApiConsumerGetNextRequest{Batch: int(min(r.pending, uint64(maxBatch-len(batch)))), NoWait: true})
	if err != nil {
		return nil, err
	}
	return append(batch, rest...), nil
}

// first returns one message, or none if none came within wait.
func (r *reader) first(ctx context.Context, wait time.Duration) ([]entry, error) {
	return r.pull(ctx, server.JSApiConsumerGetNextRequest{Batch: 1, Expires: wait, Heartbeat: min(heartbeat, wait/3)})
}

func (r *reader) pull(ctx context.Context, request server.JSApiConsumerGetNextRequest) (batch []entry, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	err = r.request(ctx, "MSG.NEXT", func(ctx context.Context, _ time.Duration) error {
		err := r.bus.link.PublishRequest(r.api("MSG.NEXT"), r.inbox.Subject, body)
		for more := true; err == nil && more && len(batch) < request.Batch; {
			batch, more, err = r.receive(ctx, batch)
		}
		return err
	})
	return batch, err
}

// receive adds a message to batch, or takes the server's word on the pull.
func (r *reader) receive(ctx context.Context, batch []entry) (_ []entry, more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	msg, err := r.inbox.NextMsgWithContext(ctx)
	if err != nil {
		return nil, false, err
	}
	if msg.Reply == "" {
		switch msg.Header.Get("Status") {
		case "100": // a heartbeat
			return batch, true, nil
		case "404", "408": // nothing more is ready, or none came in time
			r.pending = 0
			return batch, false, nil
		}
		return nil, false, fmt.Errorf("the server ended a pull: %s", msg.Header.Get("Description"))
	}
	meta, err := msg.Metadata()
	if err != nil {
		return nil, false, err
	}
	if r.delivered++; meta.Sequence.Consumer != r.delivered || meta.NumDelivered > 1 {
		return nil, false, errGap
	}
	r.pending = meta.NumPending
	return append(batch, entry{msg, meta.Sequence.Stream}), true, nil
}
