package tracker

import (
	"context"
	"errors"
	"time"

	"github.com/rollcall/rollcall/internal/agent"
	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// servePlans answers the runs of plans until ctx ends.
func (t *term) servePlans(ctx context.Context) error {
	api := agent.Of(t.Cluster)
	return errors.Join(
		api.Survey.Serve(ctx, t.Bus, func(ctx context.Context, e watchers.Edit) (agent.Surveyed, error) {
			surveyed, err := t.survey(ctx, e)
			if refusal, ok := errors.AsType[watchers.Refusal](err); ok {
				return agent.Surveyed{Refusal: string(refusal)}, nil
			}
			return surveyed, err
		}),
		api.Edit.Serve(ctx, t.Bus, t.edit),
		api.Gate.Serve(ctx, t.Bus, func(ctx context.Context, g agent.Gate) (agent.GateAnswer, error) {
			if err := t.writable(); err != nil {
				return agent.GateAnswer{}, err
			}
			return askGate(ctx, g), nil
		}),
	)
}

func (t *term) editor(ctx context.Context, e watchers.Edit) (watchers.Editor, error) {
	if err := t.writable(); err != nil {
		return nil, err
	}
	// What is yet to be created has no record, so its platform says whether it would be watched.
	if editor, ok := t.Platform.(watchers.Editor); ok && e.Apply != nil {
		return editor, nil
	}
	return ability[watchers.Editor](ctx, t, e.Target, "run plans")
}

func (t *term) survey(ctx context.Context, e watchers.Edit) (s agent.Surveyed, err error) {
	editor, err := t.editor(ctx, e)
	if err != nil {
		return s, err
	}
	if s.Standing, err = editor.Survey(ctx, e); err != nil {
		return s, err
	}
	if s.Judged = s.Gone || e.Object != ""; s.Judged {
		return s, nil
	}
	head, err := t.head(ctx, e.Target)
	if err != nil {
		return s, err
	}
	rec, _, err := store.Records(t.Bus, t.Cluster).Get(ctx, e.Target.Digest())
	if err != nil && !errors.Is(err, bus.ErrNotFound) {
		return s, err
	}
	if rec.Current == nil {
		return s, nil
	}
	s.Judged = rec.Version.Life == head.Life && rec.Version.Generation >= head.Generation
	s.Rollout = &rec.Current.Rollout
	if c := rec.Claim; c != nil && c.Edit == e.ID && c.Rollout != "" {
		s.Own = true
		if c.Rollout != s.Rollout.ID {
			s.Rollout, err = t.ended(ctx, e.Target, c.Rollout)
		}
	}
	return s, err
}

// ended returns a replaced rollout as its last event has it.
func (t *term) ended(ctx context.Context, w rollout.Workload, id rollout.ID) (found *rollout.Rollout, err error) {
	err = t.Bus.EventsBackward(ctx, w, func(e rollout.Event) bool {
		if e.Data.ID == id && e.Data.State.Final() {
			found = &e.Data
		}
		return found == nil
	})
	if err == nil && found == nil {
		err = errors.New("the end of its rollout is not published yet")
	}
	return found, err
}

// edit claims the next rollout for the run before it writes, so that no crash can give that a thread of its own.
func (t *term) edit(ctx context.Context, e agent.RunEdit) (agent.Edited, error) {
	defer t.lock(e.Target)()
	editor, err := t.editor(ctx, e.Edit)
	if err == nil && e.Rolls {
		err = t.claim(ctx, e.Target, &record.Claim{Edit: e.ID, Run: e.Run, At: time.Now().UTC()})
	}
	var receipt string
	if err == nil {
		receipt, err = editor.Edit(ctx, e.Edit)
	}
	result := resultOf(err)
	if e.Rolls && editor != nil && (result.Outcome == agent.Moved || result.Outcome == agent.Refused) {
		_ = t.claim(ctx, e.Target, nil) // It lapses by itself.
	}
	return agent.Edited{Result: result, Receipt: receipt}, nil
}

func (t *term) claim(ctx context.Context, w rollout.Workload, c *record.Claim) error {
	l, err := t.open(ctx, w)
	if err != nil || c != nil && l.Claim != nil && l.Claim.Edit == c.Edit && l.Claim.Rollout != "" {
		return err
	}
	l.Claim = c
	return l.commit(ctx)
}

// claimFor is how soon after a claim its rollout must begin.
const claimFor = 2 * clockSkew

// honourClaim gives the rollout that has just begun to the run that caused it, if one did.
func (m *machine) honourClaim() {
	c, r := m.rec.Claim, &m.rec.Current.Rollout
	if c != nil && c.Rollout == "" && r.StartedAt.Before(c.At.Add(claimFor)) {
		c.Rollout, r.PartOf = r.ID, c.Run
	}
}
