package nomad

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/rollcall/rollcall/watchers"
)

// planSteering works out promote, pause, resume or abort. Each names a deployment
// by id, and Nomad refuses it once that has ended, so none can reach a later one.
func (p *platform) planSteering(pl *plan, s subject) error {
	d := s.deploymentOf(s.head().number)
	if !active(d) {
		return watchers.Refuse("The job has no deployment in progress, so there is nothing to %s.", pl.Verb)
	}
	pl.guard.Deployment = d.ID
	deployments, verb := p.requests.Deployments(), pl.Verb
	var err error
	switch verb {
	case watchers.Promote:
		pl.capability, err = "promote-deployment", previewPromotion(pl, d)
	case watchers.Abort:
		pl.capability = "fail-deployment"
		previewAbort(pl, s, d)
	default:
		pl.capability, err = "pause-deployment", previewPause(pl, d)
	}
	groups := pl.guard.Groups
	pl.run = func(ctx context.Context, _ string) (err error) {
		switch w := p.write(ctx, s.name.namespace); verb {
		case watchers.Promote:
			_, _, err = deployments.PromoteGroups(d.ID, groups, w)
		case watchers.Abort:
			_, _, err = deployments.Fail(d.ID, w)
		default:
			_, _, err = deployments.Pause(d.ID, verb == watchers.Pause, w)
		}
		return err
	}
	return err
}

func previewPromotion(pl *plan, d *api.Deployment) error {
	ready, waiting := canaries(d)
	if pl.Group != "" {
		if d.TaskGroups[pl.Group] == nil {
			return watchers.Refuse("The deployment has no group %q, only %s.", pl.Group, strings.Join(slices.Sorted(maps.Keys(d.TaskGroups)), ", "))
		}
		other := func(name string) bool { return name != pl.Group }
		ready, waiting = slices.DeleteFunc(ready, other), slices.DeleteFunc(waiting, other)
	}
	if len(waiting) > 0 {
		g := d.TaskGroups[waiting[0]]
		return watchers.Refuse("Group %s has %d of %d canaries healthy: Nomad promotes them only once all are.", waiting[0], g.HealthyAllocs, g.DesiredCanaries)
	}
	if len(ready) == 0 {
		return watchers.Refuse("No canaries wait for promotion there.")
	}
	pl.guard.Groups = ready
	for _, name := range ready {
		pl.Effects = append(pl.Effects, fmt.Sprintf("Promotes the canaries of group %s, and updates it to a count of %d.", name, d.TaskGroups[name].DesiredTotal))
	}
	if d.Status == api.DeploymentStatusPaused {
		pl.Warnings = append(pl.Warnings, "The deployment is paused, so nothing more is updated until you resume it.")
	}
	return nil
}

func previewPause(pl *plan, d *api.Deployment) error {
	switch {
	case pl.Verb == watchers.Resume && d.Status == api.DeploymentStatusPaused:
		pl.Effects = append(pl.Effects, "Nomad goes on placing new allocations.")
	case pl.Verb == watchers.Pause && d.Status == api.DeploymentStatusRunning:
		pl.Effects = append(pl.Effects, "Nomad places no more new allocations. Those already placed keep running.")
		pl.Warnings = append(pl.Warnings, "The progress deadline still runs, and can fail the deployment: resume it before then.")
	default:
		return watchers.Refuse("The deployment is %s, so there is nothing to %s.", d.Status, pl.Verb)
	}
	return nil
}

// previewAbort foretells auto_revert, which restores the newest version that is marked stable.
func previewAbort(pl *plan, s subject, d *api.Deployment) {
	head := s.head()
	pl.Effects = append(pl.Effects, "Marks the deployment as failed, and stops any unpromoted canaries.")
	if d.IsMultiregion {
		pl.Warnings = append(pl.Warnings, "Other regions may fail with it, as the job's on_failure says.")
	}
	why := "auto_revert is off"
	if slices.ContainsFunc(slices.Collect(maps.Values(d.TaskGroups)), func(g *api.DeploymentState) bool { return g.AutoRevert }) {
		why = "there is no other stable version to revert to"
		for _, v := range slices.Backward(s.versions) {
			if !v.stable {
				continue
			}
			if v.number != head.number {
				pl.ToContent, pl.Changes = v.content, watchers.Diff(head.facts, v.facts)
				pl.Effects = append(pl.Effects, fmt.Sprintf("Nomad then reverts to version %d by itself, with the counts of that version.", v.number))
				return
			}
			break
		}
	}
	pl.Warnings = append(pl.Warnings, "Nothing is reverted, as "+why+". The job keeps this specification, and updated allocations keep running it: roll back to undo that.")
}

// steered reports whether a deployment shows the effect of a verb.
func (s snapshot) steered(verb watchers.Verb, g guard) bool {
	i := slices.IndexFunc(s.deployments, func(d *api.Deployment) bool { return d.ID == g.Deployment })
	if i < 0 {
		return false
	}
	switch d := s.deployments[i]; verb {
	case watchers.Promote:
		return !slices.ContainsFunc(g.Groups, func(name string) bool { return !value(d.TaskGroups[name]).Promoted })
	case watchers.Abort:
		return strings.HasPrefix(d.StatusDescription, markedFailed)
	case watchers.Pause:
		return d.Status == api.DeploymentStatusPaused
	default:
		return d.Status == api.DeploymentStatusRunning || d.Status == api.DeploymentStatusSuccessful || d.Status == api.DeploymentStatusBlocked
	}
}
