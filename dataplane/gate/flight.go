package gate

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/quota"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A flight is a request upstream, from its dispatch until its response's body is
// closed. Only a revocation or an emergency rotation cuts one; a stream has more
// ways to end, through Hold.
type flight struct {
	// ReadCloser is the response's body.
	io.ReadCloser
	all    *flights
	cut    context.CancelCauseFunc
	chain  *chain.Chain
	target policy.Target
	// version is the policy version that allowed it.
	version int64

	// What is read of the body is charged to ticket, waiting no longer than ctx lasts.
	meter  quota.Meter
	ticket *quota.Ticket
	ctx    context.Context
}

type flights struct {
	mu   sync.Mutex
	open map[*flight]struct{}
}

// depart returns the pass's flight, and the context to make it in.
func (p *Pass) depart(ctx context.Context) (context.Context, *flight) {
	f := &flight{all: &p.gate.flights, chain: &p.docket.party.chain, target: p.target, version: p.docket.snapshot.Version, ticket: &p.caller.ticket}
	f.ctx, f.cut = context.WithCancelCause(ctx)
	f.all.mu.Lock()
	f.all.open[f] = struct{}{}
	f.all.mu.Unlock()
	// A snapshot that came since the decision may have been enforced without this flight.
	if current, _ := p.gate.link.Snapshot(); current != p.docket.snapshot {
		f.review(current)
	}
	return f.ctx, f
}

func (f *flight) review(current *snapshot.Snapshot) {
	if err := cmp.Or(current.Revocations.CheckCall(f.chain, f.target), current.CheckStanding(f.version)); err != nil {
		// Never a 401, on which a client would send the call again.
		f.cut(receipt.Refuse(receipt.Revoked, "the call was cut, and may have run: %s", receipt.AsRefusal(err, receipt.Revoked).Detail))
	}
}

func (f *flight) end() {
	f.all.mu.Lock()
	delete(f.all.open, f)
	f.all.mu.Unlock()
	f.cut(nil)
}

func (f *flight) Read(p []byte) (int, error) {
	n, err := f.ReadCloser.Read(p)
	if unpaid := f.pay(f.meter.Advance(n)); unpaid != nil {
		return 0, unpaid
	}
	return n, err
}

func (f *flight) pay(cost int64) error {
	if cost == 0 {
		return nil
	}
	return f.ticket.GrowReply(f.ctx, cost)
}

// Recycle says that what was read of a stream so far is no longer held.
func (f *flight) Recycle() {
	if f.meter.Reset() {
		f.ticket.Release(quota.ReplyBytes)
	}
}

// Close closes the body first, so that its connection can be used again.
func (f *flight) Close() error {
	defer f.end()
	return f.ReadCloser.Close()
}

// enforceRevocations reviews every flight at each new snapshot, and then tells the controller.
func (g *Gate) enforceRevocations(ctx context.Context) {
	for {
		current, replaced := g.link.Snapshot()
		if current != nil {
			g.flights.mu.Lock()
			open := slices.Collect(maps.Keys(g.flights.open))
			g.flights.mu.Unlock()
			for _, f := range open {
				f.review(current)
			}
			g.link.Confirm(current.Version)
		}
		select {
		case <-ctx.Done():
			return
		case <-replaced:
		}
	}
}
