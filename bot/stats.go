package bot

import (
	"context"
	"errors"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/catalog"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/loop"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/scope"
	"github.com/rollcall/rollcall/internal/stats"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/rollout"
)

func (s *session) stats(ctx context.Context) (reply Reply, err error) {
	var wanted scope.Scope
	if s.request.Target != "" {
		if wanted, err = s.scopeOf(ctx, s.request.Target); err != nil {
			return reply, err
		}
	}
	until := s.now.UTC()
	report, err := s.report(ctx, until.Add(-s.request.Since), until, func(e *catalog.Entry) bool {
		return wanted.Matches(e.Workload, e.Labels) && s.access.visible(e)
	})
	if err != nil {
		return reply, err
	}
	reply = Reply{Message: report.Message(wanted.String(), time.UTC), Data: data(report)}
	if kept := time.Duration(s.config.Load().NATS.Retention.MaxAge); s.request.Since > kept {
		reply.Message.AddAside(view.Line{view.Text("The period is longer than nats.retention.max_age, so its start holds no events.")})
	}
	reply.markStale(s.stale(func(cluster string) bool { return len(wanted.Cluster) == 0 || wanted.Cluster.Match(cluster) }))
	return reply, nil
}

func (b *Bot) report(ctx context.Context, since, until time.Time, keep catalog.Filter) (stats.Report, error) {
	tally := stats.NewTally(since, until)
	err := b.Bus.EventsSince(ctx, since, stats.Counts, func(e rollout.Event) {
		if keep(&catalog.Entry{Workload: e.Data.Workload, Labels: e.Data.Labels}) {
			tally.Add(e.Data)
		}
	})
	return tally.Report(), err
}

// SendDigests posts statistics on the configured schedules until ctx ends. Of
// those missed while rollcall was down, it sends the last.
func (b *Bot) SendDigests(ctx context.Context) {
	// next spares the store a read each second.
	next := map[string]time.Time{}
	loop.Every(ctx, time.Second, func() {
		for _, digest := range b.config.Load().Digests {
			key := rollout.Digest(string(data(digest)))
			if time.Now().Before(next[key]) {
				continue
			}
			due, err := b.sendDigest(ctx, key, digest)
			if next[key] = due; err != nil && ctx.Err() == nil {
				next[key] = time.Now().Add(time.Minute)
				b.Log.Warn("a digest is not sent yet", "channel", digest.Channel, "error", err)
			}
		}
	})
}

// sendDigest sends a digest if it is due, and returns when it is due next. Its
// id comes from its time, so one that is sent again after a crash is posted once.
func (b *Bot) sendDigest(ctx context.Context, key string, digest config.Digest) (next time.Time, err error) {
	schedule, scheduleErr := cron.ParseStandard(digest.Schedule)
	zone, zoneErr := time.LoadLocation(digest.TimeZone)
	marks, now := bus.NewBucket[time.Time](b.Bus, "digests"), time.Now()
	last, revision, err := marks.Get(ctx, key)
	if errors.Is(err, bus.ErrNotFound) {
		last = now
		revision, err = marks.Put(ctx, key, last, 0)
	}
	if err := errors.Join(scheduleErr, zoneErr, err); err != nil {
		return next, err
	}
	due := last
	for next = schedule.Next(last.In(zone)); !next.IsZero() && !next.After(now); next = schedule.Next(next) {
		due = next
	}
	if due.Equal(last) {
		return next, nil
	}
	report, err := b.report(ctx, due.Add(-time.Duration(digest.Since)), due, func(e *catalog.Entry) bool { return digest.Match.Matches(e.Workload, e.Labels) })
	if err != nil {
		return next, err
	}
	notice := record.Notice{Series: key, Due: due.UTC(), Channel: digest.Channel, Message: report.Message(digest.Match.String(), zone)}
	if err := store.News(b.Bus).Append(ctx, "", record.News{Notice: &notice}); err != nil {
		return next, err
	}
	_, err = marks.Put(ctx, key, due, revision)
	return next, err
}
