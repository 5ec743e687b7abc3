package quota

import (
	"context"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

type ticketKey struct{}

// Within returns a context in which AwaitProvider finds a stranger's ticket.
func (t *Ticket) Within(ctx context.Context) context.Context {
	return context.WithValue(ctx, ticketKey{}, t)
}

// AwaitProvider is for a request that is about to wait for an identity provider. It
// moves the request out of its endpoint's share and into that provider's, so that one
// which stalls keeps out only its own callers. If that is full, the request must not wait.
func AwaitProvider(ctx context.Context, issuer string) *receipt.Refusal {
	t, _ := ctx.Value(ticketKey{}).(*Ticket)
	if t == nil || !t.lock() {
		return nil
	}
	q := t.quota
	defer q.mu.Unlock()
	waiting := open(q.callers, unknown("provider "+issuer))
	if waiting == t.caller {
		return nil
	}
	for pool := range Pools {
		if n := t.held[pool]; n > 0 && !q.callerMayHold(pool, waiting.held[pool]+n, q.size[pool]-q.used[pool]) {
			return receipt.Refuse(receipt.ProviderUnavailable, "too many requests are waiting for issuer %q; try again", issuer)
		}
	}
	for pool := range Pools {
		t.caller.held[pool] -= t.held[pool]
		waiting.held[pool] += t.held[pool]
	}
	t.caller.tickets--
	t.caller = waiting
	t.caller.tickets++
	return nil
}
