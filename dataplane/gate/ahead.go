package gate

import (
	"cmp"
	"context"
	"errors"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/ruling"
)

const (
	maxReasonBytes = 1024
	// maxWait is under the 30 s after which many proxies give up on a reply.
	maxWait = 25 * time.Second
	// pollInterval is how soon a caller that waits hears of an answer.
	pollInterval = 500 * time.Millisecond
)

// RequestAccess opens or joins the requests that a described call needs, and waits
// for their answers. It allows nothing, so it records only what opens a request or
// is refused outright.
func (g *Gate) RequestAccess(ctx context.Context, caller *Caller, asked *waybillv1.RequestAccessRequest) (*waybillv1.RequestAccessResponse, error) {
	// An answer that has no receipt is not turned back for being stale.
	if _, err := g.Current(); err != nil {
		return nil, err
	}
	deadline := time.Now().Add(min(time.Duration(asked.GetWaitSeconds())*time.Second, maxWait))
	for awaited := asked.GetRequestId(); ; {
		var answer *waybillv1.RequestAccessResponse
		_, err := g.settle(func(d *docket) (err error) {
			answer, err = g.judgeAhead(ctx, d, caller, asked, awaited)
			if answer != nil && len(d.requests) == 0 {
				return errNoDecision
			}
			return err
		})
		if answer == nil || !errors.Is(err, errNoDecision) && receipt.AsRefusal(err, receipt.InternalError).Reason != receipt.ReviewRequired {
			return nil, err
		}
		if awaited = answer.GetRequestId(); answer.GetState() != receipt.RequestOpen || time.Until(deadline) <= 0 {
			return answer, nil
		}
		select {
		case <-ctx.Done():
			return answer, nil
		case <-time.After(pollInterval):
		}
		if g.Ready() != nil {
			return answer, nil
		}
	}
}

// judgeAhead returns where a described call stands, or no answer if approvers cannot
// help it. The error is what the call itself would be refused for.
func (g *Gate) judgeAhead(ctx context.Context, d *docket, caller *Caller, asked *waybillv1.RequestAccessRequest, awaited string) (*waybillv1.RequestAccessResponse, error) {
	err := g.rehearse(ctx, d, caller, asked)
	if err == nil {
		return &waybillv1.RequestAccessResponse{State: receipt.RequestApproved}, nil
	}
	if d.obstacle == nil {
		return nil, err
	}
	if awaited != "" && len(d.requests) > 0 {
		found, err := g.link.Requests(ctx, &waybillv1.LookUpRequestsRequest{Chain: d.party.links, Ids: []string{awaited}})
		if err != nil {
			return nil, err
		}
		for _, request := range found.GetRequests() {
			if state := request.GetState(); state == receipt.RequestExpired || state == receipt.RequestVoid {
				d.requests = nil
				return &waybillv1.RequestAccessResponse{State: state, RequestId: awaited, Detail: "request " + awaited + " is " + state}, nil
			}
		}
	}
	return &waybillv1.RequestAccessResponse{
		State: d.obstacle.GetState(), RequestId: d.obstacle.GetId(), Detail: receipt.AsRefusal(err, receipt.InternalError).Detail,
	}, err
}

// rehearse asks the policies all that the described call will, and its guard after it.
func (g *Gate) rehearse(ctx context.Context, d *docket, caller *Caller, asked *waybillv1.RequestAccessRequest) error {
	target := ruling.TargetOf(asked.GetTarget())
	hop := &Hop{Caller: caller, Target: target, Operation: receipt.RequestAccess, Facts: ruling.RequestFacts(target), Input: ruling.InputOf(asked)}
	hop.Unreadable = cmp.Or(checkAhead(target, asked.GetReason()), note(&d.reason, "reason", asked.GetReason(), maxReasonBytes))
	route, err := g.approach(d, hop)
	if err != nil {
		return err
	}
	facts := policy.Facts{Skill: asked.GetSkill(), Action: asked.GetAction(), Resource: asked.GetResource()}
	if facts != (policy.Facts{}) && (!route.Agent.GetGuarded() || facts.Skill == "") {
		return receipt.Refuse(receipt.MalformedRequest, "give a skill, with any action and resource, only for a guarded agent; for any other target give the arguments or the message")
	}
	hop.Operation = ruling.UsualOperation(target.AccessType)
	if _, err := g.decide(ctx, d, hop, route); err != nil || facts == (policy.Facts{}) {
		return err
	}
	call := d.party.calling(target, d.now)
	call.Operation, call.Facts, call.Settled = hop.Operation, facts, d.conditions
	admitted := d.receipt.GetGrants()
	d.receipt.FactsSource, d.receipt.Grants = receipt.FromCaller, nil
	_, err = g.askWithGrants(ctx, d, receipt.BasisFull, call, admitted)
	return err
}

func checkAhead(target policy.Target, reason string) error {
	switch isAgent := target.AccessType == policy.AccessAgent; {
	case ruling.UsualOperation(target.AccessType) == "" || target.AccessType == policy.AccessServer || target.Name == "" ||
		isAgent && target.Server != "" || !isAgent && target.Bridge != "":
		return receipt.Refuse(receipt.MalformedRequest, "the target must name an agent and its bridge, or a tool, prompt or resource and its server")
	case reason == "":
		return receipt.Refuse(receipt.MalformedRequest, "give the approver a reason")
	}
	return nil
}
