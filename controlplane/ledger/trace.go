package ledger

import (
	"context"
	"maps"
	"slices"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// maxHops is the most receipts of a chain that a trace shows, besides the line
// that leads to the one asked for.
const maxHops = 1000

// Trace returns the chain of a receipt as a tree of hops.
func (l *Ledger) Trace(ctx context.Context, head *Head, asked *Entry) (*waybillv1.TraceReceiptResponse, error) {
	// The line from the receipt asked for up to its first hop.
	found := map[int64]*Entry{}
	top, gateway := asked, asked.GetReceipt().GetGateway()
	for next := asked; next != nil && found[next.GetIndex()] == nil && len(found) < maxHops; {
		top, found[next.GetIndex()] = next, next
		var err error
		if next, err = l.relative(ctx, head, next.GetReceipt().GetParentId(), gateway); err != nil {
			return nil, err
		}
	}

	// The rest of the chain: what followed that hop, then what came before it.
	trace := new(waybillv1.TraceReceiptResponse)
	if chain := (&waybillv1.ReceiptFilter{Chain: asked.GetReceipt().GetChainId()}); chain.GetChain() != "" {
		room := maxHops
		for _, part := range []struct {
			run   Run
			order Order
		}{{Run{top.GetIndex(), head.Size}, OldestFirst}, {Run{0, top.GetIndex()}, NewestFirst}} {
			for entry, err := range l.Receipts(ctx, head, chain, part.run, part.order) {
				if err != nil {
					return nil, err
				}
				if entry.GetReceipt().GetGateway() != gateway {
					continue
				}
				if room--; room < 0 {
					trace.Truncated = true
					break
				}
				found[entry.GetIndex()] = entry
			}
		}
	}

	decisions := make([]*waybillv1.Decision, len(found))
	for i, position := range slices.Sorted(maps.Keys(found)) {
		var err error
		if decisions[i], err = l.Decision(ctx, head, found[position]); err != nil {
			return nil, err
		}
	}
	trace.Hops = arrange(decisions)
	return trace, nil
}

// An attempt is what the tries of one message have in common.
type attempt struct{ issuer, actor, bridge, server, name, message string }

// arrange puts decisions, given in log order, each under its parent. One whose
// parent is not before it in the list is a root, so there can be no cycle.
func arrange(decisions []*waybillv1.Decision) []*waybillv1.Hop {
	byID := map[string]*waybillv1.Hop{}
	children := map[*waybillv1.Hop][]*waybillv1.Hop{}
	firstTries := map[attempt]string{}
	for _, decision := range decisions {
		r, hop := decision.GetReceipt(), &waybillv1.Hop{Decision: decision}
		parent := byID[r.GetParentId()]
		byID[r.GetId()], children[parent] = hop, append(children[parent], hop)
		if r.GetMessageId() != "" && r.GetOperation() != receipt.Authorize {
			actor, target := r.GetActor(), r.GetTarget()
			try := attempt{actor.GetIssuer(), actor.GetSubject(), target.GetBridge(), target.GetServer(), target.GetName(), r.GetMessageId()}
			if hop.RetryOf = firstTries[try]; hop.GetRetryOf() == "" {
				firstTries[try] = r.GetId()
			}
		}
	}
	var hops []*waybillv1.Hop
	var descend func(parent *waybillv1.Hop, depth int32)
	descend = func(parent *waybillv1.Hop, depth int32) {
		for _, hop := range children[parent] {
			hop.Depth, hops = depth, append(hops, hop)
			descend(hop, depth+1)
		}
	}
	descend(nil, 0)
	return hops
}
