// Package plan carries out plans. A Run is a stored list of tasks that a pure
// state machine advances; the Runner asks agents whatever the machine needs to
// know; and the Board shows each run to a tracker, as a rollout.
package plan

import (
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bus"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/record"
	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// Runs holds each plan's latest run, under the plan's name.
func Runs(b *bus.Bus) bus.Bucket[Run] { return bus.NewBucket[Run](b, "plans") }

// Run is one carrying out of a plan. It is a stored format, and needs nothing from the configuration.
type Run struct {
	Plan   string            `json:"plan"`
	Number int               `json:"number"`
	Params map[string]string `json:"params,omitempty"`
	Tasks  []Task            `json:"tasks"`
	// Undoes is the number of the run that this one rolls back, and Retries is
	// true if it takes up the run before where that stopped.
	Undoes  int  `json:"undoes,omitempty"`
	Retries bool `json:"retries,omitempty"`
	// Parked has the count of each target that was scaled to zero and has not been
	// seen above it since. It passes from run to run.
	Parked map[string]int `json:"parked,omitempty"`
	// Spoilt leads from each image that a stopped run left unfinished on a target to the
	// one from before, which is what a rollback of this run returns to.
	Spoilt map[string]string `json:"spoilt,omitempty"`

	// Key is the id of the order that began the run, and Orders are the latest that were obeyed.
	Key    string        `json:"key"`
	Orders []string      `json:"orders,omitempty"`
	By     record.Person `json:"by"`
	Why    string        `json:"why,omitempty"`

	// Admitted is true once no other run was found to share a target.
	Admitted bool      `json:"admitted,omitempty"`
	PausedAt time.Time `json:"paused_at,omitzero"`
	// Held is why a gate or a freeze holds the run.
	Held string `json:"held,omitempty"`
	// Deadline ends the present wait, and no gate is asked before NotBefore.
	Deadline  time.Time `json:"deadline,omitzero"`
	NotBefore time.Time `json:"not_before,omitzero"`
	// Rushing is the step whose targets are all being changed at once.
	Rushing int `json:"rushing,omitempty"`

	StartedAt time.Time `json:"started_at"`
	// End is empty until the run has ended.
	End     rollout.State  `json:"end,omitempty"`
	Cause   *rollout.Cause `json:"cause,omitempty"`
	EndedAt time.Time      `json:"ended_at,omitzero"`
	// Previous is how the run before ended, for a tracker that has yet to see that.
	Previous *watchers.Verdict `json:"previous,omitempty"`
}

// Task is a step for one target.
type Task struct {
	// Step counts from 1.
	Step int  `json:"step"`
	Kind Kind `json:"kind"`
	// Name is the task's line in the checklist.
	Name string `json:"name"`
	// Edit has the ID of the write at hand, and the final Count.
	Edit watchers.Edit `json:"edit,omitzero"`
	// Life is that of the target which the preview showed.
	Life         string        `json:"life,omitempty"`
	Check        config.Check  `json:"check,omitzero"`
	Gate         config.Gate   `json:"gate,omitzero"`
	BypassIfDown bool          `json:"bypass_if_down,omitempty"`
	AtOnceIfDown bool          `json:"at_once_if_down,omitempty"`
	Timeout      time.Duration `json:"timeout"`
	// Optional marks the reverse of a write that may never have landed.
	Optional bool `json:"optional,omitempty"`
	// Assumed marks a change that the preview found made, and so skipped the scale to zero around it.
	Assumed bool `json:"assumed,omitempty"`
	// Risky marks the reverse of a task that WasBad.
	Risky bool `json:"risky,omitempty"`

	Phase  Phase  `json:"phase,omitempty"`
	Detail string `json:"detail,omitempty"`
	// Writes counts those that landed, and Made is the ID of the last.
	Writes int    `json:"writes,omitempty"`
	Made   string `json:"made,omitempty"`
	// Wrote is the count that the write at hand sets.
	Wrote int `json:"wrote,omitempty"`
	// WasImage and WasCount are from before the first write.
	WasImage string `json:"was_image,omitempty"`
	WasCount int    `json:"was_count,omitempty"`
	// WasBad is true if reversing the task would return to a revision that had failed.
	WasBad bool `json:"was_bad,omitempty"`
}

// Kind is what a task does.
type Kind string

// The kinds of task. Scale moves one instance at a time, and Set all at once.
const (
	Check   Kind = "check"
	Verify  Kind = "verify"
	GoAhead Kind = "go_ahead"
	Image   Kind = "image"
	Patch   Kind = "patch"
	Apply   Kind = "apply"
	Undo    Kind = "undo"
	Scale   Kind = "scale"
	Set     Kind = "set_count"
	Restore Kind = "restore"
	Remove  Kind = "remove"
)

// Phase is how far a task has come.
type Phase string

// The phases, in order.
const (
	Pending Phase = ""
	// Writing is stored before a write, which may or may not have landed.
	Writing Phase = "writing"
	// Settling waits for the target to be steady.
	Settling Phase = "settling"
	Done     Phase = "done"
	Skipped  Phase = "skipped"
)

// life is the same for every plan, since a plan's record is never deleted.
const life = "plan"

// ID is that of the rollout as which the run is published.
func (r *Run) ID() rollout.ID { return rollout.NewID(rollout.Plan(r.Plan), life, r.Key) }

// Live reports whether the run has begun and not ended.
func (r *Run) Live() bool { return r.Number > 0 && r.End == "" }

// Paused reports whether a person holds the run.
func (r *Run) Paused() bool { return !r.PausedAt.IsZero() }

// Targets lists the workloads that the run reads or changes.
func (r *Run) Targets() (targets []rollout.Workload) {
	for _, t := range r.Tasks {
		if w := t.Edit.Target; w.Name != "" && !slices.Contains(targets, w) {
			targets = append(targets, w)
		}
	}
	return targets
}

// Shares returns a workload that two runs both change, or that one changes and the other checks.
func (r *Run) Shares(other *Run) (rollout.Workload, bool) {
	for _, a := range r.Tasks {
		for _, b := range other.Tasks {
			if w := a.Edit.Target; w.Name != "" && w.String() == b.Edit.Target.String() && (a.Changes() || b.Changes()) {
				return w, true
			}
		}
	}
	return rollout.Workload{}, false
}

// At returns the index of the task at hand, or -1 if all are finished. In a rush,
// every write of the step comes before any wait.
func (r *Run) At() int {
	if i := slices.IndexFunc(r.Tasks, func(t Task) bool { return t.Step == r.Rushing && (t.Phase == Pending || t.Phase == Writing) }); i >= 0 {
		return i
	}
	return slices.IndexFunc(r.Tasks, func(t Task) bool { return !t.Finished() })
}

// Changes reports whether the task is of a kind that writes.
func (t Task) Changes() bool { return t.Kind != Check && t.Kind != Verify && t.Kind != GoAhead }

// Finished reports whether nothing is left of the task.
func (t Task) Finished() bool { return t.Phase == Done || t.Phase == Skipped }

// Touched reports whether the task has changed its target, or may have.
func (t Task) Touched() bool { return t.Writes > 0 || t.Phase == Writing }

func (t Task) parks() bool { return t.Kind == Set && *t.Edit.Count == 0 }

// counts reports whether the task sets a count.
func (t Task) counts() bool { return t.Kind == Scale || t.Kind == Set || t.Kind == Restore }

// Irreversible reports whether the task removes its target or creates it, neither of which a rollback undoes.
func (t Task) Irreversible() bool { return t.Kind == Remove || t.Kind == Apply && t.Life == "" }

// counted names what a count belongs to.
func (t Task) counted() string { return t.Edit.Target.String() + " " + t.Edit.Part }

// spoilt is the key in Run.Spoilt of an image on the task's target.
func (t Task) spoilt(image string) string { return t.Edit.Target.String() + " " + image }
