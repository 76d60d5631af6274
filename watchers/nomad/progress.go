package nomad

import (
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/rollcall/rollcall/rollout"
)

// progress takes a deployment's counts, and counts allocations for the groups that it leaves out.
func (r *run) progress(d *api.Deployment, slots []slot) rollout.Progress {
	head := r.head()
	groups := map[string]*rollout.Group{}
	for name, g := range head.groups {
		groups[name] = &rollout.Group{Name: name, Desired: g.count}
		if head.system {
			groups[name].Desired = 0
		}
	}
	for _, s := range slots {
		g := groups[s.allocation.TaskGroup]
		if g == nil || !s.wanted() {
			continue
		}
		g.Placed++
		if head.system {
			g.Desired++
		}
		if s.fault != nil {
			g.Unhealthy++
		} else if s.ready {
			g.Healthy++
		}
	}
	for name, g := range value(d).TaskGroups {
		groups[name] = &rollout.Group{
			Name: name, AutoRevert: g.AutoRevert, Promoted: g.Promoted, Desired: g.DesiredTotal, Canaries: g.DesiredCanaries,
			Placed: g.PlacedAllocs, Healthy: g.HealthyAllocs, Unhealthy: g.UnhealthyAllocs, Deadline: g.RequireProgressBy.UTC(),
		}
	}
	p := rollout.Progress{Unit: unit, Old: r.old, Regions: r.regions}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		g := *groups[name]
		p.Groups = append(p.Groups, g)
		// A replacement for a failed allocation is one more placement.
		p.Desired, p.Updated, p.Ready = p.Desired+g.Desired, p.Updated+min(g.Placed, g.Desired), p.Ready+min(g.Healthy, g.Desired)
	}
	if head.system && d == nil {
		p.Desired += p.Old
	}
	return p
}
