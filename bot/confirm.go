package bot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/agent"
	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/internal/view"
)

// settleAfter is when a started change with no outcome is checked against the
// platform. By then its agent has given up on it.
const settleAfter = askWithin + 2*time.Second

var (
	previewID  = regexp.MustCompile(`^[a-z0-9-]{1,64}$`)
	errExpired = errors.New("That preview has expired, so this did nothing. Give the command again for a fresh one.") //nolint:staticcheck,revive // Shown as it is.
)

// claim is a stored preview in the hands of one request.
type claim struct {
	preview
	revision uint64
	// attempt is the audit entry for this caller's try, should it be refused.
	attempt AuditEntry
}

// openClaim reads the request's preview, and checks that the caller may decide on it.
// Rights are checked against the workload and the rules as they are now.
func (s *session) openClaim(ctx context.Context) (c claim, needsApproval bool, err error) {
	c.attempt = s.newAuditEntry(nil)
	if err = bus.ErrNotFound; previewID.MatchString(s.request.Target) {
		c.preview, c.revision, err = s.previews.Get(ctx, s.request.Target)
	}
	if errors.Is(err, bus.ErrNotFound) {
		c.attempt.Target = "an unknown preview"
		return c, false, s.refuse(ctx, c.attempt, errExpired)
	}
	if err != nil {
		return c, false, err
	}
	for i, t := range c.Entry.Targets {
		c.Entry.Targets[i] = s.labelled(t.Workload)[0]
	}
	if w := c.Entry.Workload; w != nil && !w.IsPlan() {
		rec, err := s.Catalog.Record(ctx, *w)
		if err != nil {
			return c, false, err
		}
		if rec.Current != nil {
			c.Entry.Labels = rec.Current.Rollout.Labels
		}
	}
	id := c.attempt.ID
	c.attempt = c.Entry
	c.attempt.ID, c.attempt.By, c.attempt.Approver, c.attempt.Where = id, s.caller.Person, nil, s.where()
	needsApproval, err = s.access.checkEach(rightTo(c.Entry.Command), c.Entry)
	switch {
	case err != nil:
	case !c.open():
		err = c.spent()
	case s.now.After(c.Expires):
		err = errExpired
	default:
		return c, needsApproval, nil
	}
	return c, false, s.refuse(ctx, c.attempt, err)
}

// unclaimed words a refusal to decide. An expired preview loses its buttons. Any
// other stays as it is: someone else may yet press it, or its result is on the way.
func unclaimed(why error) Reply {
	reply := explain(why)
	reply.Replace = errors.Is(why, errExpired)
	return reply
}

// askerStillMay reports whether today's rules allow whoever asked for approval.
func (s *session) askerStillMay(ctx context.Context, p preview) bool {
	asker := Caller{Person: p.Entry.By, Slack: true, Channel: p.Entry.Where, Groups: func(_ context.Context, group string) (bool, error) {
		return slices.Contains(p.Groups, group), nil
	}}
	_, err := newAccess(ctx, s.access.rules, asker).checkEach(rightTo(p.Entry.Command), p.Entry)
	return err == nil
}

func (p preview) spent() error {
	became := "it did not take effect. Give the command again for a fresh one"
	switch p.Stage {
	case cancelled:
		became = "it was cancelled"
	case started, Outcome(agent.Unsure):
		became = "its outcome is not known yet"
	case Outcome(agent.Applied):
		became = "it took effect"
	}
	return fmt.Errorf("%s has already decided on this preview, so this did nothing: %s", cmp.Or(p.Entry.Approver, &p.Entry.By).Name, became)
}

// advance moves the preview to a stage, unless someone else got there first, and records that.
func (s *session) advance(ctx context.Context, c *claim, stage Outcome, detail string, expires time.Time) (err error) {
	c.Stage, c.Expires = stage, expires
	c.revision, err = s.previews.Put(ctx, c.Entry.ID, c.preview, c.revision)
	if errors.Is(err, bus.ErrConflict) {
		return s.refuse(ctx, c.attempt, errors.New("this preview was already decided on at the same moment, so nothing more was done"))
	}
	if err != nil {
		return err
	}
	return s.record(ctx, c.Entry, stage, detail)
}

func (s *session) cancel(ctx context.Context) (Reply, error) {
	c, _, err := s.openClaim(ctx)
	if err != nil {
		return unclaimed(err), nil
	}
	public, asker := c.Stage == awaitingApproval, "asked for by "+c.Entry.By.String()
	c.Entry.By, c.Entry.Where = s.caller.Person, s.where()
	if err := s.advance(ctx, &c, cancelled, asker, s.now); err != nil {
		return Reply{}, err
	}
	return Reply{Message: view.Say("Cancelled by %s: %s. Nothing was changed.", s.caller.Person.Name, c.Entry.What), Replace: true, Public: public}, nil
}

func (s *session) confirm(ctx context.Context) (Reply, error) {
	c, needsApproval, err := s.openClaim(ctx)
	if err != nil {
		return unclaimed(err), nil
	}
	if err := c.change().admit(ctx, s.Bot, c.Entry); err != nil {
		return Reply{}, s.refuse(ctx, c.attempt, err)
	}
	approving := c.Stage == awaitingApproval
	switch {
	case approving && c.Entry.By.SlackID == s.caller.Person.SlackID:
		return Reply{}, s.refuse(ctx, c.attempt, errors.New("you asked for this, so a second person has to approve it"))
	case approving && !s.askerStillMay(ctx, c.preview):
		return Reply{}, s.refuse(ctx, c.attempt, fmt.Errorf("%s asked for this and is no longer allowed it; cancel it, and give the command yourself", c.Entry.By.Name))
	case approving:
		c.Entry.Approver = &s.caller.Person
	default:
		c.Entry.By, c.Entry.Where = s.caller.Person, s.where()
	}
	if needsApproval && !approving {
		return s.seekApproval(ctx, &c)
	}

	// From here on the caller's leaving must not leave the change half recorded.
	ctx = context.WithoutCancel(ctx)
	if err := s.advance(ctx, &c, started, "", time.Now().Add(settleAfter)); err != nil {
		return Reply{}, err
	}
	result := c.change().apply(ctx, s.Bot, c.Entry)
	if result.Outcome != agent.Unsure {
		if err := s.conclude(ctx, c.preview, c.revision, result); err != nil {
			s.Log.Warn("an action's outcome will be recorded later", "error", err)
		}
	}
	reply := s.reportResult(ctx, c.preview, result)
	reply.Replace, reply.Public = true, approving
	return reply, nil
}

func (s *session) seekApproval(ctx context.Context, c *claim) (Reply, error) {
	c.Groups = s.access.groups
	if err := s.advance(ctx, c, awaitingApproval, "", s.now.Add(previewLife)); err != nil {
		return Reply{}, err
	}
	m := view.Message{
		Title:   view.Line{story.Person(c.Entry.By), view.Text(" needs a second person's approval to " + c.Entry.What)},
		Blocks:  c.Shown.Blocks,
		Buttons: c.buttons("Confirm and approve"),
	}
	m.AddAside(view.Line{view.Textf("Nothing has changed yet. Anyone else who is allowed %s here can approve within %s.", rightTo(c.Entry.Command), story.Span(previewLife))})
	return Reply{Message: m, Public: true, Replace: true}, nil
}

// conclude records a started change's outcome. The audit record comes first: a
// crash between the two repeats an entry, and loses none.
func (b *Bot) conclude(ctx context.Context, p preview, revision uint64, result agent.Result) error {
	p.Stage, p.Expires = Outcome(result.Outcome), time.Now()
	detail := view.Join(view.Line{view.Text(result.Detail)}, view.Line{view.Text(string(result.Unfinished))})
	if err := b.record(ctx, p.Entry, p.Stage, detail.String()); err != nil {
		return err
	}
	_, err := b.previews.Put(ctx, p.Entry.ID, p, revision)
	return err
}

func (s *session) reportResult(ctx context.Context, p preview, result agent.Result) Reply {
	switch result.Outcome {
	case agent.Applied:
		reply := p.change().report(s, p.Entry)
		reply.Message.Add(view.Line{view.Text(story.Capital(result.Detail))})
		if result.Unfinished != "" {
			reply.Message.Blocks = slices.Insert(reply.Message.Blocks, 0, view.Block{Lines: []view.Line{{view.Text("⚠️ " + string(result.Unfinished))}}})
			reply.Status = Failed
		}
		return reply
	case agent.Unsure:
		m := view.Say("It is not yet known whether this took effect: %s", result.Detail)
		m.Add(view.Line{view.Text("rollcall will check with the cluster, and will not try again. "), s.example("audit"), view.Text(" will show the outcome.")})
		return Reply{Message: m, Status: Failed}
	case agent.Moved:
		if s.caller.Person.Automatic {
			break
		}
		if p.Entry.Approver != nil {
			// The channel sees this reply, and nobody has chosen to show it a new preview.
			m := view.Say("Nothing was done: %s.", result.Detail)
			m.Add(view.Line{view.Text("The approval was to " + p.Entry.What + ". For a fresh preview: "), s.example("%s %s", p.Request.Name, p.Request.Target)})
			return Reply{Message: m, Status: Failed}
		}
		again := *s
		again.request = p.Request
		fresh, err := again.answer(ctx, nil)
		if err != nil {
			fresh = explain(err)
		}
		m := view.Say("Nothing was done: %s.", result.Detail)
		m.Add(fresh.Message.Title)
		m.Blocks, m.Buttons = append(m.Blocks, fresh.Message.Blocks...), fresh.Message.Buttons
		return Reply{Message: m, Status: Failed, Preview: fresh.Preview}
	}
	return Reply{Message: view.Say("Nothing was done: %s", result.Detail), Status: Failed}
}
