package bus

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/rollcall/rollcall/rollout"
)

// EventsSince calls fn, oldest first, with each event stored since a time whose state is wanted.
func (b *Bus) EventsSince(ctx context.Context, since time.Time, wanted func(rollout.State) bool, fn func(rollout.Event)) error {
	r, err := b.startReader(ctx, rollout.Stream, jetstream.ConsumerConfig{FilterSubject: rollout.AllSubjects, DeliverPolicy: jetstream.DeliverByStartTimePolicy, OptStartTime: &since})
	if err != nil {
		return err
	}
	defer r.close()
	for r.pending > 0 {
		batch, err := r.next(ctx, requestTimeout)
		if err != nil || len(batch) == 0 {
			return err
		}
		for _, msg := range batch {
			if !wanted(rollout.State(msg.Subject[strings.LastIndexByte(msg.Subject, '.')+1:])) {
				continue
			}
			e, err := decode[rollout.Event](msg.Subject, msg.Header, msg.Data)
			if err != nil {
				return fmt.Errorf("event %d: %w", msg.sequence, err)
			}
			fn(e)
		}
	}
	return nil
}
