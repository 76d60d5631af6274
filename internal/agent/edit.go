package agent

import (
	"github.com/rollcall/rollcall/internal/expr"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// Surveyed is how a plan's target stands, with what the tracker knows of it.
type Surveyed struct {
	watchers.Standing
	// Refusal is why the edit cannot be made. The rest is then empty.
	Refusal string `json:"refusal,omitempty"`
	// Judged is true if the tracker has taken up the target's newest specification.
	Judged bool `json:"judged,omitempty"`
	// Rollout is the one that the edit began if Own is true, and otherwise the latest.
	Rollout *rollout.Rollout `json:"rollout,omitempty"`
	Own     bool             `json:"own,omitempty"`
}

// RunEdit is an edit that a run of a plan makes.
type RunEdit struct {
	watchers.Edit
	Run rollout.ID `json:"run"`
	// Rolls is as the survey said.
	Rolls bool `json:"rolls,omitempty"`
}

// Edited is what came of an edit.
type Edited struct {
	Result
	Receipt string `json:"receipt,omitempty"`
}

// Gate is a question for an HTTP endpoint that the agent can reach.
type Gate struct {
	URL    string               `json:"url"`
	Expect expr.Bool[expr.Body] `json:"expect,omitzero"`
}

// GateAnswer is how a gate stands.
type GateAnswer struct {
	Open bool `json:"open,omitempty"`
	// Reason is why it is closed, and Answer the start of what the endpoint said.
	Reason string `json:"reason,omitempty"`
	Answer string `json:"answer,omitempty"`
}
