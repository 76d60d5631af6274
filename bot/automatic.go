package bot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/bot/command"
	"github.com/rollcall/rollcall/internal/agent"
	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/catalog"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/loop"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

const (
	// automaticWindow is how long past its time an automatic rollback is still made.
	// After that, people have lived with the failure, and may have reasons.
	automaticWindow = time.Hour
	// defaultPatience is for a workload that opts in without giving a time.
	defaultPatience = 2 * time.Minute
	// The waits between tries begin at firstRetry and grow fourfold, so they span 11 minutes.
	automaticTries = 6
	firstRetry     = 2 * time.Second
)

var itself = Caller{Person: record.Person{Name: "rollcall", Automatic: true}}

func (b *Bot) rollBackAutomatically(ctx context.Context) {
	loop.Every(ctx, time.Second, func() {
		var group errgroup.Group
		group.SetLimit(16)
		for _, e := range b.Catalog.Unsettled() {
			after, wanted, invalid := b.patience(e)
			overdue := time.Since(e.BadSince.Add(after))
			if !e.State.Bad() || !wanted || overdue < 0 || overdue > automaticWindow || !b.Roster.All()[e.Workload.Cluster].CaughtUp {
				continue
			}
			group.Go(func() error {
				if err := b.rollBack(ctx, e, after, invalid); err != nil && ctx.Err() == nil {
					b.Log.Warn("cannot decide on an automatic rollback yet", "workload", e.Workload.String(), "error", err)
				}
				return nil
			})
		}
		_ = group.Wait()
	})
}

// patience returns how long a workload's rollout may fail. Its own preference outranks the rules.
func (b *Bot) patience(e *catalog.Entry) (after time.Duration, wanted bool, invalid error) {
	switch preference := strings.ToLower(e.AutoRollback); preference {
	case "":
	case "off", "false":
		return 0, false, nil
	case "on", "true":
		return defaultPatience, true, nil
	default:
		d, err := config.ParseDuration(preference)
		if err != nil {
			return 0, true, watchers.Refuse("the workload's auto-rollback setting is %q; write a time such as 2m, or off", e.AutoRollback)
		}
		return d, true, nil
	}
	for _, rule := range b.config.Load().AutoRollback {
		if rule.Match.Matches(e.Workload, e.Labels) {
			return time.Duration(rule.After), true, nil
		}
	}
	return 0, false, nil
}

// rollBack rolls a rollout back at most once. Each try is a preview, stored under an id
// that derives from the rollout's, and a try follows only one that is known to have done nothing.
func (b *Bot) rollBack(ctx context.Context, e *catalog.Entry, after time.Duration, invalid error) error {
	s := &session{Bot: b, caller: itself, access: newAccess(ctx, nil, itself), now: time.Now()}
	s.request = command.Request{Name: command.Name(watchers.Rollback), Reason: "it had been failing for " + story.Span(after)}
	entry := s.newAuditEntry(e)
	for try := range automaticTries {
		entry.ID = fmt.Sprintf("automatic-%s-%d", e.ID, try)
		p, _, err := b.previews.Get(ctx, entry.ID)
		switch {
		case errors.Is(err, bus.ErrNotFound):
			return s.tryRollback(ctx, e, entry, try, invalid)
		case err != nil:
			return err
		case p.open() && s.now.Before(p.Expires):
			return s.confirmAutomatic(ctx, e, entry.ID, try)
		case !p.cameToNothing() || s.now.Before(p.Expires.Add(firstRetry<<(2*try))):
			return nil
		}
	}
	return nil
}

// cameToNothing reports whether an automatic try changed nothing, for a reason that may pass.
func (p preview) cameToNothing() bool {
	switch agent.Outcome(p.Stage) {
	case agent.Moved, agent.NotApplied:
		return true
	case agent.Refused:
		// A platform that is overloaded refuses a write too.
		return p.Action != nil
	}
	return p.open()
}

func (s *session) tryRollback(ctx context.Context, e *catalog.Entry, entry AuditEntry, try int, obstacle error) error {
	var p preview
	if obstacle == nil {
		p, obstacle = s.prepareAutomatic(ctx, e, entry)
	}
	switch {
	case obstacle == nil:
		if _, err := s.offer(ctx, p, false); err != nil {
			return err
		}
		return s.confirmAutomatic(ctx, e, entry.ID, try)
	case errors.Is(obstacle, errRecovered) || errors.As(obstacle, &answered{}) || errors.As(obstacle, &noAgent{}):
		return nil
	}
	p = preview{Entry: entry, Stage: Outcome(agent.NotApplied), Expires: time.Now()}
	if errors.As(obstacle, new(watchers.Refusal)) {
		p.Stage = refused
	}
	if _, err := s.previews.Put(ctx, entry.ID, p, 0); err != nil {
		return err
	}
	return errors.Join(s.record(ctx, entry, p.Stage, obstacle.Error()), s.reportTry(ctx, e, p, try, obstacle.Error()))
}

func (s *session) confirmAutomatic(ctx context.Context, e *catalog.Entry, id string, try int) error {
	s.request = command.Request{Name: command.Confirm, Target: id}
	reply, err := s.confirm(ctx)
	if err != nil || reply.Status == Done {
		return err
	}
	p, _, err := s.previews.Get(ctx, id)
	// One that took effect and is unfinished has said so in the thread.
	if err != nil || p.open() || p.Stage == Outcome(agent.Applied) {
		return err
	}
	return s.reportTry(ctx, e, p, try, reply.Message.Title.String())
}

// reportTry tells the thread of the first try that fails, and of the last.
func (b *Bot) reportTry(ctx context.Context, e *catalog.Entry, p preview, try int, why string) error {
	switch {
	case p.Stage == started:
		return b.remark(ctx, e, "Automatic rollback: "+why)
	case !p.cameToNothing() || try == automaticTries-1:
		return b.remark(ctx, e, "No automatic rollback: "+why)
	case try == 0:
		return b.remark(ctx, e, "The automatic rollback will be tried again: "+why)
	}
	return nil
}

var errRecovered = errors.New("the rollout has recovered or been replaced")

func (s *session) prepareAutomatic(ctx context.Context, e *catalog.Entry, entry AuditEntry) (p preview, err error) {
	rec, err := s.Catalog.Record(ctx, e.Workload)
	if err != nil || rec.Current == nil || rec.Current.Rollout.ID != e.ID || !rec.Current.Rollout.State.Bad() {
		return p, errRecovered
	}
	r := rec.Current.Rollout
	switch {
	case r.Restores != "":
		return p, watchers.Refuse("this rollout is itself a return to an earlier revision, and rollcall never rolls back in a loop")
	case slices.Contains(rec.Current.Offer.Verbs, watchers.Resume):
		return p, watchers.Refuse("someone has paused this rollout, so it is left to them")
	}
	if p, err = s.prepare(ctx, catalog.Match{Entry: e, Rollout: &r}, entry); err != nil {
		return p, err
	}
	for _, owner := range []*rollout.Owner{p.Action.Action.Owner, r.Origin.Owner} {
		if owner != nil && owner.Reconciles {
			return p, watchers.Refuse("%s manages this workload and would undo it; revert the change at its source", owner)
		}
	}
	return p, nil
}

func (b *Bot) remark(ctx context.Context, e *catalog.Entry, text string) error {
	cluster := e.Workload.Cluster
	_, err := ask(ctx, b.Bus, cluster, agent.Of(cluster).Remark, agent.Remark{Workload: e.Workload, Rollout: e.ID, Text: text})
	return err
}
