package quota

import (
	"context"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

type ticketKey struct{}

// AwaitProvider is Await for an identity provider.
func AwaitProvider(ctx context.Context, issuer string) *receipt.Refusal {
	return Await(ctx, "issuer", issuer)
}

// Await is for a stranger's request that is about to wait for an outside party. It
// moves the request out of the share that it is in and into that party's, so that one
// which stalls keeps out only its own callers. If that is full, the request must not wait.
//
// The party must be one that an admin declared, or a stranger could have any number of shares.
func Await(ctx context.Context, kind, name string) *receipt.Refusal {
	t, _ := ctx.Value(ticketKey{}).(*Ticket)
	if t == nil || !t.lock() {
		return nil
	}
	q := t.quota
	defer q.mu.Unlock()
	waiting := open(q.callers, unknown(kind+" "+name))
	if waiting == t.caller {
		return nil
	}
	for pool := range Pools {
		if n := t.held[pool]; n > 0 && !q.callerMayHold(pool, waiting.held[pool]+n, q.size[pool]-q.used[pool]) {
			return receipt.Refuse(receipt.ProviderUnavailable, "too many requests are waiting for %s %q; try again", kind, name)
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
