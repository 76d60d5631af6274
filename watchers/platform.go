// Package watchers says what a platform must provide. Each platform is a folder
// below it, and the tracker beside them turns their verdicts into state changes.
//
// Watching is level-triggered: a platform only says "look again", and Observe
// judges what it says now. A missed or repeated signal changes nothing.
package watchers

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/rollcall/rollcall/rollout"
)

// Driver is a platform's one line of wiring.
type Driver struct {
	// Name is the platform's key in the configuration, and Workload.Platform.
	Name string
	// Kinds maps each word that people type for a kind, itself included, to that kind.
	Kinds map[string]string
	// NewSettings returns a pointer for the configuration to be decoded into.
	NewSettings func() Settings
	// Discover finds the cluster that the environment points at, for running with
	// no configuration file. It dials nothing. Settings are nil if there is none.
	Discover func() (cluster string, settings Settings)
}

// Settings is a platform's section of the configuration.
type Settings interface {
	// Open reads credentials from files and the environment, and dials nothing.
	// Its error is one line with the cause and the remedy.
	Open(Options) (Platform, error)
}

// KindNamer is Settings that add kinds of workload to those of their Driver.
type KindNamer interface {
	// Kinds is as in Driver.
	Kinds() map[string]string
}

// Options is what every platform is opened with.
type Options struct {
	Cluster string
	// Namespace, if set, is the only one that the caller cares about. A platform
	// may narrow its watch to it, to start sooner and need fewer rights.
	Namespace string
	// Path resolves a path from the configuration: ~, and relative to the file.
	Path func(string) string
	Log  *slog.Logger
}

// Platform follows one cluster. Its methods are safe for concurrent use, though
// Observe is never called for one workload twice at once.
type Platform interface {
	// Watch reports to sink until ctx ends, and reconnects by itself. It may be
	// called again after it has returned, and then starts afresh.
	Watch(ctx context.Context, sink Sink)
	// Relist makes a running Watch read everything again, and call Sink.Listed.
	Relist()
	// Observe judges a workload, given what is already known of it. It makes no
	// request for one that is settled and unchanged. An error means "try again".
	Observe(ctx context.Context, w rollout.Workload, known Known) (Observation, error)
	// Head reads a workload's version from the platform itself, never from a
	// cache. It returns ErrNotFound if there is no such workload.
	Head(ctx context.Context, w rollout.Workload) (Version, error)
	// Identity tells this cluster from others, at whichever address it is reached.
	// It is empty if the platform's credentials do not reveal that. It may change, so it is never stored.
	Identity(ctx context.Context) (string, error)
}

// Sink takes a platform's signals. Its methods do not block.
type Sink interface {
	// Listed names every workload in a scope; any other is gone. It comes before
	// the first Changed in that scope, and only from a complete list.
	Listed(scope Scope, workloads []rollout.Workload)
	// Changed asks for a workload to be observed again.
	Changed(w rollout.Workload)
	// Sight reports nil once every scope is listed and followed, and otherwise
	// why the cluster cannot be seen, as one line with the remedy. A connection
	// that is open but silent counts as lost. Repeats are harmless.
	Sight(err error)
}

// Scope is a set of workloads that is listed as one.
type Scope struct {
	Kind string `json:"kind"`
	// Namespace is empty for all namespaces.
	Namespace string `json:"namespace,omitempty"`
}

// Holds reports whether w is in the scope.
func (s Scope) Holds(w rollout.Workload) bool {
	return s.Kind == w.Kind && (s.Namespace == "" || s.Namespace == w.Namespace)
}

// ErrNotFound means that the platform has no such workload.
var ErrNotFound = errors.New("the workload no longer exists")

// Version places a workload's specification in time.
type Version struct {
	// Life tells a workload from an earlier one of the same name. It is stored,
	// so it must not reveal the salt of Verdict.Content.
	Life string `json:"life"`
	// Generation rises with every change of the specification within one Life.
	Generation uint64 `json:"generation"`
}

// Known is what has been recorded of a workload's latest rollout. It is zero
// for a workload never seen, and says nothing about one of another Life.
type Known struct {
	Life, Key, Revision, Content string
	State                        rollout.State
	StartedAt                    time.Time
	// Described is true once Verdict.Description has been given for it.
	Described bool
	// Probation is true for a while after success, when a relapse is looked for.
	Probation bool
	// Cause is the fault last reported. A judge keeps to it while it still holds.
	Cause *rollout.Cause
}

// Observation is what a platform says of a workload now.
type Observation struct {
	// Gone is true if the workload does not exist. The rest is then empty.
	Gone bool
	// Version is the specification that Verdicts account for. While a controller
	// has yet to take up a newer one, it is still the one before, or Generation is 0.
	Version Version
	// Held says why the newest specification will not roll out until someone
	// acts, such as an edit to a paused workload. Version then includes that edit.
	Held        string
	Labels      map[string]string
	Preferences Preferences
	// Verdicts are the known rollout, if there is anything to say of it, and each
	// later one that the platform remembers, oldest first. With nothing known they
	// end with the current one, after any earlier ones that are known to have been
	// healthy. They are empty while there is nothing to judge. A rollout that is
	// followed by another need not be final: the tracker ends it.
	Verdicts []Verdict
	// LookAgain is when the verdict may change with no signal, as a grace period ends.
	LookAgain time.Time
}

// Verdict is a judge's finding on one rollout.
type Verdict struct {
	// Key is the platform's lasting identifier for the rollout within one Life.
	// Scaling does not change it.
	Key        string
	Revision   string
	PlatformID string
	// Content is a salted hash of what the revision runs. Counts and restarts do
	// not change it, so a return to an earlier template gives the earlier hash.
	// It is empty where no revision can be restored, and no rollback is then offered.
	Content  string
	State    rollout.State
	Cause    *rollout.Cause
	Progress rollout.Progress
	Images   []string
	// StartedAt is zero if the platform does not record it.
	StartedAt time.Time
	// EndedAt is zero if the platform does not record it.
	EndedAt time.Time
	// Description may be left nil once Known.Described is true.
	Description *Description
	// Unproven marks a success that shows nothing about the revision's health:
	// it ran no instances, or was found with unhealthy ones.
	Unproven bool
	// NoDeadline marks a rollout that the platform will never give up on, and that
	// waits for no person. The tracker's own clock then notices a stall.
	NoDeadline bool
	// MovedAt is when the platform last recorded progress. If zero, the tracker goes by Progress.
	MovedAt time.Time
	// Relapse is a crash loop or OOM kill in the instances of a rollout on probation.
	Relapse *rollout.Cause
	// Verbs are the actions besides rollback that apply now.
	Verbs []Verb
}

// Description is what stays the same throughout a rollout.
type Description struct {
	Changes []rollout.Change
	Origin  rollout.Origin
	// Restores is the earlier revision that this one returns to, if the platform
	// shows that. The tracker also recognises a return by Content.
	Restores string
	// Automatic marks a revert that the platform made by itself.
	Automatic bool
	// Retries marks a run of a plan that takes up the one before, and Targets are what it works on.
	Retries bool
	Targets []rollout.Workload
}
