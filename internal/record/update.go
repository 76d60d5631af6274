package record

import (
	"time"

	"github.com/rollcall/rollcall/internal/view"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// Update is news of a rollout, for delivery: a state change, a note, or just
// new counts. Updates arrive in order for each workload, at least once.
type Update struct {
	// Serial rises with each update of a workload, so a repeat can be told. It
	// begins at the time of the workload's first sight, in microseconds, so it
	// still rises if the workload's record was pruned in between.
	Serial      uint64               `json:"serial"`
	At          time.Time            `json:"at"`
	Rollout     rollout.Rollout      `json:"rollout"`
	Preferences watchers.Preferences `json:"preferences,omitzero"`
	Offer       Offer                `json:"offer,omitzero"`
	// StateChanged is true if rollout.NewEvent(Rollout) is on the public stream.
	StateChanged bool  `json:"state_changed,omitempty"`
	Note         *Note `json:"note,omitempty"`
}

// Note is something to say in a rollout's thread that is not a change of state.
type Note struct {
	Kind NoteKind `json:"kind"`
	// By is who acted, and Text what they did ("paused the rollout") or what is to be said.
	By   *Person       `json:"by,omitempty"`
	Verb watchers.Verb `json:"verb,omitempty"`
	Text string        `json:"text,omitempty"`
}

// NoteKind is the occasion for a Note.
type NoteKind string

// The occasions for a note.
const (
	// Acted says that someone took an action through rollcall.
	Acted NoteKind = "acted"
	// Relapsed says that a rollout crashed after it succeeded. It is broadcast.
	Relapsed NoteKind = "relapsed"
	// Reminder says that a rollout is still waiting for a decision.
	Reminder NoteKind = "reminder"
	// Remark is anything else, such as why there was no automatic rollback.
	Remark NoteKind = "remark"
)

// Sight says that a cluster was lost from view, or is back.
type Sight struct {
	Cluster string `json:"cluster"`
	// Fault is the cause and the remedy; empty if the cluster is in view.
	Fault string `json:"fault,omitempty"`
	// Since is when it was lost or, with no Fault, when it came back.
	Since time.Time `json:"since"`
}

// Notice is one of a series of scheduled messages for a channel.
type Notice struct {
	Series  string       `json:"series"`
	Due     time.Time    `json:"due"`
	Channel string       `json:"channel"`
	Message view.Message `json:"message"`
}

// News is one entry of the private feed that delivery follows. One field is set.
type News struct {
	Update *Update `json:"update,omitempty"`
	// Sight can be repeated; Cluster and Since tell a repeat.
	Sight *Sight `json:"sight,omitempty"`
	// Notice can be repeated; Series and Due tell a repeat.
	Notice *Notice `json:"notice,omitempty"`
}
