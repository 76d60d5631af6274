package bus

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rollcall/rollcall/rollout"
)

// format is the version of everything stored and sent. It rises only with a
// change that an earlier release would misread.
const (
	format       = 1
	formatHeader = "Rollcall-Format"
)

// JetStream's codes for a write that another one came before.
const (
	codeWrongSequence    = jetstream.JSErrCodeStreamWrongLastSequence
	codeSequenceInFlight = jetstream.ErrorCode(10164)
	codeIDInFlight       = jetstream.ErrorCode(10158)
)

func encode[T any](subject string, v T) (*nats.Msg, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", subject, err)
	}
	return &nats.Msg{Subject: subject, Data: data, Header: nats.Header{formatHeader: {strconv.Itoa(format)}}}, nil
}

func decode[T any](subject string, header nats.Header, data []byte) (v T, err error) {
	written, err := strconv.Atoi(header.Get(formatHeader))
	if err != nil {
		return v, fmt.Errorf("%s was not written by rollcall: it has no %s header", subject, formatHeader)
	}
	if written > format {
		return v, fmt.Errorf("%s was %w (format %d, and this one reads %d); upgrade rollcall", subject, ErrNewerFormat, written, format)
	}
	if err := json.Unmarshal(data, &v); err != nil {
		return v, fmt.Errorf("decode %s: %w", subject, err)
	}
	return v, nil
}

// store returns nil only once msg is stored. After ErrConflict it is not, and
// after any other error it may be.
func (b *Bus) store(ctx context.Context, msg *nats.Msg, options ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	if err := b.Healthy(); err != nil {
		return nil, err
	}
	ctx, done := b.link.guard(ctx, msg.Subject, requestTimeout)
	defer done()
	ack, err := b.js.PublishMsg(ctx, msg, options...)
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		switch api.ErrorCode {
		case codeWrongSequence, codeSequenceInFlight, codeIDInFlight:
			return nil, conflict{api}
		}
	}
	if err != nil {
		// JetStream does not answer a write that the disk refused.
		return nil, fmt.Errorf("store %s: %w", msg.Subject, cmp.Or(b.Healthy(), b.link.explain(ctx, err)))
	}
	return ack, nil
}

// conflict is an ErrConflict that keeps JetStream's answer.
type conflict struct{ answer *jetstream.APIError }

func (conflict) Error() string { return ErrConflict.Error() }
func (conflict) Unwrap() error { return ErrConflict }

// read makes one request for a stored message, on the subject api.
func (b *Bus) read(ctx context.Context, api string, get func(nats.JSOpt) (*nats.RawStreamMsg, error)) (*nats.RawStreamMsg, error) {
	ctx, done := b.link.guard(ctx, api, requestTimeout)
	defer done()
	msg, err := get(nats.Context(ctx))
	if errors.Is(err, nats.ErrMsgNotFound) {
		return nil, ErrNotFound
	}
	if err != nil {
		return nil, fmt.Errorf("read from JetStream: %w", b.link.explain(ctx, err))
	}
	return msg, nil
}

const leaderGet = "$JS.API.STREAM.MSG.GET."

// at reads a message from the stream's leader.
func (b *Bus) at(ctx context.Context, stream string, sequence uint64) (*nats.RawStreamMsg, error) {
	return b.read(ctx, leaderGet+stream, func(within nats.JSOpt) (*nats.RawStreamMsg, error) {
		return b.messages.GetMsg(stream, sequence, within)
	})
}

// last reads the last message under a subject. A hub asks the stream's leader.
// Permissions cannot confine that request to a subject, so an agent makes a
// direct get, which a replica that lags may answer.
func (b *Bus) last(ctx context.Context, stream, subject string) (*nats.RawStreamMsg, error) {
	api, options := leaderGet+stream, []nats.JSOpt{}
	if b.agentOf != "" {
		api, options = "$JS.API.DIRECT.GET."+stream+"."+subject, append(options, nats.DirectGet())
	}
	return b.read(ctx, api, func(within nats.JSOpt) (*nats.RawStreamMsg, error) {
		return b.messages.GetLastMsg(stream, subject, append(options, within)...)
	})
}

// current is last, but never older than what the leader had when it was called.
func (b *Bus) current(ctx context.Context, stream, subject string) (*nats.RawStreamMsg, error) {
	if b.agentOf == "" {
		return b.last(ctx, stream, subject)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for {
		head, err := b.head(ctx, stream, subject)
		if err != nil {
			return nil, err
		}
		if head == 0 {
			return nil, ErrNotFound
		}
		msg, err := b.last(ctx, stream, subject)
		if lagging := errors.Is(err, ErrNotFound) || err == nil && msg.Sequence < head; !lagging {
			return msg, err
		}
		sleep(ctx, lagPause)
	}
}

// lagPause is the wait for a replica, or a write in flight, before asking again.
const lagPause = 5 * time.Millisecond

// head returns the leader's last sequence under a subject, or 0.
func (b *Bus) head(ctx context.Context, stream, subject string) (uint64, error) {
	if b.agentOf != "" {
		return b.headByRefusal(ctx, stream, subject)
	}
	msg, err := b.last(ctx, stream, subject)
	if errors.Is(err, ErrNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return msg.Sequence, nil
}

// headByRefusal asks a stream's leader in the one way open to an agent: by a write
// to a subject of its own, on a condition that cannot hold. The refusal names the sequence.
func (b *Bus) headByRefusal(ctx context.Context, stream, subject string) (sequence uint64, err error) {
	own := subject
	switch stream {
	case state.stream():
		own = state.subject(Key("clusters", b.agentOf))
	case rollout.Stream:
		own = "rollouts." + rollout.Token(b.agentOf) + "._"
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for {
		_, err := b.store(ctx, nats.NewMsg(own), jetstream.WithExpectLastSequenceForSubject(math.MaxInt64, subject))
		refusal, ok := errors.AsType[conflict](err)
		if !ok {
			return 0, fmt.Errorf("find the last write to %s: %w", subject, err)
		}
		if refusal.answer.ErrorCode == codeWrongSequence {
			return strconv.ParseUint(strings.TrimPrefix(refusal.answer.Description, "wrong last sequence: "), 10, 64)
		}
		sleep(ctx, lagPause)
	}
}
