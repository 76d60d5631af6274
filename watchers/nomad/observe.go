package nomad

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// Observe implements watchers.Platform.
func (p *platform) Observe(ctx context.Context, w rollout.Workload, known watchers.Known) (watchers.Observation, error) {
	name := nameOf(w)
	e, cached := p.jobs.recall(name, known)
	if cached.quiet {
		return cached.settled.observation(), nil
	}
	s, err := p.read(ctx, name, cached.versions)
	if errors.Is(err, watchers.ErrNotFound) {
		p.jobs.forget(name, e)
		return watchers.Observation{Gone: true}, nil
	}
	if err != nil {
		return watchers.Observation{}, err
	}
	now := time.Now()
	p.readAsides(ctx, name, &s, known, now)
	o := judge(s, known, now)
	// Scaling makes a new deployment, which can still prove a failed or untried specification.
	last := o.Verdicts[len(o.Verdicts)-1]
	retried := (last.State == rollout.Failed || last.Unproven) && s.moving()
	if last.State.Final() && !retried {
		revision, _ := parseRevision(last.Revision)
		p.jobs.remember(e, nil, &settled{revision: revision, state: last.State, outline: s.head().outline})
	} else {
		p.jobs.remember(e, s.versions, nil)
	}
	return o, nil
}

// Head implements watchers.Platform.
func (p *platform) Head(ctx context.Context, w rollout.Workload) (watchers.Version, error) {
	jobs, err := p.readJobs(ctx, nameOf(w))
	if err != nil {
		return watchers.Version{}, err
	}
	head := jobs[len(jobs)-1]
	return outlineOf(nameOf(w), value(head.CreateIndex), value(head.Version), nil, nil).version, nil
}

// Identity implements watchers.Platform. Nomad shows no lasting cluster id to a
// token that may only read jobs, so it rests on the addresses of the region's servers.
func (p *platform) Identity(ctx context.Context) (string, error) {
	var servers []string
	if _, err := p.requests.Raw().Query("/v1/status/peers", &servers, p.query(ctx, "")); denied(err) {
		return "", nil
	} else if err != nil {
		return "", p.explain(err, "", "")
	}
	slices.Sort(servers)
	return rollout.Digest(servers...), nil
}

// read takes a snapshot, starting from versions if there are any. It starts over
// if the job changed under it.
func (p *platform) read(ctx context.Context, name jobName, versions []version) (s snapshot, err error) {
	for range 3 {
		if versions == nil {
			if versions, err = p.readVersions(ctx, name); err != nil {
				return s, err
			}
		}
		s = snapshot{versions: versions}
		if err = p.readProgress(ctx, name, &s); err != nil || !s.outdated() {
			break
		}
		versions = nil
	}
	return s, p.explain(err, readJob, name.namespace)
}

// readProgress reads in an order that makes several requests as good as one: a
// finished evaluation comes with its deployment, and a deployment's counts with
// the allocations that explain them.
func (p *platform) readProgress(ctx context.Context, name jobName, s *snapshot) (err error) {
	jobs, q := p.requests.Jobs(), p.query(ctx, name.namespace)
	if s.deployments, err = p.readDeployments(name, q); err != nil {
		return err
	}
	if d := s.deploymentOf(s.head().number); d == nil || !proven(d) {
		if s.evaluations, _, err = jobs.Evaluations(name.id, q); err != nil {
			return err
		}
		if d == nil {
			if s.deployments, err = p.readDeployments(name, q); err != nil {
				return err
			}
		}
	}
	s.allocations, _, err = jobs.Allocations(name.id, false, q)
	return err
}

// readDeployments returns those of the job's present life, oldest first.
func (p *platform) readDeployments(name jobName, q *api.QueryOptions) ([]*api.Deployment, error) {
	deployments, _, err := p.requests.Jobs().Deployments(name.id, false, q)
	slices.SortFunc(deployments, func(a, b *api.Deployment) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) })
	return deployments, err
}

// readJobs returns the versions that Nomad keeps, oldest first and at least one.
// Asking for the job alone would be misrouted for an ID such as a/versions.
func (p *platform) readJobs(ctx context.Context, name jobName) ([]*api.Job, error) {
	jobs, _, _, err := p.requests.Jobs().Versions(name.id, false, p.query(ctx, name.namespace))
	if status, text := answer(err); status == http.StatusNotFound && strings.Contains(text, "job") {
		return nil, watchers.ErrNotFound
	}
	if err != nil {
		return nil, p.explain(err, readJob, name.namespace)
	}
	if len(jobs) == 0 || value(jobs[0].ID) != name.id || !rollsOut(value(jobs[0].Type)) {
		return nil, watchers.ErrNotFound
	}
	slices.SortFunc(jobs, func(a, b *api.Job) int { return cmp.Compare(value(a.Version), value(b.Version)) })
	return jobs, nil
}

func (p *platform) readVersions(ctx context.Context, name jobName) ([]version, error) {
	jobs, err := p.readJobs(ctx, name)
	if err != nil {
		return nil, err
	}
	return summarize(jobs, p.labelKeys)
}
