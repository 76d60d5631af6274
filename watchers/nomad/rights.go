package nomad

import (
	"context"
	"math"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/rollcall/rollcall/watchers"
)

// Rights implements watchers.Checker. Nomad cannot be asked what it would allow,
// so this registers a job that it is sure to turn down, and reads why it did.
func (p *platform) Rights(ctx context.Context) ([]watchers.Right, error) {
	namespaces := p.namespaces
	if len(namespaces) == 0 {
		visible, _, err := p.requests.Namespaces().List(p.query(ctx, ""))
		if err != nil {
			return nil, p.explain(err, listJobs, api.AllNamespacesNamespace)
		}
		for _, namespace := range visible {
			namespaces = append(namespaces, namespace.Name)
		}
	}
	var refused []string
	for _, namespace := range namespaces {
		// Nomad looks at rights only once a job is valid. This one wants no instances, and expects an index that no job can have.
		job := &api.Job{ID: new("rollcall-check"), Namespace: &namespace}
		job.AddTaskGroup(api.NewTaskGroup("none", 0).AddTask(api.NewTask("none", "none")))
		_, _, err := p.requests.Jobs().EnforceRegister(job, math.MaxInt64, p.write(ctx, namespace))
		if status, _ := answer(err); denied(err) {
			refused = append(refused, namespace)
		} else if status == 0 {
			return nil, p.explain(err, registerJob, namespace)
		}
	}
	act := watchers.Right{Purpose: watchers.ToAct, Untried: "promote-deployment, pause-deployment and fail-deployment"}
	if refused != nil {
		act.Lack = lacks(registerJob, strings.Join(refused, ", ")).Error()
	}
	return []watchers.Right{{Purpose: watchers.ToWatch}, act, {Purpose: watchers.ToShowLogs, Untried: "read-logs"}}, nil
}
