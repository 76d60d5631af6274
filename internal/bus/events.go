package bus

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rollcall/rollcall/rollout"
)

// previousHeader holds the stream sequence of the workload's event before, or 0.
const previousHeader = "Rollcall-Previous"

// AppendEvent stores e, and returns the sequence of what is then the workload's
// last event. It returns ErrConflict unless that was after, where 0 means that
// none is stored. After any other error e may have been stored.
func (b *Bus) AppendEvent(ctx context.Context, e rollout.Event, after uint64) (uint64, error) {
	w := e.Data.Workload
	msg, err := encode(rollout.Subject(w, e.Data.State), e)
	if err != nil {
		return 0, err
	}
	msg.Header.Set("Content-Type", rollout.ContentType)
	msg.Header.Set(previousHeader, strconv.FormatUint(after, 10))
	ack, err := b.store(ctx, msg, jetstream.WithMsgID(e.ID), jetstream.WithExpectLastSequenceForSubject(after, w.Subjects()))
	if err != nil {
		return 0, err
	}
	if !ack.Duplicate {
		return ack.Sequence, nil
	}
	// A replicated stream knows a repeat by its id, before it looks at the sequence.
	_, last, err := b.LastEvent(ctx, w)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return 0, err
	}
	if last != after {
		return 0, ErrConflict
	}
	return last, nil
}

// LastEvent returns a workload's last event and its sequence, or ErrNotFound.
// It sees every event that was acknowledged before the call.
func (b *Bus) LastEvent(ctx context.Context, w rollout.Workload) (rollout.Event, uint64, error) {
	msg, err := b.current(ctx, rollout.Stream, w.Subjects())
	if err != nil {
		return rollout.Event{}, 0, err
	}
	e, err := decode[rollout.Event](msg.Subject, msg.Header, msg.Data)
	return e, msg.Sequence, err
}

// EventsBackward calls fn with a workload's events, newest first, until it
// returns false or retention has taken the rest. Each costs one request.
func (b *Bus) EventsBackward(ctx context.Context, w rollout.Workload, fn func(rollout.Event) (more bool)) error {
	msg, err := b.current(ctx, rollout.Stream, w.Subjects())
	for ; err == nil; msg, err = b.eventBefore(ctx, w, msg) {
		e, err := decode[rollout.Event](msg.Subject, msg.Header, msg.Data)
		if err != nil || !fn(e) {
			return err
		}
	}
	return unlessNotFound(err)
}

func (b *Bus) eventBefore(ctx context.Context, w rollout.Workload, msg *nats.RawStreamMsg) (*nats.RawStreamMsg, error) {
	previous, err := strconv.ParseUint(msg.Header.Get(previousHeader), 10, 64)
	switch {
	case err != nil || previous >= msg.Sequence:
		return nil, fmt.Errorf("event %d has no valid %s header", msg.Sequence, previousHeader)
	case previous == 0:
		return nil, ErrNotFound
	case b.agentOf == "":
		return b.at(ctx, rollout.Stream, previous)
	}
	// Only a consumer's filter confines a read by sequence to an agent's own cluster.
	r, err := b.readFrom(ctx, rollout.Stream, w.Subjects(), previous)
	if err != nil {
		return nil, err
	}
	defer r.close()
	batch, err := r.first(ctx, requestTimeout)
	for len(batch) > 0 && batch[0].sequence < previous { // a replica that lags starts at its own end
		batch, err = r.first(ctx, requestTimeout)
	}
	switch {
	case err != nil:
		return nil, err
	case len(batch) == 0:
		return nil, fmt.Errorf("read event %d: %w", previous, context.DeadlineExceeded)
	case batch[0].sequence != previous:
		return nil, ErrNotFound
	}
	return &nats.RawStreamMsg{Subject: batch[0].Subject, Sequence: previous, Header: batch[0].Header, Data: batch[0].Data}, nil
}
