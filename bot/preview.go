package bot

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/bot/command"
	"github.com/rollcall/rollcall/internal/agent"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/story"
	"github.com/rollcall/rollcall/internal/view"
)

// previewLife is how long a preview can be confirmed, and then how long an approval can be given.
const previewLife = 15 * time.Minute

// preview is a change that has been shown and may be confirmed. It is stored
// under its Entry's ID, and only a compare-and-set moves it to the next Stage,
// so that it is acted on once however many confirm it.
type preview struct {
	// Entry says who and what, and is what the audit record is written from.
	Entry AuditEntry `json:"entry"`
	// Request is what to preview afresh if the workload has moved.
	Request command.Request `json:"request"`
	Stage   Outcome         `json:"stage"`
	// Expires is when it can no longer be confirmed; once started, when its
	// outcome is overdue; and after that, when it ended.
	Expires time.Time `json:"expires"`
	// Groups are the user groups that gave rights to whoever asked for approval.
	Groups []string `json:"groups,omitempty"`
	// Shown is the preview as it was shown.
	Shown view.Message `json:"shown"`

	// One of these is what it does.
	Action   *workloadAction `json:"action,omitempty"`
	Freeze   *freezing       `json:"freeze,omitempty"`
	Unfreeze *unfreezing     `json:"unfreeze,omitempty"`
	Plan     *planOrder      `json:"plan,omitempty"`
}

// change is what a confirmed preview does.
type change interface {
	// admit returns why the change cannot be made now, rights apart.
	admit(ctx context.Context, b *Bot, entry AuditEntry) error
	// apply makes the change, at most once.
	apply(ctx context.Context, b *Bot, entry AuditEntry) agent.Result
	// settle finds out what an interrupted apply did, and changes nothing.
	settle(ctx context.Context, b *Bot, entry AuditEntry) (agent.Result, error)
	// report tells the caller that it was applied.
	report(s *session, entry AuditEntry) Reply
}

func (p preview) change() change {
	switch {
	case p.Plan != nil:
		return p.Plan
	case p.Freeze != nil:
		return p.Freeze
	case p.Unfreeze != nil:
		return p.Unfreeze
	}
	return p.Action
}

func (p preview) open() bool { return p.Stage == previewed || p.Stage == awaitingApproval }

func rightTo(name command.Name) config.Right {
	if name == command.Unfreeze {
		return config.Freeze
	}
	return config.Right(name)
}

// offer stores a preview and shows it.
func (s *session) offer(ctx context.Context, p preview, needsApproval bool) (Reply, error) {
	if err := p.change().admit(ctx, s.Bot, p.Entry); err != nil {
		return Reply{}, s.refuse(ctx, p.Entry, err)
	}
	p.Stage, p.Expires = previewed, s.now.Add(previewLife)
	if _, err := s.previews.Put(ctx, p.Entry.ID, p, 0); err != nil {
		return Reply{}, fmt.Errorf("the preview cannot be stored: %w", err)
	}
	if err := s.record(ctx, p.Entry, previewed, ""); err != nil {
		return Reply{}, err
	}
	m := p.Shown
	if needsApproval {
		m.Add(view.Line{view.Text("A second person has to approve this. Confirming asks the channel, and shows this preview to everyone in it.")})
	}
	if s.caller.Slack {
		m.AddAside(view.Line{view.Textf("Nothing has changed yet. This preview expires in %s.", story.Span(previewLife))})
	}
	m.Buttons = p.buttons("Confirm " + cmp.Or(p.Request.Do, string(p.Entry.Command)))
	return Reply{Message: m, Preview: p.Entry.ID}, nil
}

func (p preview) buttons(confirm string) []view.Button {
	return []view.Button{
		{Label: confirm, Command: string(command.Confirm) + " " + p.Entry.ID, Tone: view.Danger},
		{Label: "Cancel", Command: string(command.Cancel) + " " + p.Entry.ID},
	}
}
