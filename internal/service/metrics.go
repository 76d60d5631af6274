package service

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

var hubLeading = promauto.NewGauge(prometheus.GaugeOpts{
	Name: "rollcall_hub_leading", Help: "1 while this process is the hub that delivers.",
})
