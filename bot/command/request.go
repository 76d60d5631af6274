// Package command is the grammar of rollcall's commands, written once for Slack
// and the terminal: words in, a Request out.
package command

import (
	"time"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// Name is a command's own name: one of these, or a watchers.Verb.
type Name string

// The commands that are not actions on a workload.
const (
	Overview Name = ""
	List     Name = "list"
	Status   Name = "status"
	History  Name = "history"
	Diff     Name = "diff"
	Logs     Name = "logs"
	Audit    Name = "audit"
	Stats    Name = "stats"
	Freeze   Name = "freeze"
	Unfreeze Name = "unfreeze"
	// Confirm and Cancel take a preview's id. They are what its buttons send.
	Confirm Name = "confirm"
	Cancel  Name = "cancel"
	// Wait, Frozen and Complete come only from a terminal.
	Wait     Name = "wait"
	Frozen   Name = "frozen"
	Complete Name = "complete"
)

// Request is a parsed command. It travels from the terminal to the server as JSON.
type Request struct {
	Name Name `json:"name"`
	// Target is a workload or rollout; for a freeze, a scope; for Confirm and Cancel, a preview.
	Target string `json:"target,omitempty"`

	Cluster   string          `json:"cluster,omitempty"`
	Namespace string          `json:"namespace,omitempty"`
	States    []rollout.State `json:"states,omitempty"`
	Since     time.Duration   `json:"since,omitempty"`
	All       bool            `json:"all,omitempty"`
	Page      int             `json:"page,omitempty"`
	Limit     int             `json:"limit,omitempty"`
	Verbose   bool            `json:"verbose,omitempty"`

	To     string        `json:"to,omitempty"`
	Group  string        `json:"group,omitempty"`
	Reason string        `json:"reason,omitempty"`
	For    time.Duration `json:"for,omitempty"`

	Revision string `json:"revision,omitempty"`
	FailFast bool   `json:"fail_fast,omitempty"`

	// Do is the word after plan, and Params are the values that follow plan run.
	Do     string            `json:"do,omitempty"`
	Params map[string]string `json:"params,omitempty"`
	Detach bool              `json:"-"`

	// Output is applied by whoever shows the reply.
	Output Output `json:"-"`
}

// Verb returns the action that the request asks for, if it asks for one.
func (r Request) Verb() (watchers.Verb, bool) {
	for _, verb := range watchers.Verbs() {
		if string(verb) == string(r.Name) {
			return verb, true
		}
	}
	return "", false
}

// IsQuery reports whether a reader's credential is enough for the request.
func (r Request) IsQuery() bool {
	switch r.Name {
	case Overview, List, Status, History, Diff, Audit, Stats, Wait, Frozen, Complete:
		return true
	case Plan:
		return r.Do == PlanList || r.Do == PlanStatus
	}
	return r.Name == Freeze && r.Target == ""
}
