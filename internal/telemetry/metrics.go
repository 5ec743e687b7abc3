// Package telemetry sets up a process's metrics and traces. Each part defines its own.
package telemetry

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// maxScrapes is how many may be in progress at once.
const maxScrapes = 8

// NewMetrics returns a registry that holds the Go runtime's and the process's
// metrics, and a handler that serves it at /metrics.
func NewMetrics() (prometheus.Registerer, http.Handler) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	return registry, mux
}
