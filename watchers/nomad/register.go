package nomad

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/rollcall/rollcall/watchers"
)

// planRollback registers an earlier version again. Nomad's own revert would bring back its counts too.
func (p *platform) planRollback(pl *plan, s subject) error {
	i := slices.IndexFunc(s.versions, func(v version) bool { return revisionName(v.number) == pl.To })
	if i < 0 {
		var kept []string
		for _, v := range s.versions {
			kept = append(kept, revisionName(v.number))
		}
		return watchers.Refuse("Nomad does not keep a version %s of this job, only %s.", pl.To, strings.Join(kept, ", "))
	}
	head, target, job := s.head(), s.versions[i], s.jobs[i]
	if target.content == head.content {
		return watchers.Refuse("Version %s runs the same as the job does now, so there is nothing to roll back.", pl.To)
	}
	pl.ToContent, pl.Changes = target.content, watchers.Diff(head.facts, target.facts)

	today := s.jobs[len(s.jobs)-1]
	var counts []string
	for _, g := range job.TaskGroups {
		if now := today.LookupTaskGroup(value(g.Name)); now != nil {
			g.Count, g.Scaling = now.Count, now.Scaling
			counts = append(counts, fmt.Sprintf("%s %d", value(g.Name), value(g.Count)))
		} else {
			pl.Effects = append(pl.Effects, fmt.Sprintf("Brings back group %s with a count of %d.", value(g.Name), value(g.Count)))
		}
	}
	if len(counts) > 0 && !head.system {
		pl.Effects = append(pl.Effects, "Keeps today's counts: "+strings.Join(counts, ", ")+".")
	}
	for _, g := range today.TaskGroups {
		if job.LookupTaskGroup(value(g.Name)) == nil {
			pl.Effects = append(pl.Effects, fmt.Sprintf("Stops group %s, which version %s does not have.", value(g.Name), pl.To))
		}
	}
	return p.planRegister(pl, s, target, "rollback to version "+pl.To, func(string) *api.Job { return job })
}

// rolledBack reports whether the first rollout after a preview is the rollback that it showed.
func (s snapshot) rolledBack(g guard, content string) bool {
	r := s.firstRunAfter(g.Version)
	if r == nil {
		return false
	}
	_, automatic := r.reverts()
	return r.first().content == content && !automatic
}

// planRestart changes the job's meta, so that Nomad replaces every allocation as the update block says.
func (p *platform) planRestart(pl *plan, s subject) error {
	head, job := s.head(), s.jobs[len(s.jobs)-1]
	if !slices.ContainsFunc(job.TaskGroups, func(g *api.TaskGroup) bool { return value(g.Count) > 0 }) {
		return watchers.Refuse("The job is scaled to zero, so there is nothing to restart.")
	}
	pl.ToContent = head.content
	pl.guard.RestartID = cmp.Or(pl.guard.RestartID, rand.Text())
	pl.Effects = append(pl.Effects, "Replaces every allocation, as a new job version that differs only in its meta.")
	if value(s.deploymentOf(head.number)).Status == api.DeploymentStatusFailed {
		pl.Warnings = append(pl.Warnings, "The last deployment of this specification failed, and a restart rolls it out again: roll back instead, unless the cause is gone.")
	}
	restartID := pl.guard.RestartID
	return p.planRegister(pl, s, head, "restart", func(by string) *api.Job {
		job.SetMeta(metaRestartID, restartID)
		job.SetMeta(metaRestartBy, by)
		return job
	})
}

// planRegister completes a plan that registers a job with the specification of target.
func (p *platform) planRegister(pl *plan, s subject, target version, action string, jobFor func(by string) *api.Job) error {
	head := s.head()
	if len(head.regions) > 0 || len(target.regions) > 0 {
		return watchers.Refuse("This job spans several regions, and a %s would change them all: use `nomad job revert` or `nomad job restart`.", pl.Verb)
	}
	if active(s.deploymentOf(head.number)) {
		pl.Effects = append(pl.Effects, "Cancels the deployment in progress.")
	}
	var canaried, abrupt []string
	for _, name := range slices.Sorted(maps.Keys(target.groups)) {
		if g := target.groups[name]; !g.rolling {
			abrupt = append(abrupt, name)
		} else if g.canaries > 0 && !target.autoPromotes() {
			canaried = append(canaried, name)
		}
	}
	if len(canaried) > 0 {
		pl.Warnings = append(pl.Warnings, fmt.Sprintf("If it replaces allocations of %s, it will stop at canaries: promote them once they are healthy, or set auto_promote.", strings.Join(canaried, ", ")))
	}
	if len(abrupt) > 0 {
		pl.Warnings = append(pl.Warnings, fmt.Sprintf("Allocations of %s are replaced all at once: set max_parallel above 0 to roll them.", strings.Join(abrupt, ", ")))
	}
	pl.capability = registerJob
	pl.run = func(ctx context.Context, by string) error {
		job := jobFor(by)
		job.Stop, job.Stable, job.VersionTag, job.NomadTokenID = nil, nil, nil, nil
		submission, err := sign(job, head.number+1, action, by)
		if err != nil {
			return err
		}
		options := &api.RegisterOptions{EnforceIndex: true, ModifyIndex: head.index, Submission: submission}
		_, _, err = p.requests.Jobs().RegisterOpts(job, options, p.write(ctx, s.name.namespace))
		return err
	}
	return nil
}
