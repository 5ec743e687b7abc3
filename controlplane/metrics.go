package controlplane

import (
	"time"

	"connectrpc.com/connect/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/waybill-gateway/waybill/internal/quota"
)

// metrics are kept whether or not they are served, since none costs anything per receipt.
type metrics struct {
	calls          *prometheus.CounterVec
	commit         prometheus.Histogram
	records        prometheus.Counter
	replicaStreams prometheus.Gauge
}

func (c *Controller) newMetrics(registry prometheus.Registerer) metrics {
	with := promauto.With(prometheus.WrapRegistererWithPrefix("waybill_controller_", registry))
	gauge := func(name, help string, value func() int64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	gauge("ready", "1 while /readyz passes.", func() int64 {
		if c.Health() != nil {
			return 0
		}
		return 1
	})
	gauge("log_entries", "The size of the log.", func() int64 { return c.log.Known().Size })
	gauge("policy_version", "The policy version in force.", func() int64 { return c.log.Known().Version })
	gauge("calls_in_flight", "Calls and streams, those of replicas aside.", func() int64 { used, _ := c.quota.Usage(quota.Calls); return used })
	return metrics{
		calls:          with.NewCounterVec(prometheus.CounterOpts{Name: "calls_total", Help: "Calls and streams that have ended."}, []string{"procedure", "code"}),
		records:        with.NewCounter(prometheus.CounterOpts{Name: "records_total", Help: "Receipts, results and tallies that replicas got an answer for."}),
		replicaStreams: with.NewGauge(prometheus.GaugeOpts{Name: "replicas", Help: "Replicas that follow this controller's snapshots."}),
		commit: with.NewHistogram(prometheus.HistogramOpts{
			Name: "commit_seconds", Help: "How long a replica's batch took to commit.",
			Buckets: prometheus.ExponentialBuckets((250 * time.Microsecond).Seconds(), 2, 16),
		}),
	}
}

func (m metrics) countCall(procedure string, err error) {
	code := "ok"
	if err != nil {
		code = connect.CodeOf(err).String()
	}
	if _, served := access[procedure]; !served {
		procedure = "other"
	}
	m.calls.WithLabelValues(procedure, code).Inc()
}

func (m metrics) countBatch(records int, begun time.Time) {
	if records > 0 {
		m.records.Add(float64(records))
		m.commit.Observe(time.Since(begun).Seconds())
	}
}
