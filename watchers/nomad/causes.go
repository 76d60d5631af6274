package nomad

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// slot is one wanted instance, which Nomad may have tried with several allocations.
type slot struct {
	// allocation is the latest try.
	allocation *api.AllocationListStub
	ready      bool
	// fault outlasts the allocation that showed it, until a later try is ready.
	fault *fault
	// failures counts the tries that crashed.
	failures int
}

// wanted leaves out an instance that was scaled away or lost with its node.
func (s slot) wanted() bool {
	return s.allocation.DesiredStatus == api.AllocDesiredStatusRun || s.allocation.ClientStatus == api.AllocClientStatusFailed
}

func (r *run) slots(c *clock) []slot {
	byAge := slices.SortedFunc(slices.Values(r.allocations), func(a, b *api.AllocationListStub) int {
		return cmp.Or(cmp.Compare(a.CreateIndex, b.CreateIndex), cmp.Compare(a.ID, b.ID))
	})
	head := r.head()
	ongoing := r.current && !head.stopped && value(r.deployment()).Status != api.DeploymentStatusFailed
	var slots []slot
	places := map[string]int{}
	for _, a := range byAge {
		// A system job's allocations have the same name on every node.
		place := a.Name
		if head.system {
			place += a.NodeID
		}
		if _, ok := places[place]; !ok {
			places[place] = len(slots)
			slots = append(slots, slot{})
		}
		s := &slots[places[place]]
		f := r.faultOf(a, c)
		s.allocation = a
		s.ready = f == nil && r.ready(a, c)
		if value(f).crashes > 0 {
			s.failures++
		}
		if f != nil || s.ready {
			s.fault = f
		}
	}
	if ongoing {
		slots = slices.DeleteFunc(slots, func(s slot) bool { return !s.wanted() })
	}
	return slots
}

// ready takes Nomad's word where a deployment watches the allocation. Elsewhere
// its tasks must have run for the group's min_healthy_time.
func (r *run) ready(a *api.AllocationListStub, c *clock) bool {
	if value(value(a.DeploymentStatus).Healthy) {
		return a.ClientStatus == api.AllocClientStatusRunning
	}
	if d := r.deployment(); active(d) && d.TaskGroups[a.TaskGroup] != nil {
		return false
	}
	return runningFor(a, r.head().groups[a.TaskGroup].minHealthy, c)
}

// cause picks the most telling fault, but keeps to the one on record while that holds.
func (r *run) cause(slots []slot, desired int) *rollout.Cause {
	causes := tally(slots, func(slot) bool { return true })
	if placement := r.placementFailure(desired); placement != nil {
		causes = append(causes, placement)
	}
	recorded := value(r.known.Cause).Reason
	if i := slices.IndexFunc(causes, func(c *rollout.Cause) bool { return c.Reason == recorded }); i >= 0 && recorded != reasonUnhealthy {
		return causes[i]
	}
	if len(causes) == 0 {
		return nil
	}
	return slices.MinFunc(causes, func(a, b *rollout.Cause) int {
		return cmp.Compare(slices.Index(telling, a.Reason), slices.Index(telling, b.Reason))
	})
}

// relapse finds an OOM kill or a crash loop. One crash that a restart cures is neither.
func relapse(slots []slot) *rollout.Cause {
	causes := tally(slots, func(s slot) bool {
		f := s.fault
		return f.reason == reasonOOM || f.reason == reasonTask && (f.crashes > 1 || f.fatal || s.failures > 1)
	})
	if len(causes) == 0 {
		return nil
	}
	return causes[0]
}

// tally words each distinct fault with its count, the most telling and then the most common first.
func tally(slots []slot, counts func(slot) bool) (causes []*rollout.Cause) {
	affected := map[string]int{}
	var faults []*fault
	for _, s := range slots {
		if s.fault != nil && counts(s) {
			if affected[s.fault.what]++; affected[s.fault.what] == 1 {
				faults = append(faults, s.fault)
			}
		}
	}
	slices.SortStableFunc(faults, func(a, b *fault) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(affected[b.what], affected[a.what]))
	})
	for _, f := range faults {
		causes = append(causes, &rollout.Cause{Reason: f.reason, Message: f.what + " in " + watchers.Among(affected[f.what], len(slots), unit)})
	}
	return causes
}

// placementFailure reports what the scheduler's latest try could not place.
func (r *run) placementFailure(desired int) *rollout.Cause {
	var latest api.Evaluation
	for _, e := range r.evaluations {
		if e.Status == api.EvalStatusComplete && e.ModifyIndex > latest.ModifyIndex {
			latest = *e
		}
	}
	for _, name := range slices.Sorted(maps.Keys(latest.FailedTGAllocs)) {
		m := latest.FailedTGAllocs[name]
		// A system job is meant to skip the nodes that its constraints rule out.
		if r.head().system && m.NodesExhausted == 0 && len(m.QuotaExhausted) == 0 &&
			slices.ContainsFunc(r.allocations, func(a *api.AllocationListStub) bool { return a.TaskGroup == name }) {
			continue
		}
		failed := m.CoalescedFailures + 1
		return &rollout.Cause{
			Reason:  reasonPlacement,
			Message: fmt.Sprintf("%s of group %s cannot be placed: %s", watchers.Among(failed, max(desired, failed), unit), name, obstacle(m, r.head().groups[name].constraints)),
		}
	}
	return nil
}

// obstacle names what is short on the nodes that qualify, or else why none does.
func obstacle(m *api.AllocationMetric, declared []string) string {
	constraints := maps.Clone(m.ConstraintFiltered)
	// This only says that a like node failed one of the other constraints.
	delete(constraints, "computed class ineligible")
	switch {
	case len(m.QuotaExhausted) > 0:
		return "the quota is used up (" + strings.Join(m.QuotaExhausted, ", ") + ")"
	case len(m.DimensionExhausted) > 0:
		dimension := commonest(m.DimensionExhausted)
		return fmt.Sprintf("%s is exhausted on %s", dimension, nodes(m.DimensionExhausted[dimension]))
	case len(constraints) > 0:
		return fmt.Sprintf("constraint %q rules out %s", commonest(constraints), nodes(max(m.NodesFiltered, 1)))
	case len(m.ConstraintFiltered) > 0:
		// In an update Nomad has tried the constraints before it counts, and forgets which one failed.
		return fmt.Sprintf("a constraint or a missing driver rules out %s%s", nodes(max(m.NodesFiltered, 1)), listing(declared))
	case m.NodesEvaluated == 0:
		return "no node is ready in the job's datacenters and node pool"
	}
	return "no node fits"
}

func listing(constraints []string) string {
	if len(constraints) == 0 {
		return ""
	}
	return " (constraints: " + strings.Join(constraints, ", ") + ")"
}

func commonest(counts map[string]int) string {
	return slices.MaxFunc(slices.Sorted(maps.Keys(counts)), func(a, b string) int { return cmp.Compare(counts[a], counts[b]) })
}

func nodes(n int) string {
	if n == 1 {
		return "1 node"
	}
	return fmt.Sprintf("%d nodes", n)
}
