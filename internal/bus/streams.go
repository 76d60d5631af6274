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

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/rollout"
)

const (
	day = 24 * time.Hour
	// duplicateWindow is JetStream's own default.
	duplicateWindow = 2 * time.Minute
	// maxSubscribers bounds the consumers that clients may keep on the embedded server.
	maxSubscribers = 256
	// storedPrefix leads the copy of each stored event that is passed to live
	// subscribers, so that they never see a write that was refused.
	storedPrefix = "rollcall.stored."
)

// feed is a private stream.
type feed struct {
	stream, prefix string
	maxAge         time.Duration
}

const feedBytes = 256 << 20

var (
	news  = feed{"ROLLCALL_NEWS", "rollcall.news.", 30 * day}
	audit = feed{"ROLLCALL_AUDIT", "rollcall.audit.", 400 * day}
)

func (f feed) config() jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: f.stream, Subjects: []string{f.prefix + ">"},
		MaxAge: f.maxAge, MaxBytes: feedBytes, DenyDelete: true,
	}
}

// bucket is the name of a key-value bucket.
type bucket string

const (
	state  bucket = "rollcall"
	leases bucket = "rollcall_leases"
)

func (k bucket) stream() string            { return "KV_" + string(k) }
func (k bucket) subject(key string) string { return "$KV." + string(k) + "." + key }

// config is the standard layout of a bucket, less roll-ups, by which the right to
// write one key would be the right to erase them all.
func (k bucket) config(maxAge time.Duration) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: k.stream(), Subjects: []string{k.subject(">")},
		MaxMsgsPerSubject: 1, MaxAge: maxAge, Discard: jetstream.DiscardNew,
		AllowDirect: true, AllowMsgTTL: true, DenyDelete: true,
	}
}

func (b *Bus) streams(retention config.Retention) []jetstream.StreamConfig {
	events := jetstream.StreamConfig{
		Name: rollout.Stream, Subjects: []string{rollout.AllSubjects},
		Description: "State changes of rollouts, as CloudEvents",
		MaxAge:      time.Duration(cmp.Or(retention.MaxAge, config.DefaultMaxAge)),
		MaxBytes:    int64(cmp.Or(retention.MaxBytes, config.DefaultMaxBytes)),
		DenyDelete:  true,
		RePublish:   &jetstream.RePublish{Source: rollout.AllSubjects, Destination: storedPrefix + rollout.AllSubjects},
	}
	all := []jetstream.StreamConfig{news.config(), audit.config(), state.config(0)}
	if b.Embedded() {
		events.MaxConsumers = maxSubscribers
		return append(all, events)
	}
	events.AllowDirect = true
	return append(all, events, leases.config(leaseLife))
}

// makeStreams creates each stream, or updates it to today's settings.
func (b *Bus) makeStreams(ctx context.Context, retention config.Retention, storage jetstream.StorageType, replicas int) error {
	// A cluster that is electing its leaders answers late or not at all.
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for _, stream := range b.streams(retention) {
		stream.Storage, stream.Replicas = storage, replicas
		stream.Duplicates = min(duplicateWindow, cmp.Or(stream.MaxAge, duplicateWindow))
		var last error
		// Of two hubs that make a stream at once, one may get no answer, so the first tries are short.
		patience := requestTimeout / 16
		if b.retry(ctx, "waiting for JetStream", time.Second, func() error {
			patience = min(2*patience, requestTimeout)
			ctx, done := b.link.guard(ctx, "$JS.API.STREAM.UPDATE."+stream.Name, patience)
			defer done()
			_, err := b.js.CreateOrUpdateStream(ctx, stream)
			if last = b.link.explain(ctx, err); last != nil && !passing(last) {
				return backoff.Permanent(last)
			}
			return last
		}) != nil {
			return fmt.Errorf("cannot set up the stream %s: %w; %s", stream.Name, last, streamRemedy(last))
		}
	}
	return nil
}

// JetStream's codes for a stream that cannot be made.
const (
	codeNoPeers         = jetstream.ErrorCode(10005)
	codeClusterNotReady = jetstream.ErrorCode(10008)
	codeNoStorage       = jetstream.ErrorCode(10047)
	codeNotClustered    = jetstream.ErrorCode(10074)
)

func codeOf(err error) jetstream.ErrorCode {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.ErrorCode
	}
	return 0
}

// passing reports whether err may clear by itself, as a cluster settles.
func passing(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, errDisconnected) ||
		codeOf(err) == codeClusterNotReady || codeOf(err) == codeNoPeers
}

func streamRemedy(err error) string {
	switch code := codeOf(err); {
	case errors.Is(err, ErrDenied):
		return "grant a hub's permissions from docs/events.md, or set agent: true"
	case errors.Is(err, nats.ErrNoResponders), code == jetstream.JSErrCodeJetStreamNotEnabled, code == jetstream.JSErrCodeJetStreamNotEnabledForAccount:
		return "enable JetStream for this NATS account"
	case code == codeNoStorage:
		return "lower nats.retention.max_bytes, or give JetStream more storage"
	case code == codeNoPeers, code == codeNotClustered:
		return "set nats.replicas to no more than the number of servers that are up and have room"
	}
	return "check the NATS server's log"
}

// awaitStreams returns once every stream exists.
func (b *Bus) awaitStreams(ctx context.Context) error {
	for _, stream := range b.streams(config.Retention{}) {
		err := b.retry(ctx, "waiting for a hub to make the stream "+stream.Name+"; start a rollcall without agent: true on this NATS", time.Second, func() error {
			// Stream info would list every cluster's subjects. A consumer that does not
			// exist tells as much as is needed, by the error.
			ctx, done := b.link.guard(ctx, "$JS.API.CONSUMER.INFO."+stream.Name+".none", requestTimeout)
			defer done()
			_, err := b.js.Consumer(ctx, stream.Name, "none")
			if errors.Is(err, jetstream.ErrConsumerNotFound) {
				return nil
			}
			if err = b.link.explain(ctx, err); errors.Is(err, ErrDenied) {
				return backoff.Permanent(fmt.Errorf("%w; grant an agent's permissions from docs/events.md", err))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
