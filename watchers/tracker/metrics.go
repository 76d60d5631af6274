package tracker

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rollcall/rollcall/rollout"
)

var (
	stateChanges = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "rollcall_state_changes_total", Help: "State changes published, by the state entered.",
	}, []string{"cluster", "state"})
	durations = promauto.NewHistogramVec(prometheus.HistogramOpts{
		Name: "rollcall_rollout_duration_seconds", Help: "How long rollouts took, by how they ended.",
		Buckets: []float64{5, 15, 30, 60, 120, 300, 600, 1800, 3600},
	}, []string{"cluster", "state"})
	inView = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "rollcall_watcher_up", Help: "1 while this process follows the cluster and can see it.",
	}, []string{"cluster"})
	lookErrors = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "rollcall_watcher_errors_total", Help: "Looks at a workload that failed and were tried again.",
	}, []string{"cluster"})
)

func countStateChange(r rollout.Rollout) {
	stateChanges.WithLabelValues(r.Workload.Cluster, string(r.State)).Inc()
	if r.State.Final() {
		durations.WithLabelValues(r.Workload.Cluster, string(r.State)).Observe(r.Duration(r.EndedAt).Seconds())
	}
}
