package gate

import (
	"context"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

// Decide does all that Admit does but commit the receipt.
func (g *Gate) Decide(ctx context.Context, hop *Hop) *receipt.Refusal {
	current, _ := g.link.Snapshot()
	d := g.newDocket(current)
	d.receipt.RequestDigest = receipt.Digest(hop.Body)
	return g.conclude(d, g.judge(ctx, &Pass{gate: g, docket: d, caller: hop.Caller, target: hop.Target}, hop))
}
