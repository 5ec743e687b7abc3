package gate

import (
	"context"
	"strings"

	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/ruling"
)

// decideAsOrigin aims a hop at the tool that began its task, and decides it by the
// current policies on the facts and grants in that call's receipt. The arguments were
// not kept, and so are unknown.
func (p *Pass) decideAsOrigin(ctx context.Context, hop *Hop) error {
	origin, err := p.gate.link.TaskOrigin(ctx, hop.TaskID, p.ownership([]Handle{Task(hop.TaskID)}))
	if err != nil {
		return err
	}
	if origin.GetTarget().GetAccessType() != policy.AccessTool {
		return receipt.Refuse(receipt.NotOwner, "the log holds no tool call of this caller's that began task %q", hop.TaskID)
	}
	// Two servers may share a URL, and so their tasks. The one that is called decides.
	p.target.AccessType, p.target.Name = policy.AccessTool, origin.GetTarget().GetName()
	d := p.docket
	if err := d.describeTarget(p.target); err != nil {
		return err
	}

	call := d.party.calling(p.target, d.now)
	call.Operation, call.Facts, d.receipt.FactsSource = hop.Operation, ruling.RequestFacts(p.target), receipt.FromRequest
	if ruling.TargetOf(origin.GetTarget()) == p.target {
		call.Facts.Action, d.receipt.FactsSource = origin.GetAction(), origin.GetFactsSource()
		// A resource that the receipt holds only in part stays unknown.
		if !strings.Contains(origin.GetResource(), receipt.Concealed) {
			call.Facts.Resource = origin.GetResource()
		}
	}
	_, err = p.gate.askWithGrants(ctx, d, receipt.BasisFull, call, origin.GetGrants())
	return err
}
