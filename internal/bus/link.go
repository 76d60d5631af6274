package bus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// privateInbox keeps replies to a hub out of _INBOX.>, which subscribers may read.
const privateInbox = "rollcall.inbox.hub"

var errDisconnected = errors.New("the connection to NATS was lost")

// link is a NATS connection that tells its callers at once of two things that
// they would otherwise wait out: a lost connection and a forbidden subject.
type link struct {
	*nats.Conn
	addr string
	log  *slog.Logger

	mu      sync.Mutex
	waiting map[*waiter]struct{}
}

type waiter struct {
	subject string
	cancel  context.CancelCauseFunc
}

// connect dials once, and from then on reconnects for ever.
func (b *Bus) connect(url string, options ...nats.Option) (err error) {
	l := &link{addr: withoutCredentials(url), log: b.log, waiting: map[*waiter]struct{}{}}
	l.Conn, err = nats.Connect(url, append([]nats.Option{
		nats.Name("rollcall"),
		nats.CustomInboxPrefix(privateInbox),
		nats.Timeout(requestTimeout),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250 * time.Millisecond),
		nats.IgnoreAuthErrorAbort(),
		nats.SyncQueueLen(2 * maxBatch),
		// A write that was reported as failed must not be sent after a reconnect.
		nats.ReconnectBufSize(-1),
		nats.DisconnectErrHandler(l.disconnected),
		nats.ReconnectHandler(func(*nats.Conn) { l.log.Info("reconnected to NATS") }),
		nats.ErrorHandler(l.failed),
	}, options...)...)
	if err != nil {
		return err
	}
	b.link = l
	if b.js, err = jetstream.New(l.Conn); err != nil {
		return err
	}
	b.messages, err = l.JetStream()
	return err
}

// guard returns a context that also ends, with the cause, if the connection is
// lost or the server forbids publishing to subject.
func (l *link) guard(ctx context.Context, subject string, timeout time.Duration) (context.Context, func()) {
	ctx, expire := context.WithTimeout(ctx, timeout)
	ctx, cancel := context.WithCancelCause(ctx)
	w := &waiter{subject, cancel}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting[w] = struct{}{}
	return ctx, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.waiting, w)
		cancel(nil)
		expire()
	}
}

// explain replaces the error of a call made under guard with its cause.
func (l *link) explain(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, nats.ErrReconnectBufExceeded), errors.Is(err, nats.ErrConnectionClosed):
		return errDisconnected
	}
	return err
}

func (l *link) disconnected(_ *nats.Conn, err error) {
	if err != nil {
		l.log.Warn("lost the connection to NATS", "error", err)
	}
	l.interrupt(errDisconnected, func(string) bool { return true })
}

// interrupt ends the calls that wait on the chosen subjects.
func (l *link) interrupt(cause error, chosen func(subject string) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for w := range l.waiting {
		if chosen(w.subject) {
			w.cancel(cause)
		}
	}
}

func (l *link) failed(_ *nats.Conn, _ *nats.Subscription, err error) {
	l.log.Warn("NATS reported an error", "error", err)
	// The protocol names the subject only in the error's text.
	_, quoted, _ := strings.Cut(err.Error(), "Permissions Violation for Publish to ")
	if forbidden, err := strconv.Unquote(quoted); err == nil {
		denied := fmt.Errorf("%w: this NATS credential may not publish to %s", ErrDenied, forbidden)
		l.interrupt(denied, func(subject string) bool { return subject == forbidden })
	}
}

func (l *link) healthy() error {
	switch {
	case l.IsConnected():
		return nil
	case l.IsClosed():
		return errors.New("the connection to NATS is closed")
	case refusedCredential(l.LastError()):
		return fmt.Errorf("NATS at %s now refuses the credential; restore or renew it", l.addr)
	}
	return fmt.Errorf("disconnected from NATS at %s, and reconnecting; check the server and the network", l.addr)
}

func refusedCredential(err error) bool {
	return errors.Is(err, nats.ErrAuthorization) || errors.Is(err, nats.ErrAuthExpired) || errors.Is(err, nats.ErrAuthRevoked)
}

// withoutCredentials strips the user and password, or token, from each of a list of URLs.
func withoutCredentials(urls string) string {
	list := strings.Split(urls, ",")
	for i, url := range list {
		scheme, rest, ok := strings.Cut(strings.TrimSpace(url), "://")
		if !ok {
			scheme, rest = "nats", scheme
		}
		list[i] = scheme + "://" + rest[strings.LastIndex(rest, "@")+1:]
	}
	return strings.Join(list, ",")
}
