package bot

import (
	"context"
	"encoding/json"

	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/internal/view"
)

// Caller is who gives a command, and where.
type Caller struct {
	Person record.Person
	// Slack is true if access rules apply. A terminal's rights are its credential's.
	Slack   bool
	Channel string
	// Groups reports whether the caller is in a Slack user group.
	Groups func(ctx context.Context, groupID string) (member bool, err error)
}

// Status is how a command ended. It is also the terminal's exit status.
type Status int

// The ways in which a command ends.
const (
	Done     Status = 0
	Failed   Status = 1
	BadUsage Status = 2
	TimedOut Status = 3
)

// Reply is the answer to a command.
type Reply struct {
	Message view.Message `json:"message"`
	Status  Status       `json:"status"`
	// Data is the answer for programs, where there is one.
	Data json.RawMessage `json:"data,omitempty"`
	// Stale says why the answer may be out of date. Message says it too.
	Stale []string `json:"stale,omitempty"`
	// Preview is the id to confirm, if Message is a preview.
	Preview string `json:"preview,omitempty"`
	// Cursor, from wait, means that it is not over: ask again with it.
	Cursor *Cursor `json:"cursor,omitempty"`

	// Public shows the reply to the whole channel, not only to the caller.
	Public bool `json:"-"`
	// Replace puts the reply in place of the message whose button was pressed.
	Replace bool `json:"-"`
}
