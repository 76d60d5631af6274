package generic

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
	"github.com/rollcall/rollcall/watchers/kubernetes/custom"
)

func (r *resource) Generation() int64 { return r.generation }

// Judge gives no Content, since nothing here can be restored.
func (r *resource) Judge(_ custom.Evidence, known watchers.Known, _ time.Time) custom.Finding {
	held := r.suspended && !r.current
	switch {
	case held && (known.Key == "" || known.State.Final()):
		return custom.Finding{Current: true, Held: "it is suspended, so nothing rolls out until it is resumed"}
	case r.revision == "" && r.current:
		return custom.Finding{Current: true, Held: "the configuration's expression for its revision gives nothing yet"}
	case r.revision == "":
		return custom.Finding{}
	}
	v := watchers.Verdict{Key: known.Key, Revision: known.Revision, State: rollout.Progressing, Description: &watchers.Description{}}
	if r.revision != known.Revision && !held {
		v.Key, v.Revision = r.key(known), r.revision
	} else if known.State.Final() && !r.current {
		return custom.Finding{} // The change may yet turn out to be a new revision.
	}
	cause := &rollout.Cause{Reason: cmp.Or(strings.ReplaceAll(r.reason, "-", ""), "Failed"), Message: cmp.Or(r.message, "its controller gives no reason")}
	switch {
	case r.failed:
		v.State, v.Cause, v.EndedAt = rollout.Failed, cause, r.changed
	case r.done:
		v.State, v.EndedAt = rollout.Succeeded, r.changed
	case r.failing:
		v.State, v.Cause = rollout.Failing, cause
	case r.suspended:
		v.State, v.Progress.Note = rollout.Paused, "it is suspended"
	case !r.current:
		v.NoDeadline, v.Progress.Note = true, cmp.Or(r.message, "waiting for its controller")
	default:
		v.NoDeadline, v.Progress.Note = true, r.message
	}
	if known.Key == "" {
		v.StartedAt = r.changed
	} else if v.EndedAt.Before(known.StartedAt) || v.Key != known.Key {
		v.EndedAt = time.Time{} // Ready need not change from one rollout to the next.
	}
	return custom.Finding{Current: true, Verdicts: []watchers.Verdict{v}}
}

// key is new even for a revision that comes back, with or without a change of the specification.
func (r *resource) key(known watchers.Known) string {
	generation := fmt.Sprintf("%d-", r.generation)
	if strings.HasPrefix(known.Key, generation) {
		return generation + rollout.Digest(known.Key, r.revision)
	}
	return generation + r.revision
}
