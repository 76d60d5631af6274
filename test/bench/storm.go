package main

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/watch"

	"github.com/rollcall/rollcall/rollout"
	"github.com/rollcall/rollcall/test/kubetest"
)

var stormy = population{lean, 1100, 50}

// milestone is a rollout's beginning, or its success.
type milestone struct {
	name string
	done bool
}

// sightings notes when each milestone was first seen.
type sightings struct {
	mu sync.Mutex
	at map[milestone]time.Time
}

func (s *sightings) saw(name string, done bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range []milestone{{name, false}, {name, done}} {
		if _, seen := s.at[m]; !seen {
			s.at[m] = time.Now()
		}
	}
}

func (s *sightings) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.at)
}

func measureStorm(t *trial) error {
	c, err := t.cluster(true, stormy)
	if err != nil {
		return err
	}
	_, few, err := t.storm(c, 0, 100)
	if err != nil {
		return err
	}
	lags, many, err := t.storm(c, 100, 1000)
	if err != nil {
		return err
	}
	t.table.add(row{
		"1,000 rollouts at once: evidence → NATS", fmt.Sprintf("%s, worst %s", lags, ms(slices.Max(lags))), "a bare Deployment watch",
		"all ≤ 1 s", slices.Max(lags) <= time.Second,
	})
	t.table.add(row{
		"API requests for each of those rollouts", fmt.Sprintf("%.2f", many/1000), fmt.Sprintf("%.2f with 100 at once", few/100),
		"no more than with 100", many/1000 <= few/100,
	})
	return nil
}

// storm rolls out n workloads at once, and returns each event's lag and the number of rollcall's requests.
func (t *trial) storm(c *kubetest.Cluster, first, n int) (lags samples, requests float64, err error) {
	s, err := t.serve(watching("prod", c))
	if err != nil {
		return nil, 0, err
	}
	defer s.Kill()
	evidence, events := &sightings{at: map[milestone]time.Time{}}, &sightings{at: map[milestone]time.Time{}}
	stop, err := t.watchRollouts(c, evidence)
	if err != nil {
		return nil, 0, err
	}
	defer stop()
	conn, err := nats.Connect(s.NATS)
	if err != nil {
		return nil, 0, err
	}
	defer conn.Close()
	if _, err := conn.Subscribe(rollout.AllSubjects, func(msg *nats.Msg) {
		if e, err := rollout.ParseEvent(msg.Data); err == nil {
			events.saw(e.Data.Workload.Name, e.Data.State == rollout.Succeeded)
		}
	}); err != nil {
		return nil, 0, err
	}
	before, err := t.reads(c)
	if err != nil {
		return nil, 0, err
	}

	var changes errgroup.Group
	changes.SetLimit(32)
	for i := first; i < first+n; i++ {
		changes.Go(func() error { return stormy.setImage(t.ctx, c, i, "registry.example.com/shop/app:v2") })
	}
	if err := changes.Wait(); err != nil {
		return nil, 0, err
	}
	if _, err := t.until(s.Process, func() bool { return evidence.count() == 2*n && events.count() == 2*n }); err != nil {
		return nil, 0, fmt.Errorf("%d of %d events came: %w", events.count(), evidence.count(), err)
	}
	for m, at := range evidence.at {
		lags = append(lags, events.at[m].Sub(at))
	}
	after, err := t.reads(c)
	return lags, after - before, err
}

// watchRollouts notes when a Deployment first bears revision 2, and when it is first complete.
func (t *trial) watchRollouts(c *kubetest.Cluster, evidence *sightings) (stop func(), err error) {
	now, err := c.Apps.Deployments("").List(t.ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return nil, err
	}
	// The API server drops a watcher that falls behind.
	changes, err := watch.NewRetryWatcherWithContext(t.ctx, now.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: c.Apps.Deployments("").Watch})
	if err != nil {
		return nil, err
	}
	go func() {
		for event := range changes.ResultChan() {
			if d, ok := event.Object.(*appsv1.Deployment); ok && d.Annotations["deployment.kubernetes.io/revision"] == "2" {
				s := d.Status
				evidence.saw(d.Name, s.ObservedGeneration == d.Generation && s.Replicas == 1 && s.UpdatedReplicas == 1 && s.AvailableReplicas == 1)
			}
		}
	}()
	return changes.Stop, nil
}

// reads is the API server's count of lists. rollcall reads only by lists and the watches
// that follow them, and controllers that have synced make none.
func (t *trial) reads(c *kubetest.Cluster) (lists float64, err error) {
	page, err := c.Core.RESTClient().Get().AbsPath("/metrics").DoRaw(t.ctx)
	if err != nil {
		return 0, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(page))
	for _, series := range families["apiserver_request_total"].GetMetric() {
		labels := map[string]string{}
		for _, label := range series.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		if labels["verb"] == "LIST" && (labels["group"] == appsv1.GroupName || labels["resource"] == "pods" || labels["resource"] == "events") {
			lists += series.GetCounter().GetValue()
		}
	}
	return lists, err
}
