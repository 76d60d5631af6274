package nomad

import (
	"cmp"
	"context"

	"github.com/hashicorp/nomad/api"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// listedJob and listedDeployment are the parts of a list that are worth decoding.
type (
	listedJob struct {
		ID, Namespace, Type         string
		CreateIndex, JobModifyIndex uint64
		Meta                        map[string]string
	}
	listedDeployment struct {
		JobID, Namespace, Status       string
		JobVersion, JobSpecModifyIndex uint64
	}
)

// endings are the statuses after which only a new job version brings news.
var endings = map[string]rollout.State{api.DeploymentStatusSuccessful: rollout.Succeeded, api.DeploymentStatusFailed: rollout.Failed}

// list reads every scope with two requests each, however many jobs there are.
func (p *platform) list(ctx context.Context, sink watchers.Sink, followed func(namespace string) bool) error {
	namespaces := p.namespaces
	if len(namespaces) == 0 {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		if err := p.listScope(ctx, sink, watchers.Scope{Kind: kindJob, Namespace: namespace}, followed); err != nil {
			return err
		}
	}
	sink.Sight(nil)
	return nil
}

func (p *platform) listScope(ctx context.Context, sink watchers.Sink, scope watchers.Scope, followed func(namespace string) bool) error {
	namespace := cmp.Or(scope.Namespace, api.AllNamespacesNamespace)
	var jobs []listedJob
	if _, err := p.requests.Raw().Query("/v1/jobs?meta=true", &jobs, p.query(ctx, namespace)); err != nil {
		return p.explain(err, listJobs, namespace)
	}
	var deployments []listedDeployment
	if _, err := p.requests.Raw().Query("/v1/deployments", &deployments, p.query(ctx, namespace)); err != nil {
		return p.explain(err, readJob, namespace)
	}
	type spec struct {
		job   jobName
		index uint64
	}
	ended := map[spec]settled{}
	for _, d := range deployments {
		if state, ok := endings[d.Status]; ok {
			ended[spec{jobName{d.Namespace, d.JobID}, d.JobSpecModifyIndex}] = settled{revision: d.JobVersion, state: state}
		}
	}

	listed := make(map[jobName]entry, len(jobs))
	workloads := make([]rollout.Workload, 0, len(jobs))
	for _, job := range jobs {
		if !rollsOut(job.Type) || !followed(job.Namespace) {
			continue
		}
		name := jobName{job.Namespace, job.ID}
		e := entry{specIndex: job.JobModifyIndex}
		// If this version also began the rollout on record, nothing more needs reading.
		if s, ok := ended[spec{name, job.JobModifyIndex}]; ok {
			s.outline = outlineOf(name, job.CreateIndex, s.revision, job.Meta, p.labelKeys)
			e.settled = &s
		}
		listed[name] = e
		workloads = append(workloads, p.workload(name))
	}
	changed := p.jobs.replace(scope.Namespace, listed)
	sink.Listed(scope, workloads)
	for _, name := range changed {
		sink.Changed(p.workload(name))
	}
	return nil
}
