package nomad

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

const (
	// regionPoll is how often other regions are read, whose events are not on this one's stream.
	regionPoll = 5 * time.Second
	// longAgo is the age at which a version found with some unhealthy allocations is no longer a rollout in flight.
	longAgo = time.Hour
)

// judge finds the rollouts in a snapshot. It does no I/O, and always gives a
// verdict on the current one.
func judge(s snapshot, known watchers.Known, now time.Time) watchers.Observation {
	o := s.head().observation()
	runs := s.runs(known)
	firstSight := runs[len(runs)-1].firstSight()
	for i, r := range runs {
		if !firstSight && !r.onRecord() && !r.followsKnown {
			continue
		}
		c := &clock{now: now}
		v := r.verdict(c)
		// Of the past, only good runs matter at first sight, and those that an automatic revert undoes.
		if firstSight && !r.current && (v.State != rollout.Succeeded || v.Unproven) {
			if _, reverted := runs[i+1].reverts(); !reverted {
				continue
			}
		}
		o.Verdicts = append(o.Verdicts, v)
		if r.current && !v.State.Final() {
			o.LookAgain = c.next
		}
	}
	return o
}

// clock tells the time, and remembers the earliest moment that was waited for.
type clock struct{ now, next time.Time }

func (c *clock) reached(t time.Time) bool {
	if !c.now.Before(t) {
		return true
	}
	if c.next.IsZero() || t.Before(c.next) {
		c.next = t
	}
	return false
}

func (c *clock) lookAgainIn(d time.Duration) { c.reached(c.now.Add(d)) }

func (r *run) onRecord() bool { return r.known.Key != "" }

// firstSight reports, for the current run, that nothing of the job's present life is on record.
func (r *run) firstSight() bool { return !r.onRecord() && !r.followsKnown }

func (r *run) needsDescription() bool { return !r.known.Described }

func (r *run) verdict(c *clock) watchers.Verdict {
	head, d := r.head(), r.deployment()
	slots := r.slots(c)
	v := watchers.Verdict{
		Key: revisionName(r.number), Revision: revisionName(r.number), PlatformID: value(d).ID,
		Content: head.content, Images: head.images, StartedAt: r.startedAt(),
		State: rollout.Progressing, Progress: r.progress(d, slots),
	}
	if r.needsDescription() {
		v.Description = r.describe()
	}
	fault := r.cause(slots, v.Progress.Desired)
	switch {
	case r.succeeded(d):
		v.State, v.Unproven = rollout.Succeeded, r.unproven(d, v.Progress, fault)
		if r.known.Probation && r.current {
			v.Relapse = relapse(slots)
		}
	case value(d).Status == api.DeploymentStatusFailed:
		v.State, v.Cause = failure(d, cmp.Or(fault, r.lastFault(d)))
		v.Progress.Note = revertNote(d)
	case head.stopped || strings.Contains(value(d).StatusDescription, "job is stopped"):
		v.State, v.Cause = rollout.Cancelled, &rollout.Cause{Reason: "Stopped", Message: "the job was stopped"}
	case !r.current:
		v.Cause = cmp.Or(fault, r.lastFault(d))
	case active(d):
		v.Cause = fault
		r.judgeActive(&v, d, c)
	case value(d).Status == api.DeploymentStatusCancelled && d.JobVersion == head.number && d.IsMultiregion:
		v.State, v.Cause = rollout.Cancelled, &rollout.Cause{Reason: "Cancelled", Message: "the multiregion deployment was cancelled"}
	default:
		v.Cause = fault
		r.judgeByAllocations(&v, slots, c)
	}
	if v.Cause != nil && !v.State.Final() {
		v.State = rollout.Failing
	}
	if ended := endedAt(d); v.State.Final() && ended.After(v.StartedAt) && !ended.After(c.now) {
		v.EndedAt = ended
	}
	if v.State == rollout.Succeeded && r.current && !head.stopped && len(head.regions) == 0 && v.Progress.Desired > 0 {
		v.Verbs = []watchers.Verb{watchers.Restart}
	}
	return v
}

func (r *run) succeeded(d *api.Deployment) bool {
	if r.known.State == rollout.Succeeded || d != nil && proven(d) {
		return true
	}
	// Once a deployment has been collected, Stable is its only trace. An automatic
	// revert is born stable, so there it proves nothing.
	_, automatic := r.reverts()
	return d == nil && r.first().stable && !automatic && (!r.current || r.head().stopped)
}

// unproven reports whether a success says nothing of the version's health.
func (r *run) unproven(d *api.Deployment, p rollout.Progress, fault *rollout.Cause) bool {
	if d != nil && proven(d) || d == nil && r.first().stable {
		return r.current && r.firstSight() && fault != nil
	}
	return p.Desired == 0 || p.Ready < p.Desired
}

// lastFault is what was wrong with a run that has ended, when its allocations no longer show it.
func (r *run) lastFault(d *api.Deployment) *rollout.Cause {
	if r.known.State.Bad() {
		return r.known.Cause
	}
	var unhealthy, placed int
	for _, g := range value(d).TaskGroups {
		unhealthy, placed = unhealthy+g.UnhealthyAllocs, placed+g.PlacedAllocs
	}
	// Where Nomad did not give up, allocations that show no fault have recovered.
	if unhealthy == 0 || len(r.allocations) > 0 && !strings.HasPrefix(d.StatusDescription, "Failed") {
		return nil
	}
	return &rollout.Cause{Reason: reasonUnhealthy, Message: watchers.Among(unhealthy, placed, unit) + " did not become healthy"}
}

// markedFailed begins the description of a deployment that a person failed.
const markedFailed = "Deployment marked as failed"

func failure(d *api.Deployment, fault *rollout.Cause) (rollout.State, *rollout.Cause) {
	switch {
	case fault != nil:
		return rollout.Failed, fault
	case strings.HasPrefix(d.StatusDescription, markedFailed):
		return rollout.Cancelled, &rollout.Cause{Reason: "Aborted", Message: "someone ended the deployment while nothing was wrong"}
	case strings.Contains(d.StatusDescription, "progress deadline"):
		return rollout.Failed, &rollout.Cause{Reason: "ProgressDeadlineExceeded", Message: "no new allocation became healthy within the progress deadline"}
	case strings.Contains(d.StatusDescription, "peer"):
		return rollout.Failed, &rollout.Cause{Reason: "RegionFailed", Message: "the deployment failed in another region"}
	}
	return rollout.Failed, &rollout.Cause{Reason: "DeploymentFailed", Message: "Nomad failed the deployment"}
}

func revertNote(d *api.Deployment) string {
	if number, ok := revertTarget(d); ok {
		return fmt.Sprintf("Nomad reverted to version %d", number)
	}
	if containsAny(d.StatusDescription, "no stable job version", "not rolling back") {
		return "Nomad had no other stable version to revert to"
	}
	return ""
}

// endedAt works out when a deployment ended, since Nomad may clear ModifyTime then.
// Each healthy allocation moves RequireProgressBy to one deadline after itself.
func endedAt(d *api.Deployment) (ended time.Time) {
	if d == nil || active(d) {
		return ended
	}
	ended = unixTime(d.ModifyTime)
	for _, g := range d.TaskGroups {
		var t time.Time
		if d.Status == api.DeploymentStatusSuccessful {
			t = g.RequireProgressBy.Add(-g.ProgressDeadline)
		} else if strings.Contains(d.StatusDescription, "progress deadline") && g.HealthyAllocs < g.DesiredTotal {
			t = g.RequireProgressBy
		}
		if t.After(ended) {
			ended = t.UTC()
		}
	}
	return ended
}

func (r *run) judgeActive(v *watchers.Verdict, d *api.Deployment, c *clock) {
	ready, waiting := canaries(d)
	promotable := len(ready) > 0 && len(waiting) == 0
	v.Verbs = []watchers.Verb{watchers.Abort}
	switch d.Status {
	case api.DeploymentStatusRunning:
		v.Verbs = []watchers.Verb{watchers.Pause, watchers.Abort}
		if promotable && !r.head().autoPromotes() {
			v.State, v.Progress.Note = rollout.AwaitingPromotion, "the canaries are healthy and wait for promotion"
			v.Verbs = slices.Insert(v.Verbs, 0, watchers.Promote)
			break
		}
		if len(waiting) > 0 {
			v.Progress.Note = "waiting for healthy canaries in " + strings.Join(waiting, ", ")
		}
		// A group's deadline starts with its first placement.
		v.NoDeadline = !slices.ContainsFunc(v.Progress.Groups, func(g rollout.Group) bool { return g.Placed > 0 && g.Healthy < g.Desired })
	case api.DeploymentStatusPaused:
		v.State, v.Verbs = rollout.Paused, []watchers.Verb{watchers.Resume, watchers.Abort}
	case api.DeploymentStatusBlocked:
		v.Progress.Note = "done in this region, and waiting for the others"
		if slices.ContainsFunc(r.regions, func(region rollout.Region) bool { return region.Status == api.DeploymentStatusFailed }) {
			v.State, v.Progress.Note = rollout.Paused, "another region failed, so this one waits for nomad deployment unblock"
		}
	case api.DeploymentStatusUnblocking:
		v.Progress.Note = "done in every region, and finishing"
	default:
		v.Progress.Note = "waiting for this region's turn"
	}
	if d.IsMultiregion {
		c.lookAgainIn(regionPoll)
	}
}

// canaries names the groups with unpromoted canaries, by whether those are all healthy.
func canaries(d *api.Deployment) (ready, waiting []string) {
	for _, name := range slices.Sorted(maps.Keys(d.TaskGroups)) {
		switch g := d.TaskGroups[name]; {
		case g.DesiredCanaries == 0 || g.Promoted:
		case g.HealthyAllocs >= g.DesiredCanaries:
			ready = append(ready, name)
		default:
			waiting = append(waiting, name)
		}
	}
	return ready, waiting
}

// autoPromotes reports whether every group with canaries asks for it, as Nomad requires.
func (v version) autoPromotes() bool {
	for _, g := range v.groups {
		if g.canaries > 0 && !g.autoPromote {
			return false
		}
	}
	return true
}

// judgeByAllocations judges a version that has no deployment, or none yet.
func (r *run) judgeByAllocations(v *watchers.Verdict, slots []slot, c *clock) {
	v.NoDeadline = true
	v.Progress = r.progress(nil, slots)
	switch p := v.Progress; {
	case r.scheduling() || p.Old > 0:
	case v.Cause == nil && p.Ready >= p.Desired:
		v.State, v.Unproven = rollout.Succeeded, p.Desired == 0
	case r.firstSight() && p.Ready > 0 && !v.StartedAt.IsZero() && c.now.Sub(v.StartedAt) > longAgo:
		v.State, v.Cause, v.Unproven = rollout.Succeeded, nil, true
	}
}
