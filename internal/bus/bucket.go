package bus

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rollcall/rollcall/rollout"
)

const (
	operationHeader = "KV-Operation"
	// maxKey keeps every request about a key within a line of the NATS protocol.
	maxKey = 2048
)

// markerLife is how long a deletion stays in a bucket for watchers to see. One
// that falls further behind has lost its consumer, and reads everything again.
var markerLife = 2 * abandonedAfter

var validKey = regexp.MustCompile(`^[\w/=-]+(\.[\w/=-]+)*$`)

// Key makes a valid key of any texts, with one dot-separated token for each.
// Different texts give different keys.
func Key(parts ...string) string {
	tokens := make([]string, len(parts))
	for i, part := range parts {
		if tokens[i] = strings.ReplaceAll(rollout.Token(part), "%", "="); part == "" {
			tokens[i] = "="
		}
	}
	return strings.Join(tokens, ".")
}

// Bucket is a typed view of the keys under a prefix. Its keys are relative to that.
type Bucket[T any] struct {
	bus    *Bus
	stream string
	// root is the subject of every key, up to and with the last dot.
	root string
}

// NewBucket returns the view of the keys under prefix, which is itself a key.
func NewBucket[T any](b *Bus, prefix string) Bucket[T] {
	root := strings.TrimSuffix(state.subject(prefix), ".") + "."
	return Bucket[T]{b, state.stream(), root}
}

func (k Bucket[T]) subject(key string) (string, error) {
	if len(key) > maxKey || !validKey.MatchString(key) {
		return "", fmt.Errorf("%.80q is not a key of at most %d bytes, as made by bus.Key", key, maxKey)
	}
	return k.root + key, nil
}

func deleted(header nats.Header) bool { return header.Get(operationHeader) != "" }

// Get returns a value and its revision, or ErrNotFound. It sees every write that
// was acknowledged before the call, on any replica.
func (k Bucket[T]) Get(ctx context.Context, key string) (v T, revision uint64, err error) {
	subject, err := k.subject(key)
	if err != nil {
		return v, 0, err
	}
	msg, err := k.bus.current(ctx, k.stream, subject)
	if err != nil {
		return v, 0, err
	}
	if deleted(msg.Header) {
		return v, 0, ErrNotFound
	}
	v, err = decode[T](subject, msg.Header, msg.Data)
	return v, msg.Sequence, err
}

// Put stores v if the key is at revision, where 0 means absent, and returns the
// new revision. Otherwise it returns ErrConflict. After any other error v may
// have been stored.
func (k Bucket[T]) Put(ctx context.Context, key string, v T, revision uint64) (uint64, error) {
	subject, err := k.subject(key)
	if err != nil {
		return 0, err
	}
	msg, err := encode(subject, v)
	if err != nil {
		return 0, err
	}
	ack, err := k.bus.store(ctx, msg, jetstream.WithExpectLastSequencePerSubject(revision))
	if revision == 0 && errors.Is(err, ErrConflict) {
		ack, err = k.putOverMarker(ctx, msg)
	}
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}

// putOverMarker creates a key whose deletion is still on record.
func (k Bucket[T]) putOverMarker(ctx context.Context, msg *nats.Msg) (ack *jetstream.PubAck, err error) {
	// The second try is for a marker that expires between the read and the write.
	for range 2 {
		var revision uint64
		switch marker, err := k.bus.current(ctx, k.stream, msg.Subject); {
		case errors.Is(err, ErrNotFound):
		case err != nil:
			return nil, err
		case !deleted(marker.Header):
			return nil, ErrConflict
		default:
			revision = marker.Sequence
		}
		if ack, err = k.bus.store(ctx, msg, jetstream.WithExpectLastSequencePerSubject(revision)); !errors.Is(err, ErrConflict) {
			break
		}
	}
	return ack, err
}

// Delete removes a key if it is at revision, and otherwise returns ErrConflict.
// With revision 0 it removes whatever is there.
func (k Bucket[T]) Delete(ctx context.Context, key string, revision uint64) error {
	subject, err := k.subject(key)
	if err != nil {
		return err
	}
	options := []jetstream.PublishOpt{jetstream.WithMsgTTL(markerLife.Round(time.Second))}
	if revision != 0 {
		options = append(options, jetstream.WithExpectLastSequencePerSubject(revision))
	}
	_, err = k.bus.store(ctx, &nats.Msg{Subject: subject, Header: nats.Header{operationHeader: {"DEL"}}}, options...)
	return err
}
