// Package agent is what the hub may ask of whichever process watches a cluster.
// The two meet only through these requests and the store.
package agent

import (
	"time"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// API is one cluster's requests.
type API struct {
	Health bus.Endpoint[struct{}, Health]
	// Identity is watchers.Platform's, as of now. A replica on standby asks for it.
	Identity bus.Endpoint[struct{}, string]
	// Head gives the workload's version from the platform itself; zero if it is gone.
	Head    bus.Endpoint[rollout.Workload, watchers.Version]
	Prepare bus.Endpoint[watchers.Intent, Prepared]
	// Apply takes an action. With no answer, or Unsure, only Settle can tell what happened.
	Apply bus.Endpoint[Order, Result]
	// Settle finds out whether an Apply took effect, and never repeats it.
	Settle    bus.Endpoint[Order, Result]
	Remark    bus.Endpoint[Remark, struct{}]
	Instances bus.Endpoint[Revision, []watchers.Instance]
	Logs      bus.Endpoint[Revision, watchers.Logs]
	// Survey, Edit and Gate are for plans. An Edit can be repeated.
	Survey bus.Endpoint[watchers.Edit, Surveyed]
	Edit   bus.Endpoint[RunEdit, Edited]
	Gate   bus.Endpoint[Gate, GateAnswer]
}

// Of returns a cluster's API.
func Of(cluster string) API {
	prefix := "rollcall.agent." + rollout.Token(cluster) + "."
	var api API
	api.Health.Subject = prefix + "health"
	api.Identity.Subject = prefix + "identity"
	api.Head.Subject = prefix + "head"
	api.Prepare.Subject = prefix + "prepare"
	api.Apply.Subject = prefix + "apply"
	api.Settle.Subject = prefix + "settle"
	api.Remark.Subject = prefix + "remark"
	api.Instances.Subject = prefix + "instances"
	api.Logs.Subject = prefix + "logs"
	api.Survey.Subject = prefix + "survey"
	api.Edit.Subject = prefix + "edit"
	api.Gate.Subject = prefix + "gate"
	return api
}

// Health is how well a cluster is seen.
type Health struct {
	// CaughtUp is true once everything listed has been judged, while the cluster is in view.
	CaughtUp bool `json:"caught_up"`
	// Fault is why the cluster has been out of view since Since.
	Fault string    `json:"fault,omitempty"`
	Since time.Time `json:"since,omitzero"`

	// own marks a Fault of the hub's store. It makes answers stale, and says nothing about the cluster.
	own bool
}

// Prepared is an action, with what the tracker knows that bears on it.
type Prepared struct {
	Action watchers.Action `json:"action"`
	// Rollout is the one that the action would meet; empty if that is not recorded yet.
	Rollout rollout.ID `json:"rollout,omitempty"`
	// TargetHealth is what is known of the revision that a rollback restores.
	TargetHealth record.Health `json:"target_health,omitempty"`
	// AfterRollback is true if what runs now is itself the result of a rollback.
	AfterRollback bool `json:"after_rollback,omitempty"`
	// Refusal, if set, is all there is. Unlike an error, it would be the same if asked again.
	Refusal watchers.Refusal `json:"refusal,omitempty"`
}

// Order is a confirmed action. Its ID is its preview's.
type Order struct {
	ID string `json:"id"`
	Prepared
	By record.Person `json:"by"`
	// Said is what the thread is told, after By's name.
	Said string `json:"said"`
}

// Result is what came of an Order.
type Result struct {
	Outcome Outcome `json:"outcome"`
	Detail  string  `json:"detail,omitempty"`
	// Unfinished is what an applied Order left for a person to do.
	Unfinished watchers.Unfinished `json:"unfinished,omitempty"`
}

// Outcome is whether an Order took effect.
type Outcome string

// After Moved, Refused and NotApplied, nothing has changed.
const (
	Applied    Outcome = "applied"
	Moved      Outcome = "moved"
	Refused    Outcome = "refused"
	NotApplied Outcome = "not applied"
	Unsure     Outcome = "unsure"
)

// Remark is a sentence for a rollout's thread.
type Remark struct {
	Workload rollout.Workload `json:"workload"`
	Rollout  rollout.ID       `json:"rollout"`
	Text     string           `json:"text"`
}

// Revision names one revision of a workload.
type Revision struct {
	Workload rollout.Workload `json:"workload"`
	Number   string           `json:"number"`
}
