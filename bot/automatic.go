package bot

import (
	"context"
	"errors"
	"fmt"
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
			return 0, true, fmt.Errorf("the workload's auto-rollback setting is %q; write a time such as 2m, or off", e.AutoRollback)
		}
		return time.Duration(d), true, nil
	}
	for _, rule := range b.config.Load().AutoRollback {
		if rule.Match.Matches(e.Workload, e.Labels) {
			return time.Duration(rule.After), true, nil
		}
	}
	return 0, false, nil
}

// rollBack decides once for each rollout: the preview is stored under an id that derives from the rollout's.
func (b *Bot) rollBack(ctx context.Context, e *catalog.Entry, after time.Duration, obstacle error) error {
	s := &session{Bot: b, caller: itself, access: newAccess(ctx, nil, itself), now: time.Now()}
	s.request = command.Request{Name: command.Name(watchers.Rollback), Reason: "it had been failing for " + story.Span(after)}
	entry := s.newAuditEntry(e)
	entry.ID = "automatic-" + string(e.ID)
	p, _, err := b.previews.Get(ctx, entry.ID)
	switch {
	case errors.Is(err, bus.ErrNotFound):
		if obstacle == nil {
			p, obstacle = s.prepareAutomatic(ctx, e, entry)
		}
		if errors.Is(obstacle, errRecovered) || errors.As(obstacle, &noAgent{}) {
			return nil
		}
		if obstacle != nil {
			if _, err := b.previews.Put(ctx, entry.ID, preview{Entry: entry, Stage: refused, Expires: s.now}, 0); err != nil {
				return err
			}
			return errors.Join(b.record(ctx, entry, refused, obstacle.Error()), b.remark(ctx, e, "No automatic rollback: "+obstacle.Error()))
		}
		if _, err := s.offer(ctx, p, false); err != nil {
			return err
		}
	case err != nil || !p.open() || s.now.After(p.Expires):
		return err
	}
	s.request = command.Request{Name: command.Confirm, Target: entry.ID}
	reply, err := s.confirm(ctx)
	if err == nil && reply.Status != Done {
		err = b.remark(ctx, e, "Automatic rollback: "+reply.Message.Title.String())
	}
	return err
}

var errRecovered = errors.New("the rollout has recovered or been replaced")

func (s *session) prepareAutomatic(ctx context.Context, e *catalog.Entry, entry AuditEntry) (p preview, err error) {
	rec, err := s.Catalog.Record(ctx, e.Workload)
	if err != nil || rec.Current.Rollout.ID != e.ID || !rec.Current.Rollout.State.Bad() {
		return p, errRecovered
	}
	r := rec.Current.Rollout
	if r.Restores != "" {
		return p, errors.New("this rollout is itself a return to an earlier revision, and rollcall never rolls back in a loop")
	}
	if p, err = s.prepare(ctx, catalog.Match{Entry: e, Rollout: &r}, entry); err != nil {
		return p, err
	}
	for _, owner := range []*rollout.Owner{p.Action.Action.Owner, r.Origin.Owner} {
		if owner != nil && owner.Reconciles {
			return p, fmt.Errorf("%s manages this workload and would undo it; revert the change at its source", owner)
		}
	}
	return p, nil
}

func (b *Bot) remark(ctx context.Context, e *catalog.Entry, text string) error {
	cluster := e.Workload.Cluster
	_, err := ask(ctx, b.Bus, cluster, agent.Of(cluster).Remark, agent.Remark{Workload: e.Workload, Rollout: e.ID, Text: text})
	return err
}
