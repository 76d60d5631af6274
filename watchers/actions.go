package watchers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/rollout"
)

// Verb is an action on a workload.
type Verb string

// The actions that a platform may offer.
const (
	Rollback Verb = "rollback"
	Promote  Verb = "promote"
	Pause    Verb = "pause"
	Resume   Verb = "resume"
	Restart  Verb = "restart"
	Abort    Verb = "abort"
)

// Verbs lists every action.
func Verbs() []Verb { return []Verb{Rollback, Promote, Pause, Resume, Restart, Abort} }

// Actor is a Platform that can change workloads. It reads from the platform
// itself, never from a cache, and needs no running Watch.
type Actor interface {
	// Revisions lists what the platform can still restore, newest first. The first
	// is the specification in force, even if it has yet to roll out.
	Revisions(ctx context.Context, w rollout.Workload) ([]Revision, error)
	// Prepare works out what an action would do, and changes nothing. It returns a
	// Refusal if the action does not apply or the platform lacks it.
	Prepare(ctx context.Context, intent Intent) (Action, error)
	// Apply does exactly what Prepare showed, by compare-and-set, or nothing.
	// It returns ErrMoved if the workload has changed in a way that bears on the
	// action, a Refusal if the platform declined, and Unfinished if it took effect
	// but needs a person. After any other error the action may have taken effect.
	// The platform's own history names by.
	Apply(ctx context.Context, action Action, by string) error
	// Applied reports from the platform's state whether an Apply took effect.
	// With true, it may return Unfinished.
	Applied(ctx context.Context, action Action) (bool, error)
}

// Revision is something that a workload ran or runs.
type Revision struct {
	Number string
	// Formerly are the numbers that it had before it was restored.
	Formerly []string
	// Content is as in Verdict.
	Content string
	// CountsOnly marks one that differs from the one before only in scale or in being stopped.
	CountsOnly bool
}

// Intent is an action as it was asked for.
type Intent struct {
	Verb     Verb             `json:"verb"`
	Workload rollout.Workload `json:"workload"`
	// To is the Revision.Number to roll back to.
	To string `json:"to,omitempty"`
	// Group limits a promotion to one group.
	Group string `json:"group,omitempty"`
}

// Action is an Intent worked out against the platform. It is stored until it is
// confirmed, so it holds no value of a variable, argument or template.
type Action struct {
	Intent
	// From is the revision in force, and FromContent and ToContent are as in Verdict.
	From        string `json:"from"`
	FromContent string `json:"from_content,omitempty"`
	ToContent   string `json:"to_content,omitempty"`
	// Changes is what a rollback changes.
	Changes []rollout.Change `json:"changes,omitempty"`
	// Effects are sentences on what else will happen: "Keeps today's 10 replicas."
	Effects []string `json:"effects,omitempty"`
	// Warnings are sentences on why it may not hold, each with the lasting fix.
	Warnings []string       `json:"warnings,omitempty"`
	Owner    *rollout.Owner `json:"owner,omitempty"`
	// Guard is the platform's own note of what must still be true at Apply.
	Guard json.RawMessage `json:"guard,omitempty"`
}

// ErrMoved means that a workload is no longer as an action's preview showed it.
var ErrMoved = errors.New("the workload has changed since the preview")

// Refusal is a certain no: nothing was changed. It reads as one sentence with
// the cause and, where there is one, the remedy.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Refuse formats a Refusal.
func Refuse(format string, args ...any) error { return Refusal(fmt.Sprintf(format, args...)) }

// Unfinished means that an action took effect, but will not come to its end
// unless a person does what this sentence says.
type Unfinished string

func (u Unfinished) Error() string { return string(u) }

// Inspector is a Platform that can show a revision's instances. Like an Actor,
// it needs no running Watch.
type Inspector interface {
	// Instances lists those of one revision, unhealthy ones first.
	Instances(ctx context.Context, w rollout.Workload, revision string) ([]Instance, error)
	// Logs returns the last lines of the revision's most telling failed instance,
	// or a Refusal if none has failed or written anything.
	Logs(ctx context.Context, w rollout.Workload, revision string, lines int) (Logs, error)
}

// Instance is a pod or an allocation.
type Instance struct {
	ID        string    `json:"id"`
	Group     string    `json:"group,omitempty"`
	Node      string    `json:"node,omitempty"`
	Status    string    `json:"status"`
	Ready     bool      `json:"ready"`
	Restarts  int       `json:"restarts"`
	CreatedAt time.Time `json:"created_at"`
}

// MaxLogBytes bounds Logs.Text.
const MaxLogBytes = 16 << 10

// Logs is the end of one instance's output.
type Logs struct {
	Instance string `json:"instance"`
	// Part is the container or task.
	Part string `json:"part"`
	Text string `json:"text"`
}
