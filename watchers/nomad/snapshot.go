package nomad

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// snapshot is what Nomad says of one job.
type snapshot struct {
	// versions and deployments are oldest first. There is at least one version.
	versions    []version
	deployments []*api.Deployment
	allocations []*api.AllocationListStub
	evaluations []*api.Evaluation
	// checks are by allocation id, and signatures by version.
	checks     map[string]api.AllocCheckStatuses
	signatures map[uint64]signature
	regions    []rollout.Region
}

func (s snapshot) head() version { return s.versions[len(s.versions)-1] }

func (s snapshot) deploymentOf(number uint64) *api.Deployment {
	for _, d := range slices.Backward(s.deployments) {
		if d.JobVersion == number {
			return d
		}
	}
	return nil
}

// scheduling reports whether Nomad has yet to act on what it knows of the job.
func (s snapshot) scheduling() bool {
	return slices.ContainsFunc(s.evaluations, func(e *api.Evaluation) bool { return e.Status == api.EvalStatusPending && e.WaitUntil.IsZero() })
}

// moving reports whether the latest version has a deployment in progress, or may be about to.
func (s snapshot) moving() bool {
	d := s.deploymentOf(s.head().number)
	return active(d) || d == nil && s.scheduling()
}

// outdated reports signs of a version that is newer than the snapshot's.
func (s snapshot) outdated() bool {
	head := s.head()
	if d := s.deploymentOf(head.number); d != nil {
		if _, reverted := revertTarget(d); reverted || d.Status == api.DeploymentStatusCancelled || d.JobSpecModifyIndex > head.index {
			return true
		}
	}
	return slices.ContainsFunc(s.deployments, func(d *api.Deployment) bool { return d.JobVersion > head.number }) ||
		slices.ContainsFunc(s.allocations, func(a *api.AllocationListStub) bool { return a.JobVersion > head.number })
}

var rollingBack = regexp.MustCompile(` - rolling back to job version (\d+)`)

// revertTarget returns the version that Nomad restored when it failed d. It does
// both in one write, so the job's next version is that revert.
func revertTarget(d *api.Deployment) (uint64, bool) {
	if match := rollingBack.FindStringSubmatch(value(d).StatusDescription); match != nil {
		return parseRevision(match[1])
	}
	return 0, false
}

// run is one rollout: a version, and those after it that only scale or stop the
// job. Its snapshot holds only what belongs to those versions.
type run struct {
	snapshot
	number uint64
	// before is the run before, if Nomad remembers one.
	before *run
	// current marks the last run, and followsKnown those after the one on record.
	current, followsKnown bool
	// known is zero unless this is the run on record.
	known watchers.Known
	// old counts the running allocations of earlier versions.
	old int
}

func (r *run) first() version { return r.versions[0] }

// runs splits the job's history into rollouts, oldest first.
func (s snapshot) runs(known watchers.Known) []*run {
	versions := s.versions
	recorded, isKnown := parseRevision(known.Key)
	isKnown = isKnown && known.Life == s.head().version.Life && recorded <= s.head().number
	if isKnown {
		versions = s.withLost(recorded, known)
	}
	var runs []*run
	var r *run
	for i, v := range versions {
		onRecord := isKnown && v.number == recorded
		if r == nil || onRecord || v.beginsAfter(versions[i-1]) {
			r = &run{number: v.number, before: r, followsKnown: isKnown && v.number > recorded}
			if onRecord {
				r.known = known
			}
			runs = append(runs, r)
		}
		r.versions = append(r.versions, v)
	}
	r.current, r.regions = true, s.regions
	for i, r := range runs {
		next := version{number: math.MaxUint64, index: math.MaxUint64}
		if !r.current {
			next = runs[i+1].first()
		}
		r.take(s, next)
	}
	return runs
}

// take fills the run with what lies between its first version and next.
func (r *run) take(s snapshot, next version) {
	r.checks, r.signatures = s.checks, s.signatures
	for _, d := range s.deployments {
		if r.number <= d.JobVersion && d.JobVersion < next.number {
			r.deployments = append(r.deployments, d)
		}
	}
	for _, a := range s.allocations {
		if r.number <= a.JobVersion && a.JobVersion < next.number {
			r.allocations = append(r.allocations, a)
		} else if a.JobVersion < r.number && a.ClientStatus == api.AllocClientStatusRunning && a.DesiredStatus == api.AllocDesiredStatusRun {
			r.old++
		}
	}
	for _, e := range s.evaluations {
		if r.first().index <= e.CreateIndex && e.CreateIndex < next.index {
			r.evaluations = append(r.evaluations, e)
		}
	}
}

// withLost returns the versions, with stand-ins for the recorded one and for
// later rollouts that Nomad no longer keeps.
func (s snapshot) withLost(recorded uint64, known watchers.Known) []version {
	versions := slices.Clone(s.versions)
	at := slices.IndexFunc(versions, func(v version) bool { return v.number >= recorded })
	if versions[at].number != recorded {
		versions = slices.Insert(versions, at, version{number: recorded, lost: true, content: known.Content, submitted: known.StartedAt})
	}
	for i := len(versions) - 1; i > at; i-- {
		from, to := versions[i-1], versions[i]
		if from.content == to.content {
			continue // whatever is missing between them is taken for scaling
		}
		var lost []version
		for _, d := range s.deployments {
			if from.number < d.JobVersion && d.JobVersion < to.number && d == s.deploymentOf(d.JobVersion) && !s.rescaled(d.JobVersion) {
				lost = append(lost, version{number: d.JobVersion, index: d.JobSpecModifyIndex, lost: true, submitted: unixTime(d.CreateTime)})
			}
		}
		if len(lost) > 0 && s.rescaled(to.number) {
			lost[len(lost)-1].content = to.content
		}
		versions = slices.Insert(versions, i, lost...)
	}
	return versions
}

// rescaled reports whether a version's deployment wants other counts than the one
// before, which is all that tells scaling from a rollout once a version is gone.
func (s snapshot) rescaled(number uint64) bool {
	before, after := s.deploymentOf(number-1), s.deploymentOf(number)
	return before != nil && after != nil && !maps.EqualFunc(before.TaskGroups, after.TaskGroups, func(a, b *api.DeploymentState) bool {
		return a.DesiredTotal == b.DesiredTotal
	})
}

// deployment returns the one that decides the run: the first to succeed, or else the latest.
func (r *run) deployment() (d *api.Deployment) {
	for _, d = range r.deployments {
		if proven(d) {
			break
		}
	}
	return d
}

// proven reports a success that ran something. A system job that fits no node "succeeds" at once.
func proven(d *api.Deployment) bool {
	return d.Status == api.DeploymentStatusSuccessful &&
		slices.ContainsFunc(slices.Collect(maps.Values(d.TaskGroups)), func(g *api.DeploymentState) bool { return g.DesiredTotal > 0 })
}

func active(d *api.Deployment) bool {
	return d != nil && d.Status != api.DeploymentStatusSuccessful && d.Status != api.DeploymentStatusFailed && d.Status != api.DeploymentStatusCancelled
}

// reverts returns the version that Nomad restored by itself to begin this run.
func (r *run) reverts() (uint64, bool) {
	if r.before == nil {
		return 0, false
	}
	if number, ok := revertTarget(r.before.deploymentOf(r.number - 1)); ok {
		return number, true
	}
	// The failed deployment may have been collected, but only an automatic revert
	// keeps the submit time of the version that it restores.
	for earlier := r.before; earlier != nil; earlier = earlier.before {
		for _, v := range earlier.versions {
			if !v.lost && v.submitted.Equal(r.first().submitted) && v.content == r.first().content {
				return v.number, true
			}
		}
	}
	return 0, false
}

// startedAt is zero for an automatic revert that has no deployment yet.
func (r *run) startedAt() time.Time {
	if _, automatic := r.reverts(); automatic {
		return unixTime(value(r.deploymentOf(r.number)).CreateTime)
	}
	return r.first().submitted
}
