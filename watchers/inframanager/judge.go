package inframanager

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"cloud.google.com/go/config/apiv1/configpb"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

const (
	// unnumbered is the Revision of a change that failed before it made one.
	unnumbered = "unnumbered"
	// firstSightRevisions bounds the past that is recorded of a deployment never seen.
	firstSightRevisions = 20
)

// snapshot is all that the judge needs.
type snapshot struct {
	deployment
	place     place
	revisions []revision
	// full is the deployment as the service has it. Observe reads it only for a failed one.
	full *configpb.Deployment
	// operation is the latest, if it has been looked up.
	operation operation
}

// outline is all there is to say of a deployment with nothing new.
func (d deployment) outline() watchers.Observation {
	o := watchers.Observation{Version: d.version(), Labels: d.labels, Preferences: d.lookup().Preferences()}
	switch d.state {
	case configpb.Deployment_ACTIVE, configpb.Deployment_FAILED, configpb.Deployment_CREATING, configpb.Deployment_UPDATING:
	case configpb.Deployment_DELETING, configpb.Deployment_DELETED:
		o.Held = "the deployment is being deleted"
	case configpb.Deployment_SUSPENDED:
		o.Held = "the deployment is suspended, and is no longer reconciled"
	default:
		o.Held = unknownState("deployment", d.state)
	}
	return o
}

func unknownState(of string, state fmt.Stringer) string {
	return fmt.Sprintf("the %s is in state %s, which rollcall does not know", of, state)
}

// judge finds the known rollout and each later one. It does no I/O.
func judge(s snapshot, known watchers.Known) watchers.Observation {
	o := s.outline()
	if known.Life != o.Version.Life {
		known = watchers.Known{}
	}
	redactor := sync.OnceValue(func() redactor { return newRedactor(s.full.GetTerraformBlueprint(), s.revisions) })
	for _, i := range s.since(known) {
		v := s.verdict(s.revisions[i], redactor)
		if v.Key != known.Key || !known.Described {
			v.Description = s.describe(i)
		}
		o.Verdicts = append(o.Verdicts, v)
	}
	if f, failed := s.failedOutright(); failed {
		o.Verdicts = append(o.Verdicts, s.outrightVerdict(f.cause(s.place, redactor())))
	} else if s.awaitsRevision() {
		o.Version.Generation = 0
	}
	return o
}

// since returns the indexes of the revisions to judge.
func (s snapshot) since(known watchers.Known) (indexes []int) {
	id, _, outright := strings.Cut(known.Key, "+")
	from := slices.IndexFunc(s.revisions, func(r revision) bool { return r.id == id })
	lastGood := -1
	switch {
	case known.Key == "":
		from = len(s.revisions) - firstSightRevisions
	case outright:
		from++
	}
	for i, r := range s.revisions {
		if i >= from {
			indexes = append(indexes, i)
		} else if known.Key == "" && r.GetState() == configpb.Revision_APPLIED {
			lastGood = i
		}
	}
	if lastGood >= 0 {
		return slices.Insert(indexes, 0, lastGood)
	}
	return indexes
}

// speaksOf reports whether the deployment's state bears on a revision. The two
// are read apart, so the state can be older than the newest revision.
func (s snapshot) speaksOf(r revision) bool {
	return r.id == newest(s.revisions).id && (r.id == s.latest || !r.created().After(s.updated))
}

func (s snapshot) verdict(r revision, redactor func() redactor) watchers.Verdict {
	v := watchers.Verdict{Key: r.id, Revision: r.number(), PlatformID: r.GetName(), Content: s.content(r), State: rollout.Progressing, StartedAt: r.created()}
	switch r.GetState() {
	case configpb.Revision_APPLIED:
		v.State, v.EndedAt = rollout.Succeeded, r.GetUpdateTime().AsTime()
		return v
	case configpb.Revision_FAILED:
		v.State, v.EndedAt, v.Cause = rollout.Failed, r.GetUpdateTime().AsTime(), r.failure().cause(s.place, redactor())
		return v
	case configpb.Revision_APPLYING:
		v.Progress.Note = s.operation.note()
	default:
		v.Progress.Note = unknownState("revision", r.GetState())
	}
	if !s.speaksOf(r) {
		return v
	}
	switch s.state {
	case configpb.Deployment_CREATING, configpb.Deployment_UPDATING, configpb.Deployment_ACTIVE:
	case configpb.Deployment_FAILED:
		v.State, v.Cause, v.Progress.Note = rollout.Failed, deploymentFailure(s.full).cause(s.place, redactor()), ""
	case configpb.Deployment_SUSPENDED:
		v.State, v.Cause, v.Progress.Note = rollout.Failed, &rollout.Cause{Reason: "Suspended", Message: s.outline().Held}, ""
	case configpb.Deployment_DELETING, configpb.Deployment_DELETED:
		v.State, v.Cause, v.Progress.Note = rollout.Cancelled, &rollout.Cause{Reason: "Deleted", Message: s.outline().Held}, ""
	default:
		v.Progress.Note = s.outline().Held
	}
	return v
}

func (s snapshot) describe(i int) *watchers.Description {
	var d watchers.Description
	var before revision
	if i > 0 {
		before = s.revisions[i-1]
		d.Changes = watchers.Diff(before.facts(), s.revisions[i].facts())
	}
	// Annotations belong to the deployment, so they say nothing of earlier revisions.
	if s.requestedAfter(before.id) {
		d.Origin = rollout.Origin{Actor: s.annotations[byKey], Tool: "rollcall"}
	} else if s.speaksOf(s.revisions[i]) {
		d.Origin = s.lookup().Origin()
	}
	return &d
}

// requestIsOpen reports whether rollcall's last write has made no revision.
func (s snapshot) requestIsOpen() bool { return s.requestedAfter(newest(s.revisions).id) }

// awaitsRevision reports whether a change is under way that no revision shows.
func (s snapshot) awaitsRevision() bool {
	head := newest(s.revisions)
	ended := head.id == "" || head.GetState() == configpb.Revision_APPLIED || head.GetState() == configpb.Revision_FAILED
	return ended && (s.applying() || s.requestIsOpen() && s.operation.running())
}

// failedOutright finds a failure that no revision accounts for: of a deletion,
// or of a change that ended before it made a revision.
func (s snapshot) failedOutright() (failure, bool) {
	head, f := newest(s.revisions), deploymentFailure(s.full)
	if refusal := s.operation.GetError(); refusal != nil && s.requestIsOpen() && s.operation.began().After(head.created()) {
		f.detail = refusal.GetMessage()
		return f, true
	}
	if s.state != configpb.Deployment_FAILED || head.id != "" && !s.speaksOf(head) {
		return f, false
	}
	ownFault := strings.HasPrefix(f.code, "DELETE_") || strings.HasPrefix(f.code, "BUCKET_")
	return f, head.id == "" || head.GetState() == configpb.Revision_APPLIED || head.GetState() == configpb.Revision_FAILED && ownFault
}

func (s snapshot) outrightVerdict(cause *rollout.Cause) watchers.Verdict {
	head := newest(s.revisions)
	v := watchers.Verdict{
		Key: head.id + "+", Revision: unnumbered, State: rollout.Failed, Cause: cause,
		StartedAt: s.updated, EndedAt: s.updated, Description: &watchers.Description{},
	}
	if s.requestIsOpen() {
		v.Key += s.annotations[requestKey]
	}
	// Nothing was applied, so this must not count against a revision that was.
	if v.Content = s.salted(v.Key); head.GetState() == configpb.Revision_FAILED {
		v.Content = s.content(head)
	}
	return v
}
