package nomad

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

const (
	// asideTimeout bounds a request to a node or another region, which must not hold up a verdict.
	asideTimeout = time.Second
	// maxChecked is how many allocations have their health checks read at one look.
	maxChecked = maxRequests
)

// readAsides adds what only improves a verdict. What cannot be read in time is left out.
func (p *platform) readAsides(ctx context.Context, name jobName, s *snapshot, known watchers.Known, now time.Time) {
	runs := s.runs(known)
	current := runs[len(runs)-1]
	s.checks, s.signatures = p.readChecks(ctx, name, current, now), p.readSignatures(ctx, name, runs)
	if d := current.deployment(); d != nil && d.IsMultiregion {
		regions := s.head().regions
		s.regions = gather(ctx, regions, func(ctx context.Context, region string) rollout.Region {
			return p.readRegion(ctx, name, region, d.JobVersion)
		})
	}
}

// gather reads one answer for each key, all at once and within asideTimeout.
func gather[K, V any](ctx context.Context, keys []K, read func(context.Context, K) V) []V {
	ctx, cancel := context.WithTimeout(ctx, asideTimeout)
	defer cancel()
	answers := make([]V, len(keys))
	var wg sync.WaitGroup
	for i, key := range keys {
		wg.Go(func() { answers[i] = read(ctx, key) })
	}
	wg.Wait()
	return answers
}

func (p *platform) readChecks(ctx context.Context, name jobName, r *run, now time.Time) map[string]api.AllocCheckStatuses {
	ids := r.awaitingChecks(now)
	checks := map[string]api.AllocCheckStatuses{}
	for i, statuses := range gather(ctx, ids[:min(len(ids), maxChecked)], func(ctx context.Context, id string) api.AllocCheckStatuses {
		statuses, _ := p.requests.Allocations().Checks(id, p.query(ctx, name.namespace))
		return statuses
	}) {
		checks[ids[i]] = statuses
	}
	return checks
}

// readSignatures asks once for each rollout that will be announced. At first sight that is only one in flight.
func (p *platform) readSignatures(ctx context.Context, name jobName, runs []*run) map[uint64]signature {
	signatures := map[uint64]signature{}
	for _, r := range runs {
		if r.number > 0 && r.needsDescription() && (r.followsKnown || r.current && !r.first().stable) {
			// Most versions have no submission, or somebody else's.
			submission, _, _ := p.requests.Jobs().Submission(name.id, int(r.number), p.query(ctx, name.namespace))
			signatures[r.number] = signatureIn(submission, r.number)
		}
	}
	return signatures
}

// readRegion finds a region's share of a multiregion deployment, which has the same job version in all.
func (p *platform) readRegion(ctx context.Context, name jobName, region string, number uint64) rollout.Region {
	q := p.query(ctx, name.namespace)
	q.Region = region
	deployments, err := p.readDeployments(name, q)
	if err != nil {
		return rollout.Region{Name: region, Status: "unreachable"}
	}
	if d := (snapshot{deployments: deployments}).deploymentOf(number); d != nil {
		return rollout.Region{Name: region, PlatformID: d.ID, Status: d.Status}
	}
	return rollout.Region{Name: region, Status: api.DeploymentStatusPending}
}
