package inframanager

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/config/apiv1/configpb"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/watchers"
)

// Watch implements watchers.Platform. Each location is polled apart, so one that is away delays no other.
func (p *platform) Watch(ctx context.Context, sink watchers.Sink) {
	var mu sync.Mutex
	sights := map[string]error{}
	report := func(id string, err error) {
		mu.Lock()
		defer mu.Unlock()
		sights[id] = err
		for _, id := range slices.Sorted(maps.Keys(sights)) {
			if sights[id] != nil {
				sink.Sight(sights[id])
				return
			}
		}
		if len(sights) == len(p.locations) {
			sink.Sight(nil)
		}
	}
	var polls sync.WaitGroup
	for id, l := range p.locations {
		polls.Go(func() { p.poll(ctx, l, sink, func(err error) { report(id, err) }) })
	}
	polls.Wait()
}

// Relist implements watchers.Platform.
func (p *platform) Relist() {
	for _, l := range p.locations {
		l.relist.Store(true)
		l.pollSoon()
	}
}

func (p *platform) poll(ctx context.Context, l *location, sink watchers.Sink, report func(error)) {
	defer l.absorb(nil, true)
	listedOnce, owesList := false, true
	for {
		owesList = l.relist.Swap(false) || owesList
		listed, err := l.list(ctx)
		if ctx.Err() != nil {
			return
		}
		changed, inFlight := l.absorb(listed, err == nil)
		if err == nil && owesList {
			workloads := make([]rollout.Workload, 0, len(listed))
			for id := range listed {
				workloads = append(workloads, p.workload(l, id))
			}
			sink.Listed(watchers.Scope{Kind: kindDeployment, Namespace: l.id}, workloads)
			listedOnce, owesList = true, false
		}
		if listedOnce {
			for _, id := range changed {
				sink.Changed(p.workload(l, id))
			}
		}
		report(err)

		pause := time.Until(p.schedule.Next(time.Now()))
		if inFlight || err != nil {
			pause = min(pause, p.inFlightEvery)
		}
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
		case <-time.After(pause):
		}
	}
}

// list returns the location's deployments. With an error, they are only some of them.
func (l *location) list(ctx context.Context) (map[string]deployment, error) {
	listed := map[string]deployment{}
	var unreachable []string
	err := pages(func(token string) (string, error) {
		page, err := l.api.ListDeployments(ctx, &configpb.ListDeploymentsRequest{Parent: l.name, PageSize: pageSize, PageToken: token})
		unreachable = append(unreachable, page.GetUnreachable()...)
		for _, full := range page.GetDeployments() {
			if d := summarize(full); d.state != configpb.Deployment_DELETED {
				listed[d.id] = d
			}
		}
		return page.GetNextPageToken(), l.explain(err)
	})
	if err == nil && len(unreachable) > 0 {
		slices.Sort(unreachable)
		err = fmt.Errorf("the list of deployments is partial, as Google cannot reach %s: wait for it to return", oneLine(strings.Join(slices.Compact(unreachable), ", "), 200))
	}
	return listed, err
}
