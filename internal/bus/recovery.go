package bus

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"
)

// writeFailed records that the disk refused a write. It does not block.
func (e *embedded) writeFailed(cause error) {
	fault := fmt.Errorf("cannot write to data_dir %s (%w); free space on its disk, and rollcall carries on by itself", e.dir, cause)
	e.fault.CompareAndSwap(nil, &fault)
	select {
	case e.faults <- struct{}{}:
	default:
	}
}

// supervise restarts the server after a failed write, once the disk has room.
// JetStream never writes to a stream again after one such failure.
func (e *embedded) supervise() {
	ctx, stop := context.WithCancel(context.Background())
	e.stop, e.stopped = stop, make(chan struct{})
	go func() {
		defer close(e.stopped)
		for {
			select {
			case <-ctx.Done():
				return
			case <-e.faults:
				e.recover(ctx)
			}
		}
	}()
}

func (e *embedded) recover(ctx context.Context) {
	for e.fault.Load() != nil && sleep(ctx, time.Second) {
		if e.dir.checkRoom() != nil {
			continue
		}
		shutDown(e.running.Load())
		e.fault.Store(nil)
		if err := e.start(ctx); err != nil {
			e.fault.Store(&err)
			continue
		}
		e.log.Info("data_dir takes writes again")
	}
}

// serverLog sends the server's log to slog. That log is also the only place in
// which the server says why it cannot start, or that a write has failed.
type serverLog struct {
	log         *slog.Logger
	fatal       func(error)
	writeFailed func(error)
}

// brokenStore are the server's words, in lower case, for giving up on its store.
var brokenStore = []string{"critical write error", "will be disabled", "disabling jetstream"}

func (l serverLog) Tracef(string, ...any)              {}
func (l serverLog) Debugf(format string, args ...any)  { l.print(slog.LevelDebug, format, args) }
func (l serverLog) Noticef(format string, args ...any) { l.print(slog.LevelDebug, format, args) }
func (l serverLog) Errorf(format string, args ...any)  { l.print(slog.LevelError, format, args) }
func (l serverLog) Fatalf(format string, args ...any)  { l.fatal(causeIn(format, args)) }

func (l serverLog) Warnf(format string, args ...any) {
	// The passwords are random, and never in a configuration file.
	if !strings.HasPrefix(format, "Plaintext passwords") {
		l.print(slog.LevelWarn, format, args)
	}
}

func (l serverLog) print(level slog.Level, format string, args []any) {
	l.log.Log(context.Background(), level, fmt.Sprintf(format, args...), "from", "nats")
	// Only the format is searched, since a client can put any words in the arguments.
	for _, words := range brokenStore {
		if strings.Contains(strings.ToLower(format), words) {
			l.writeFailed(causeIn(format, args))
		}
	}
}

// causeIn returns the error that a line of the log is about, or the line.
func causeIn(format string, args []any) error {
	for _, arg := range args {
		if err, ok := arg.(error); ok {
			return err
		}
	}
	return fmt.Errorf(format, args...)
}
