package soak

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/internal/loop"
)

const (
	goroutines = "go_goroutines"
	// heapGoal is twice the heap that the last collection found live, so it does not swing between collections.
	heapGoal = "go_memstats_next_gc_bytes"
	resident = "process_resident_memory_bytes"
)

// metrics returns the process's gauges, each summed over its labels.
func (r *replica) metrics(ctx context.Context) (map[string]float64, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	page, err := r.Get(ctx, "/metrics")
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(page))
	gauges := map[string]float64{}
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			gauges[name] += metric.GetGauge().GetValue()
		}
	}
	return gauges, err
}

// sum adds a gauge over the replicas, so that it does not matter which one leads.
func (role *role) sum(ctx context.Context, gauge string) (sum float64, err error) {
	for _, r := range role.replicas {
		metrics, err := r.metrics(ctx)
		if err != nil {
			return 0, err
		}
		sum += metrics[gauge]
	}
	return sum, nil
}

func (w *world) checkGoroutinesAtRest() {
	// Idle connections and the watches of a namespace on probation outlast the last rollout.
	const lingering = 60
	for _, role := range w.roles {
		var now float64
		w.eventually(func(ctx context.Context) (err error) {
			if now, err = role.sum(ctx, goroutines); now > role.atRest+lingering {
				return fmt.Errorf("%s had %.0f goroutines before the first rollout, and has %.0f after the last", role.name, role.atRest, now)
			}
			return err
		})
		w.t.Logf("%s: %.0f goroutines before the first rollout, %.0f after the last", role.name, role.atRest, now)
	}
}

// watchGrowth samples every role until check is called, which compares the last third of the samples with the first.
func (w *world) watchGrowth() (check func()) {
	gauges := []struct {
		name, words string
		unit, noise float64
	}{{goroutines, "goroutines", 1, 20}, {heapGoal, "heap goal in MiB", 1 << 20, 4}, {resident, "resident MiB", 1 << 20, 8}}
	samples := map[[2]string][]float64{}
	stop := w.background(func(ctx context.Context) {
		loop.Every(ctx, 3*time.Second, func() {
			for _, role := range w.roles {
				for _, gauge := range gauges {
					if sum, err := role.sum(ctx, gauge.name); err == nil {
						key := [2]string{role.name, gauge.name}
						samples[key] = append(samples[key], sum/gauge.unit)
					}
				}
			}
		})
	})
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	return func() {
		stop()
		for _, role := range w.roles {
			for _, gauge := range gauges {
				all := samples[[2]string{role.name, gauge.name}]
				early, late := median(all[:len(all)/3]), median(all[len(all)*2/3:])
				w.t.Logf("%s: %s went from %.0f to %.0f", role.name, gauge.words, early, late)
				assert.LessOrEqual(w.t, late, early*1.25+gauge.noise, "%s of %s grows", gauge.name, role.name)
			}
		}
	}
}

// timeFailovers kills each leader, and reports how long it takes for the other replica to be at work.
func (f *fleet) timeFailovers() {
	var roles sync.WaitGroup
	for _, role := range f.roles {
		roles.Go(func() {
			var took []time.Duration
			for range 3 {
				leader := role.leader(f.ctx)
				leader.kill(0)
				killed := time.Now()
				f.eventually(func(ctx context.Context) error {
					if sum, err := role.sum(ctx, role.leading); err != nil || sum != 1 {
						return fmt.Errorf("%.0f replicas of %s lead: %w", sum, role.name, err)
					}
					return nil
				})
				took = append(took, time.Since(killed).Round(100*time.Millisecond))
			}
			f.t.Logf("%s: failover after kill -9 took %v", role.name, took)
		})
	}
	roles.Wait()
}
