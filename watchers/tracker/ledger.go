package tracker

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/rollout"
)

// ledger is one workload's record as it was read from the store. A change is
// saved with its outbox before any of it is published, so after a crash at any
// point the next ledger for that workload finishes the job.
type ledger struct {
	record.Record
	bus      *bus.Bus
	revision uint64
}

// openLedger reads a workload's record, or begins one, and publishes whatever it still owes.
func openLedger(ctx context.Context, b *bus.Bus, w rollout.Workload) (*ledger, error) {
	rec, revision, err := store.Records(b, w.Cluster).Get(ctx, w.Digest())
	if errors.Is(err, bus.ErrNotFound) {
		return &ledger{bus: b, Record: record.Record{Workload: w, Serial: uint64(time.Now().UnixMicro())}}, nil
	}
	if err != nil {
		return nil, err
	}
	l := &ledger{bus: b, Record: rec, revision: revision}
	return l, l.publish(ctx)
}

func (l *ledger) isNew() bool { return l.revision == 0 }

// commit saves the record and publishes its outbox. It returns bus.ErrConflict
// if another process has written the record since it was read.
func (l *ledger) commit(ctx context.Context) error {
	if err := l.save(ctx); err != nil {
		return err
	}
	return l.publish(ctx)
}

func (l *ledger) save(ctx context.Context) (err error) {
	l.revision, err = store.Records(l.bus, l.Workload.Cluster).Put(ctx, l.Workload.Digest(), l.Record, l.revision)
	return err
}

func (l *ledger) delete(ctx context.Context) error {
	return store.Records(l.bus, l.Workload.Cluster).Delete(ctx, l.Workload.Digest(), l.revision)
}

// publish empties the outbox. The feed may get an update twice, which its
// Serial gives away; the stream of events never does.
func (l *ledger) publish(ctx context.Context) error {
	if len(l.Outbox) == 0 {
		return nil
	}
	for len(l.Outbox) > 0 {
		u := l.Outbox[0]
		if err := store.News(l.bus).Append(ctx, l.Workload.Cluster, record.News{Update: &u}); err != nil {
			return err
		}
		if u.StateChanged {
			sequence, err := l.bus.AppendEvent(ctx, rollout.NewEvent(u.Rollout), l.EventSequence)
			if errors.Is(err, bus.ErrConflict) {
				if err := l.resynchronise(ctx); err != nil {
					return err
				}
				continue
			}
			if err != nil {
				return err
			}
			l.EventSequence = sequence
			countStateChange(u.Rollout)
		}
		l.Outbox = l.Outbox[1:]
	}
	return l.save(ctx)
}

// resynchronise follows a failed sequence check: part of the outbox was
// published before a crash, or the workload's events have expired. The save
// fails if the true reason is that another process has taken over.
func (l *ledger) resynchronise(ctx context.Context) error {
	last, sequence, err := l.bus.LastEvent(ctx, l.Workload)
	if err != nil && !errors.Is(err, bus.ErrNotFound) {
		return err
	}
	published := slices.IndexFunc(l.Outbox, func(u record.Update) bool {
		return u.StateChanged && rollout.NewEvent(u.Rollout).ID == last.ID
	})
	if published < 0 && sequence == l.EventSequence {
		return bus.ErrConflict // Another write is still in flight.
	}
	l.Outbox, l.EventSequence = l.Outbox[published+1:], sequence
	return l.save(ctx)
}
