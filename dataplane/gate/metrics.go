package gate

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/internal/quota"
)

// metrics take their labels from fixed sets and from the configuration, never from a caller.
type metrics struct {
	decisions, results, unrecorded *prometheus.CounterVec
	commit                         prometheus.Histogram
	upstream                       *prometheus.HistogramVec
}

// newMetrics returns nil if there is no registry.
func newMetrics(g *Gate, registry prometheus.Registerer) *metrics {
	if registry == nil {
		return nil
	}
	with := promauto.With(prometheus.WrapRegistererWithPrefix("waybill_replica_", registry))
	gauge := func(name, help string, labels prometheus.Labels, value func() int64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 { return float64(value()) })
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	for pool := range quota.Pools {
		labels := prometheus.Labels{"pool": pool.String()}
		gauge("pool_used", "How much of a pool calls hold.", labels, func() int64 { used, _ := g.quota.Usage(pool); return used })
		gauge("pool_size", "The size of a pool.", labels, func() int64 { _, size := g.quota.Usage(pool); return size })
	}
	gauge("ready", "1 while /readyz passes.", nil, func() int64 {
		if g.Ready() != nil {
			return 0
		}
		return 1
	})
	gauge("policy_version", "The version of the snapshot that decides calls.", nil, func() int64 {
		if current, _ := g.link.Snapshot(); current != nil {
			return current.Version
		}
		return 0
	})
	with.NewCounterFunc(prometheus.CounterOpts{Name: "log_forks_total", Help: "Times that the log did not extend a checkpoint that this replica saw."},
		func() float64 { return float64(g.link.Forks()) })
	unrecorded := counter("unrecorded_refusals_total", "Refusals that are tallied and have no receipt.", "reason")
	// Prometheus sees no increase in a series' first sample, and these are to alert on.
	for _, reason := range undecided {
		unrecorded.WithLabelValues(string(reason))
	}
	return &metrics{
		decisions:  counter("decisions_total", "Committed receipts.", "outcome", "reason"),
		results:    counter("results_total", "How allowed calls ended.", "upstream", "status", "reason"),
		unrecorded: unrecorded,
		commit: with.NewHistogram(prometheus.HistogramOpts{
			Name: "commit_seconds", Help: "How long a call waited for its receipt to be durable.",
			Buckets: prometheus.ExponentialBuckets((250 * time.Microsecond).Seconds(), 2, 16),
		}),
		upstream: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "upstream_seconds", Help: "The time from a call's receipt to its result, streams aside.",
			Buckets: prometheus.ExponentialBuckets(time.Millisecond.Seconds(), 3, 13),
		}, []string{"upstream"}),
	}
}

// upstreamName returns the name of a route's Bridge or McpServer. An agent's own
// name may be any that a caller thinks of.
func upstreamName(route *snapshot.Route) string {
	if route == nil {
		return ""
	}
	return cmp.Or(route.Bridge.GetName(), route.Server.GetName())
}
