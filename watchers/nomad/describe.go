package nomad

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// describe says what a run changed, and who or what began it.
func (r *run) describe() *watchers.Description {
	v := r.first()
	description := &watchers.Description{Origin: r.origin()}
	if r.before != nil && !r.before.head().lost && !r.head().lost {
		before := r.before.head()
		description.Changes = watchers.Diff(before.facts, r.head().facts)
		switch {
		case before.stopped && !v.stopped:
			description.Changes = append(description.Changes, rollout.Change{Field: "job", Op: rollout.Modified, From: "stopped", To: "started"})
		case before.content == v.content:
			description.Changes = []rollout.Change{{Field: rollout.FieldRestart, Op: rollout.Modified}}
		}
	}
	if number, automatic := r.reverts(); automatic {
		description.Automatic, description.Restores = true, revisionName(number)
		description.Origin = rollout.Origin{Tool: platformName}
		for earlier := r.before; earlier != nil; earlier = earlier.before {
			if slices.ContainsFunc(earlier.versions, func(v version) bool { return v.number == number }) {
				description.Restores = revisionName(earlier.number)
			}
		}
	}
	return description
}

// origin credits only what was written for this version. Meta and tags travel
// with a job that is edited, stopped or restored.
func (r *run) origin() rollout.Origin {
	v := r.first()
	if s := r.signatures[r.number]; s.actor != "" {
		return rollout.Origin{Actor: s.actor, Tool: "rollcall"}
	}
	if r.number == 0 {
		return v.origin
	}
	if r.before == nil || r.before.head().lost {
		return rollout.Origin{Note: v.origin.Note}
	}
	origin, restored := v.origin, false
	for earlier := r.before; earlier != nil; earlier = earlier.before {
		restored = restored || earlier.head().content == v.content
		if slices.ContainsFunc(earlier.versions, func(e version) bool { return e.origin.Note == origin.Note }) {
			origin.Note = ""
		}
	}
	before := r.before.head()
	if v.content == before.content && v.restartID != before.restartID && v.restartID != "" {
		return rollout.Origin{Actor: v.restartBy, Tool: "rollcall"}
	}
	if restored {
		return rollout.Origin{Note: origin.Note}
	}
	if origin.CommitURL == before.origin.CommitURL {
		origin.CommitURL = ""
	}
	if origin.CommitTime.Equal(before.origin.CommitTime) {
		origin.CommitTime = time.Time{}
	}
	if origin.PipelineURL == before.origin.PipelineURL {
		origin.PipelineURL = ""
	}
	// A new link shows that the same person wrote the meta afresh.
	if origin.Actor == before.origin.Actor && origin.CommitURL == "" && origin.PipelineURL == "" {
		origin.Actor = ""
	}
	return origin
}

// signature names who had rollcall register a version. It is kept in the version's
// submission: a change of meta would replace healthy allocations, and a tag would
// keep the version for ever.
type signature struct{ actor string }

const (
	flagActor   = "rollcall_actor"
	flagAction  = "rollcall_action"
	flagVersion = "rollcall_version"
)

// sign makes the submission for a job that will become version number.
func sign(job *api.Job, number uint64, action, by string) (*api.JobSubmission, error) {
	source, err := json.MarshalIndent(job, "", "  ")
	return &api.JobSubmission{
		Source: string(source), Format: "json",
		VariableFlags: map[string]string{flagActor: by, flagAction: action, flagVersion: revisionName(number)},
	}, err
}

// signatureIn ignores a submission that Nomad copied from another version.
func signatureIn(submission *api.JobSubmission, number uint64) signature {
	if flags := value(submission).VariableFlags; flags[flagVersion] == revisionName(number) {
		return signature{actor: flags[flagActor]}
	}
	return signature{}
}
