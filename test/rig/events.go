package rig

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rollcall/rollcall/rollout"
)

// Published is one message of the stream, as a subscriber gets it.
type Published struct {
	rollout.Event
	NATSSubject string
	Payload     []byte
}

// Replay reads the whole stream as an ordinary subscriber would.
func Replay(ctx context.Context, url string, options ...nats.Option) (events []Published, err error) {
	conn, err := nats.Connect(url, options...)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	consumer, err := js.CreateConsumer(ctx, rollout.Stream, jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true})
	if err != nil {
		return nil, err
	}
	defer func() { _ = js.DeleteConsumer(ctx, rollout.Stream, consumer.CachedInfo().Name) }() // It would expire anyway.
	for left := int(consumer.CachedInfo().NumPending); left > 0 && ctx.Err() == nil; {
		batch, err := consumer.Fetch(min(left, 500), jetstream.FetchMaxWait(10*time.Second))
		if err != nil {
			return nil, err
		}
		for msg := range batch.Messages() {
			event, err := rollout.ParseEvent(msg.Data())
			if err != nil {
				return nil, err
			}
			events, left = append(events, Published{event, msg.Subject(), msg.Data()}), left-1
		}
		if err := batch.Error(); err != nil {
			return nil, err
		}
	}
	return events, ctx.Err()
}
