package rollout

// A run of a plan is published as a rollout of a workload of kind PlanKind, in
// PlansCluster. Its Revision counts the plan's runs, and Progress.Steps is its checklist.
const (
	PlansCluster = "plans"
	PlanKind     = "plan"
)

// Plan returns the workload whose rollouts are a plan's runs.
func Plan(name string) Workload {
	return Workload{Cluster: PlansCluster, Platform: "rollcall", Kind: PlanKind, Name: name}
}

// IsPlan reports whether w stands for a plan.
func (w Workload) IsPlan() bool { return w.Cluster == PlansCluster && w.Kind == PlanKind }
