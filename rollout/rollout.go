package rollout

import "time"

// Rollout is one change of what a workload runs, as it stood at one moment.
// It never holds the value of an environment variable, argument or template.
type Rollout struct {
	ID            ID    `json:"id"`
	State         State `json:"state"`
	PreviousState State `json:"previous_state,omitempty"`
	// Transition counts this rollout's published state changes, from 1. It is 0
	// for one that had ended before rollcall first saw its cluster.
	Transition int `json:"transition"`
	// Revision is the platform's number for what is being rolled out.
	Revision string `json:"revision"`
	// PlatformID is the platform's own id for the rollout, where it has one.
	PlatformID string            `json:"platform_id,omitempty"`
	Workload   Workload          `json:"workload"`
	Labels     map[string]string `json:"labels,omitempty"`
	Images     []string          `json:"images,omitempty"`
	Progress   Progress          `json:"progress"`
	// Cause says why the rollout is failing, failed or cancelled.
	Cause   *Cause   `json:"cause,omitempty"`
	Changes []Change `json:"changes,omitempty"`
	Origin  Origin   `json:"origin,omitzero"`

	// RollbackOf is the rollout that this one undoes, whoever started it.
	RollbackOf ID `json:"rollback_of,omitempty"`
	// PartOf is the run of a plan that began this rollout.
	PartOf ID `json:"part_of,omitempty"`
	// RetryOf is the run that this run of a plan takes up, and Targets are what it works on.
	RetryOf ID         `json:"retry_of,omitempty"`
	Targets []Workload `json:"targets,omitempty"`
	// Restores is the earlier revision that this one runs again.
	Restores string `json:"restores,omitempty"`
	// Automatic marks a rollback that no person asked for.
	Automatic bool `json:"automatic,omitempty"`
	// Reapplied marks a return to a revision that had failed or been rolled back from.
	Reapplied bool `json:"reapplied,omitempty"`
	// Relapse is a crash seen shortly after success. The state stays Succeeded.
	Relapse *Cause `json:"relapse,omitempty"`
	// Freeze is the change freeze that the rollout ran into.
	Freeze *Freeze `json:"freeze,omitempty"`

	StartedAt time.Time `json:"started_at"`
	// ChangedAt is when State was entered.
	ChangedAt time.Time `json:"changed_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
}

// Duration returns how long the rollout took, or has taken by now.
func (r Rollout) Duration(now time.Time) time.Duration {
	if !r.EndedAt.IsZero() {
		now = r.EndedAt
	}
	return max(now.Sub(r.StartedAt), 0)
}

// Cause is a fault, or the reason for an ending.
type Cause struct {
	// Reason is one word for programs, such as OOMKilled.
	Reason string `json:"reason"`
	// Message is one sentence for people, with a count where there is one.
	Message string `json:"message"`
}

// String returns "Reason: message".
func (c Cause) String() string { return c.Reason + ": " + c.Message }

// Progress counts a rollout's instances.
type Progress struct {
	// Unit is the platform's word for one instance: pod, allocation.
	Unit    string `json:"unit,omitempty"`
	Desired int    `json:"desired"`
	// Updated instances run the new revision, and Ready ones among them are healthy.
	Updated int `json:"updated"`
	Ready   int `json:"ready"`
	// Old instances of earlier revisions still serve.
	Old int `json:"old"`
	// Note says what the rollout waits for, where the counts do not.
	Note    string   `json:"note,omitempty"`
	Groups  []Group  `json:"groups,omitempty"`
	Regions []Region `json:"regions,omitempty"`
	// Steps are the stages of a rollout that has them, in order.
	Steps []Step `json:"steps,omitempty"`
}

// Step is one line of a checklist.
type Step struct {
	Name  string    `json:"name"`
	State StepState `json:"state"`
	// Detail says what the step does or waits for, or why it failed.
	Detail string `json:"detail,omitempty"`
}

// StepState is where a Step stands.
type StepState string

// The states of a step.
const (
	StepPending StepState = "pending"
	StepRunning StepState = "running"
	// StepWaiting is held, by a pause or a gate.
	StepWaiting StepState = "waiting"
	StepDone    StepState = "done"
	StepFailed  StepState = "failed"
	StepSkipped StepState = "skipped"
)

// Group is a part of a workload that rolls out on its own terms, such as a task group.
type Group struct {
	Name       string    `json:"name"`
	AutoRevert bool      `json:"auto_revert,omitempty"`
	Promoted   bool      `json:"promoted,omitempty"`
	Desired    int       `json:"desired"`
	Canaries   int       `json:"canaries,omitempty"`
	Placed     int       `json:"placed"`
	Healthy    int       `json:"healthy"`
	Unhealthy  int       `json:"unhealthy"`
	Deadline   time.Time `json:"progress_deadline,omitzero"`
}

// Region is one region's share of a rollout that spans several.
type Region struct {
	Name       string `json:"name"`
	PlatformID string `json:"platform_id,omitempty"`
	// Status is the platform's word for it, or "unreachable".
	Status string `json:"status"`
}

// Change is one difference from the revision before.
type Change struct {
	// Part is the container or task that changed; empty for the whole workload.
	Part string `json:"part,omitempty"`
	// Field is what changed: FieldImage, "memory limit", "env", "readiness probe".
	Field string `json:"field"`
	// Name tells apart several of one field, such as variables.
	Name string `json:"name,omitempty"`
	Op   Op     `json:"op"`
	// From and To are empty where the value could be a secret.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

// The Fields that mean the same on every platform.
const (
	// FieldImage is a change of image.
	FieldImage = "image"
	// FieldRestart is a request for fresh instances.
	FieldRestart = "restart"
)

// Op is how a field changed.
type Op string

// The ways in which a field changes.
const (
	Added    Op = "added"
	Removed  Op = "removed"
	Modified Op = "modified"
)

// Origin is who or what made a change, as far as the platform records it.
type Origin struct {
	// Actor is a person, and Tool a program such as helm.
	Actor string `json:"actor,omitempty"`
	Tool  string `json:"tool,omitempty"`
	// Note is a change cause or version tag that was written for this revision.
	Note  string `json:"note,omitempty"`
	Owner *Owner `json:"owner,omitempty"`
	// CommitURL and PipelineURL are http or https addresses.
	CommitURL   string `json:"commit_url,omitempty"`
	PipelineURL string `json:"pipeline_url,omitempty"`
	// CommitTime is when the change was committed, from which lead time is counted.
	CommitTime time.Time `json:"commit_time,omitzero"`
}

// Owner is a system that manages a workload and may undo a direct change to it.
type Owner struct {
	// Kind reads well before Name: "Helm release", "Argo CD application".
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Reconciles is true if it reapplies its own version without being asked.
	Reconciles bool `json:"reconciles,omitempty"`
}

// String returns the kind and the name.
func (o Owner) String() string { return o.Kind + " " + o.Name }

// Freeze is a period in which changes are not wanted.
type Freeze struct {
	Reason string    `json:"reason"`
	Until  time.Time `json:"until"`
}
