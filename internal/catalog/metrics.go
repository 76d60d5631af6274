package catalog

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollcall/rollcall/rollout"
)

var byState = prometheus.NewDesc("rollcall_rollouts", "Workloads by the state of their latest rollout.", []string{"cluster", "state"}, nil)

// Describe implements prometheus.Collector.
func (c *Catalog) Describe(out chan<- *prometheus.Desc) { out <- byState }

// Collect implements prometheus.Collector.
func (c *Catalog) Collect(out chan<- prometheus.Metric) {
	counts := map[string]map[rollout.State]float64{}
	for _, e := range c.Select(func(e *Entry) bool { return !e.Gone }) {
		if counts[e.Workload.Cluster] == nil {
			counts[e.Workload.Cluster] = map[rollout.State]float64{}
		}
		counts[e.Workload.Cluster][e.State]++
	}
	for cluster, count := range counts {
		for _, state := range rollout.States() {
			out <- prometheus.MustNewConstMetric(byState, prometheus.GaugeValue, count[state], cluster, string(state))
		}
	}
}
