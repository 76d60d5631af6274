package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

// The subjects on which the CLI reaches a running rollcall.
const (
	// QuerySubject is open to the reader and the operator.
	QuerySubject = "rollcall.cli.query"
	// ActSubject is open to the operator alone.
	ActSubject = "rollcall.cli.act"
)

const (
	// timeoutHeader holds the time that the caller has left, so clocks need not agree.
	timeoutHeader = "Rollcall-Timeout"
	errorHeader   = "Rollcall-Error"
	// callTimeout is for a caller with no deadline.
	callTimeout = 30 * time.Second
	maxHandlers = 1024
	// queue is the group among whose members requests are shared.
	queue = "rollcall"
)

// Endpoint is a subject on which a Q is answered with an A. Each request goes to
// one of the processes that serve it, at most once.
type Endpoint[Q, A any] struct{ Subject string }

// RemoteError is the error that an Endpoint's handler returned.
type RemoteError struct{ Message string }

func (e *RemoteError) Error() string { return e.Message }

// Call waits for the answer until ctx's deadline, or 30 s if it has none. After
// ErrNoResponder or ErrDenied the handler has not run. After any other error
// but a *RemoteError, there is no telling.
func (e Endpoint[Q, A]) Call(ctx context.Context, b *Bus, q Q) (answer A, err error) {
	request, err := encode(e.Subject, q)
	if err != nil {
		return answer, err
	}
	timeout := callTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = time.Until(deadline)
	}
	request.Header.Set(timeoutHeader, timeout.String())
	ctx, done := b.link.guard(ctx, e.Subject, timeout)
	defer done()
	reply, err := b.link.RequestMsgWithContext(ctx, request)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return answer, fmt.Errorf("%w on %s", ErrNoResponder, e.Subject)
	case err != nil:
		return answer, b.link.explain(ctx, err)
	case reply.Header.Get(errorHeader) != "":
		return answer, &RemoteError{string(reply.Data)}
	}
	return decode[A]("the answer on "+e.Subject, reply.Header, reply.Data)
}

// Serve returns once requests can arrive. It answers them with fn, up to 1024 at
// a time, until ctx ends. The context of fn ends with ctx or the caller's deadline.
func (e Endpoint[Q, A]) Serve(ctx context.Context, b *Bus, fn func(context.Context, Q) (A, error)) error {
	slots := make(chan struct{}, maxHandlers)
	subscription, err := b.link.QueueSubscribe(e.Subject, queue, func(request *nats.Msg) {
		if request.Reply == "" {
			return
		}
		select {
		case slots <- struct{}{}:
			go func() {
				defer func() { <-slots }()
				reply, err := e.answer(ctx, request, fn)
				b.respond(request, reply, err)
			}()
		default:
			b.respond(request, nil, fmt.Errorf("rollcall is busy with %d other requests; try again", maxHandlers))
		}
	})
	if err != nil {
		return fmt.Errorf("serve %s: %w", e.Subject, err)
	}
	if err := b.link.FlushTimeout(requestTimeout); err != nil {
		return errors.Join(fmt.Errorf("serve %s: %w", e.Subject, err), subscription.Unsubscribe())
	}
	context.AfterFunc(ctx, func() { _ = subscription.Unsubscribe() })
	return nil
}

func (e Endpoint[Q, A]) answer(ctx context.Context, request *nats.Msg, fn func(context.Context, Q) (A, error)) (*nats.Msg, error) {
	q, err := decode[Q]("the request on "+request.Subject, request.Header, request.Data)
	if err != nil {
		return nil, err
	}
	timeout, err := time.ParseDuration(request.Header.Get(timeoutHeader))
	if err != nil {
		return nil, fmt.Errorf("the request has no valid %s header", timeoutHeader)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answer, err := fn(ctx, q)
	if err != nil {
		return nil, err
	}
	return encode(request.Reply, answer)
}

// respond sends the reply or, if there is none or it does not fit, the error.
func (b *Bus) respond(request, reply *nats.Msg, failure error) {
	var err error
	if failure == nil {
		if err = request.RespondMsg(reply); errors.Is(err, nats.ErrMaxPayload) {
			failure = fmt.Errorf("the answer takes %d bytes, and NATS carries at most %d; ask for less", len(reply.Data), b.link.MaxPayload())
		}
	}
	if failure != nil {
		err = request.RespondMsg(&nats.Msg{Header: nats.Header{errorHeader: {"true"}}, Data: []byte(failure.Error())})
	}
	if err != nil {
		b.log.Warn("could not send an answer", "subject", request.Subject, "error", err)
	}
}
