package main

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/rollout"
)

// recordHistory gives each workload of a stopped rollcall so many rollouts before
// its current one. They go in round by round, so that one workload's events lie
// far apart in the stream, as they do in use. Each is one event, its last.
func recordHistory(ctx context.Context, s *subject, each int) error {
	b, err := bus.Open(ctx, &config.Config{DataDir: s.DataDir(), NATS: config.NATS{Listen: s.NATS}}, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer b.Close()
	bucket := store.Records(b, "prod")
	var records []*record.Record
	var revisions []uint64
	if err := bucket.Each(ctx, func(_ string, rec record.Record, revision uint64) error {
		records, revisions = append(records, &rec), append(revisions, revision)
		return nil
	}); err != nil {
		return err
	}
	for round := range each {
		for _, rec := range records {
			past := *rec.Current
			r := &past.Rollout
			r.ID, r.Revision, r.Transition = rollout.NewID(rec.Workload, "past", fmt.Sprint(round)), fmt.Sprint(round-each), 1
			r.StartedAt = r.StartedAt.Add(time.Duration(round-each) * time.Hour)
			r.ChangedAt, r.EndedAt = r.StartedAt.Add(time.Minute), r.StartedAt.Add(time.Minute)
			r.Changes = []rollout.Change{{Part: "app", Field: rollout.FieldImage, Op: rollout.Modified, From: baseImage, To: heldImage(round)}}
			if rec.EventSequence, err = b.AppendEvent(ctx, rollout.NewEvent(*r), rec.EventSequence); err != nil {
				return err
			}
			rec.Past = slices.Insert(rec.Past, 0, past.Outcome())
		}
	}
	for i, rec := range records {
		// As if announced, but too long ago to be on probation.
		r := &rec.Current.Rollout
		r.Transition, r.EndedAt = 1, r.EndedAt.Add(-time.Hour)
		if _, err := bucket.Put(ctx, rec.Workload.Digest(), *rec, revisions[i]); err != nil {
			return err
		}
	}
	return nil
}
