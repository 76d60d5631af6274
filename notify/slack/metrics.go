package slack

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

var (
	callsTotal = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "rollcall_slack_calls_total",
		Help: "Calls to Slack's Web API.",
	}, []string{"method", "outcome"})
	refusalsTotal = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "rollcall_slack_refusals_total",
		Help: "Calls that Slack answered with a refusal, its rate limits included.",
	}, []string{"reason"})
	backlog = promauto.NewGauge(prometheus.GaugeOpts{
		Name: "rollcall_slack_backlog",
		Help: "Calls to Slack that are waiting for their turn.",
	})
	deliveryLag = promauto.NewHistogram(prometheus.HistogramOpts{
		Name:    "rollcall_slack_delivery_lag_seconds",
		Help:    "Time from news to the post that tells it.",
		Buckets: prometheus.ExponentialBuckets(0.005, 3, 12),
	})
)

// count records the outcome of a call, and returns its error.
func count(m method, err error) error {
	outcome := "ok"
	if err != nil {
		kind := classify(err).kind
		if outcome = string(kind); kind != away {
			refusalsTotal.WithLabelValues(outcome).Inc()
		}
	}
	callsTotal.WithLabelValues(string(m), outcome).Inc()
	return err
}
