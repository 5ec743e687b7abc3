package activity

import (
	"cmp"
	"slices"
	"time"

	"github.com/waybill-gateway/waybill/controlplane/ledger"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/ruling"
)

const maxEdges = 5000

type edgeKey struct {
	issuer, subject string
	target          policy.Target
}

// Map says who has called what, in as many of the receipts as it can read in a time.
func Map(receipts Receipts, limit time.Duration) (*waybillv1.MapCallsResponse, error) {
	receipts, coverage := Within(limit, receipts)
	response, edges := &waybillv1.MapCallsResponse{Coverage: coverage}, map[edgeKey]*waybillv1.Edge{}
	for entry, err := range receipts {
		if err != nil {
			return nil, err
		}
		r := entry.GetReceipt()
		if IsUpkeep(r) {
			continue
		}
		key := edgeKey{r.GetActor().GetIssuer(), r.GetActor().GetSubject(), ruling.TargetOf(r.GetTarget())}
		edge := edges[key]
		if edge == nil {
			if len(edges) == maxEdges {
				coverage.Receipts, coverage.CutoffTime = coverage.GetReceipts()-1, entry.GetCommitTime()
				break
			}
			if edge, err = newEdge(entry); err != nil {
				return nil, err
			}
			edges[key], response.Edges = edge, append(response.Edges, edge)
		}
		if r.GetOutcome() == receipt.Allow {
			edge.Allowed++
		} else {
			edge.Denied++
		}
	}
	slices.SortStableFunc(response.Edges, func(a, b *waybillv1.Edge) int {
		return cmp.Or(cmp.Compare(b.GetDenied(), a.GetDenied()), cmp.Compare(b.GetAllowed(), a.GetAllowed()))
	})
	return response, nil
}

func newEdge(newest *ledger.Entry) (*waybillv1.Edge, error) {
	edge := &waybillv1.Edge{Actor: newest.GetReceipt().GetActor(), Target: newest.GetReceipt().GetTarget(), LastTime: newest.GetCommitTime()}
	attributes, err := newest.DecodeAttributes()
	if via := attributes.GetVia(); len(via) > 0 {
		edge.Agent = via[len(via)-1]
	}
	return edge, err
}

// IsUpkeep reports whether a receipt is of what goes on around calls: a token
// exchange, or an allowed call to an MCP server as a whole.
func IsUpkeep(r *waybillv1.Receipt) bool {
	kind := r.GetTarget().GetAccessType()
	return kind == policy.AccessToken || kind == policy.AccessServer && r.GetOutcome() == receipt.Allow
}
