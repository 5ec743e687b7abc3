// Package gate is where every call is decided and recorded.
//
// A binding reads a request into a Hop. Admit decides it, commits its receipt and
// only then returns a Pass, which is the one way to send a caller's request
// upstream. Exchange does the same for the token endpoint. Both run through
// settle, which holds promises 1 and 4: no receipt, no dispatch; and no decision
// on an old policy version.
//
// Every error that the package returns is a *receipt.Refusal, or wraps one.
package gate

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/waybill-gateway/waybill/dataplane/link"
	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/internal/bounded"
	"github.com/waybill-gateway/waybill/internal/quota"
)

const (
	// Strangers get this many receipts a second from one replica, after a burst.
	// The rest of their refusals are counted.
	strangerRate  = 20
	strangerBurst = 200

	// cacheBytes bounds the tokens that a cache holds.
	cacheBytes = 8 << 20
	// catchUpWait is how long Current waits to hear of a newer snapshot.
	catchUpWait = time.Second
)

// Config holds what a gate needs.
type Config struct {
	Link    *link.Link
	Replica string
	// MaxBodyBytes limits a request, a reply, and each event of a stream.
	MaxBodyBytes int64
	Limits       quota.Limits
	// Metrics and Tracer may be nil.
	Metrics prometheus.Registerer
	Tracer  trace.Tracer
	Logger  *slog.Logger
	Now     func() time.Time
}

// A Gate decides and records the calls of one replica.
type Gate struct {
	config Config
	link   *link.Link

	bearers    bounded.Cache[string, *bearer]
	sessions   bounded.Cache[sessionKey, *session]
	attributes bounded.Cache[string, []byte]
	strangers  *rate.Limiter
	quota      *quota.Quota
	observer   observer
	tally      tally
	holds      holds
	flights    flights

	cancel  context.CancelFunc
	workers sync.WaitGroup
}

// New returns an open gate.
func New(config Config) *Gate {
	ctx, cancel := context.WithCancel(context.Background())
	g := &Gate{
		config:     config,
		link:       config.Link,
		bearers:    bounded.NewCache(cacheBytes, func(token string, _ *bearer) int { return len(token) }),
		sessions:   bounded.NewCache(cacheBytes, func(_ sessionKey, s *session) int { return len(s.authorization) }),
		attributes: bounded.NewCache(cacheBytes/8, func(hash string, stored []byte) int { return len(hash) + len(stored) }),
		strangers:  rate.NewLimiter(strangerRate, strangerBurst),
		quota:      quota.New(config.Limits, config.MaxBodyBytes),
		observer:   observer{tracer: config.Tracer, logger: config.Logger, warnings: rate.NewLimiter(warningRate, warningBurst)},
		holds:      holds{open: map[*hold]struct{}{}},
		flights:    flights{open: map[*flight]struct{}{}},
		cancel:     cancel,
	}
	g.observer.metrics = newMetrics(g, config.Metrics)
	g.workers.Go(func() { g.reviewHolds(ctx) })
	g.workers.Go(func() { g.enforceRevocations(ctx) })
	g.workers.Go(func() { g.reportTallies(ctx) })
	return g
}

// Close stops the gate's background work and hands the last tally to the link.
func (g *Gate) Close() {
	g.cancel()
	g.workers.Wait()
}

// MaxBodyBytes returns the limit on a request, a reply, and each event of a stream.
func (g *Gate) MaxBodyBytes() int64 { return g.config.MaxBodyBytes }

// Current returns the snapshot for what is published without a decision, such as
// keys and cards. It is the controller's current one, or while no controller
// answers, the last that this replica had. One known to be outdated is refused.
func (g *Gate) Current() (*snapshot.Snapshot, error) {
	current, err := g.link.SnapshotAfter(nil, time.Now().Add(g.link.Wait()))
	if err != nil || g.link.Outdated() {
		return nil, g.count(link.ErrUnavailable)
	}
	if !g.link.InTouch() {
		return current, nil
	}
	deadline := time.Now().Add(catchUpWait)
	answer, _, err := g.link.Commit(nil, deadline)
	for err == nil && current.Version < answer.PolicyVersion {
		var newer *snapshot.Snapshot
		if newer, err = g.link.SnapshotAfter(current, deadline); err == nil {
			current = newer
		}
	}
	return current, nil
}
