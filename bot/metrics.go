package bot

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

var (
	commands = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "rollcall_commands_total", Help: "Commands answered, by whether they were done or failed.",
	}, []string{"command", "result"})
	actions = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "rollcall_actions_total", Help: "Steps of actions written to the audit record, by outcome.",
	}, []string{"verb", "outcome"})
)

func (s Status) label() string {
	if s == Done {
		return "done"
	}
	return "failed"
}
