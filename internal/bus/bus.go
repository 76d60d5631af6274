// Package bus is rollcall's only store and its only line between processes:
// typed streams, buckets, leases and requests on NATS JetStream, which is either
// embedded in the process or external.
package bus

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rollcall/rollcall/internal/config"
)

// The errors that callers tell apart, with errors.Is.
var (
	// ErrNotFound means that nothing is stored under the name.
	ErrNotFound = errors.New("not found")
	// ErrConflict means that this call stored nothing, since another write came first.
	ErrConflict = errors.New("changed since it was read")
	// ErrNoServer means that there is no running rollcall to talk to.
	ErrNoServer = errors.New("no rollcall serve is running")
	// ErrNoResponder means that nobody serves an Endpoint, so the request had no effect.
	ErrNoResponder = errors.New("nobody is answering")
	// ErrDenied means that the credential was refused, or lacks the right.
	ErrDenied = errors.New("permission denied")
	// ErrNewerFormat means that a value comes from a later release.
	ErrNewerFormat = errors.New("written by a newer rollcall")
)

// requestTimeout bounds one exchange with JetStream, so that a lost reply is
// noticed whatever deadline the caller has.
const requestTimeout = 5 * time.Second

// Bus is a connection to rollcall's streams and buckets. It is safe for concurrent use.
type Bus struct {
	log  *slog.Logger
	link *link
	js   jetstream.JetStream
	// messages reads single messages. Unlike js, it lets the caller choose between
	// a stream's leader and any replica.
	messages nats.JetStreamManager
	// server is nil unless this process runs the NATS server.
	server *embedded
	// agentOf is one of the clusters that an agent is confined to, and empty for a hub.
	agentOf string
	close   sync.Once
}

// Open starts the embedded server or connects to the external one, and brings
// the streams and buckets in line with cfg. An agent instead waits, until ctx
// ends, for a hub to have made them. The Bus outlives ctx.
func Open(ctx context.Context, cfg *config.Config, log *slog.Logger) (*Bus, error) {
	b := &Bus{log: log}
	open := b.openEmbedded
	if cfg.NATS.URL != "" {
		open = b.openExternal
	}
	return b.opened(open(ctx, cfg))
}

// OpenMemory returns a Bus that listens nowhere and keeps everything in memory.
func OpenMemory(ctx context.Context) (*Bus, error) {
	b := &Bus{log: slog.New(slog.DiscardHandler)}
	return b.opened(b.openMemory(ctx))
}

func (b *Bus) opened(err error) (*Bus, error) {
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Close disconnects, and stops the embedded server. It may be called again.
func (b *Bus) Close() {
	b.close.Do(func() {
		if b.link != nil {
			b.link.Close()
		}
		if b.server != nil {
			b.server.close()
		}
	})
}

// Embedded reports whether this process runs the NATS server.
func (b *Bus) Embedded() bool { return b.server != nil }

// Addr returns the URL at which subscribers connect, with no credentials in it.
// It is empty for OpenMemory.
func (b *Bus) Addr() string {
	if b.server != nil {
		return b.server.url
	}
	return b.link.addr
}

// Healthy returns nil, or one line on why nothing can be stored now.
func (b *Bus) Healthy() error {
	if b.server != nil {
		if fault := b.server.fault.Load(); fault != nil {
			return *fault
		}
	}
	return b.link.healthy()
}

// retry calls try until it succeeds, returns a backoff.Permanent error, or ctx ends.
func (b *Bus) retry(ctx context.Context, what string, longestPause time.Duration, try func() error) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 50*time.Millisecond, longestPause
	var last string
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, try() },
		backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) {
			if err.Error() != last {
				b.log.Warn(what, "error", err)
			}
			last = err.Error()
		}))
	return err
}

// sleep waits for d, and reports whether ctx is still live.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
