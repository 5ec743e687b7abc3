package gate

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const tallyInterval = 10 * time.Second

// tally counts the refusals that have no receipt.
type tally struct {
	mu      sync.Mutex
	current *waybillv1.Tally
}

// Limit counts a request that was turned away for its rate, before any decision.
func (g *Gate) Limit(refusal *receipt.Refusal) error { return g.count(refusal) }

// count notes a refusal that has no receipt, and returns it.
func (g *Gate) count(refusal *receipt.Refusal) *receipt.Refusal {
	if metrics := g.observer.metrics; metrics != nil {
		metrics.unrecorded.WithLabelValues(string(refusal.Reason)).Inc()
	}
	g.tally.mu.Lock()
	defer g.tally.mu.Unlock()
	if g.tally.current == nil {
		g.tally.current = &waybillv1.Tally{Replica: g.config.Replica, StartTime: timestamppb.New(g.config.Now()), Refusals: map[string]int64{}}
	}
	g.tally.current.Refusals[string(refusal.Reason)]++
	return withReceipt(refusal, "")
}

// reportTallies logs the counts at intervals, and once more when ctx ends. While
// no controller answers, they only add up.
func (g *Gate) reportTallies(ctx context.Context) {
	ticker := time.NewTicker(tallyInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
		g.quota.Sweep(g.config.Now())
		current, _ := g.link.Snapshot()
		if current == nil || !g.link.InTouch() {
			continue
		}
		g.tally.mu.Lock()
		counted := g.tally.current
		g.tally.current = nil
		g.tally.mu.Unlock()
		if counted != nil {
			counted.Id, counted.Gateway = receipt.NewID(), current.Gateway.GetName()
			g.config.Logger.Warn("refused calls with no receipt", "tally", counted.GetId(), "reasons", counted.GetRefusals())
			g.link.Post(&waybillv1.Submission{Record: &waybillv1.Submission_Tally{Tally: counted}})
		}
	}
}
