package gate

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// askWithGrants is ask for a call that grants may let through. inherited are those
// that its parent hop, or the call that began its task, spent on it.
//
// Grants are kept by the controller alone, and looked up only for a call that a
// review holds. The log checks them again in the receipt's commit, and turns the
// receipt back if another call has spent one or opened the same request meanwhile.
func (g *Gate) askWithGrants(ctx context.Context, d *docket, basis string, call *policy.Call, inherited []*waybillv1.GrantUse) (policy.Decision, error) {
	decision, err := d.ask(basis, call)
	if decision.Reason != receipt.ReviewRequired {
		return decision, err
	}
	if err := g.findGrants(ctx, d, call, decision.Reviews, inherited); err != nil {
		return decision, err
	}
	for _, grant := range d.receipt.GetGrants() {
		call.Granted = append(call.Granted, grant.GetPolicy())
	}
	return d.ask(basis, call)
}

// findGrants names in the receipt a grant for every review, or else the requests
// that stand in the way, of which it opens those that are missing.
func (g *Gate) findGrants(ctx context.Context, d *docket, call *policy.Call, reviews []*policy.Review, inherited []*waybillv1.GrantUse) error {
	lookUp := &waybillv1.LookUpRequestsRequest{Chain: d.party.links}
	if d.retry != nil {
		if state, repeats := d.retry.RequestState(); repeats {
			lookUp.Retry = d.nameRetry(state)
		}
	}
	drafts := make([]*waybillv1.AccessRequest, len(reviews))
	for i, review := range reviews {
		var err error
		if drafts[i], err = d.draftRequest(call, review); err != nil {
			return held(review.Policy, "it cannot be shown to an approver: %v", err)
		}
		lookUp.Bindings = append(lookUp.Bindings, drafts[i].GetBinding())
	}
	for _, grant := range inherited {
		lookUp.Ids = append(lookUp.Ids, grant.GetId())
	}
	found, err := g.link.Requests(ctx, lookUp)
	if err != nil {
		return err
	}

	var grants []*waybillv1.GrantUse
	var obstacles, missing []*waybillv1.AccessRequest
	for _, draft := range drafts {
		switch request, spent := standing(found.GetRequests(), draft, lookUp); {
		case request == nil:
			obstacles, missing = append(obstacles, draft), append(missing, draft)
		case !spent && request.GetState() != receipt.RequestApproved:
			obstacles = append(obstacles, request)
		case receipt.InChain(request.GetApprover(), d.party.links):
			return held(draft.GetPolicy(), "the approver of grant %s is in this chain", request.GetId())
		default:
			use := &waybillv1.GrantUse{Id: request.GetId(), Policy: request.GetPolicy(), Approver: request.GetApprover(), Inherited: spent}
			if spent {
				use.Retry = lookUp.GetRetry()
			}
			grants = append(grants, use)
		}
	}
	if len(obstacles) == 0 {
		d.receipt.Grants = grants
		return nil
	}
	return d.hold(obstacles, missing, found)
}

// standing returns the request that bears on a draft, if any, and whether it is a
// grant that an earlier call has spent on this one.
func standing(found []*waybillv1.AccessRequest, draft *waybillv1.AccessRequest, asked *waybillv1.LookUpRequestsRequest) (request *waybillv1.AccessRequest, spent bool) {
	for _, r := range found {
		switch state := r.GetState(); {
		case r.GetPolicy() != draft.GetPolicy() || state == receipt.RequestExpired || state == receipt.RequestVoid:
		case slices.Contains(asked.GetIds(), r.GetId()) || receipt.AwaitedRetry(r, asked.GetRetry()) >= 0:
			return r, true
		case bytes.Equal(r.GetBinding(), draft.GetBinding()):
			request = r
		}
	}
	return request, false
}

// nameRetry returns a keyed hash of a server's requestState, which the log must not hold.
func (d *docket) nameRetry(state string) []byte { return d.snapshot.Tokens.MAC("retry", state)[:16] }

// hold refuses a call for the requests in its way, and has the receipt open the
// missing ones among them, unless the call could not pass even so.
func (d *docket) hold(obstacles, missing []*waybillv1.AccessRequest, found *waybillv1.LookUpRequestsResponse) error {
	var refusal *receipt.Refusal
	if at := slices.IndexFunc(obstacles, func(r *waybillv1.AccessRequest) bool { return r.GetState() == receipt.RequestDenied }); at >= 0 {
		d.obstacle, obstacles = obstacles[at], obstacles[at:at+1]
		refusal = held(d.obstacle.GetPolicy(), "request %s was denied, and cannot be made again before %s",
			d.obstacle.GetId(), d.obstacle.GetExpireTime().AsTime().Format(time.RFC3339))
	} else if len(missing) > int(found.GetRoom()) {
		return held(missing[0].GetPolicy(), "there are too many open requests, of this caller's or in all, to make another")
	} else {
		d.obstacle, d.requests = obstacles[0], missing
		for _, joined := range obstacles {
			if joined.GetReason() == "" && d.reason != "" {
				d.requests = append(d.requests, &waybillv1.AccessRequest{Id: joined.GetId(), Reason: d.reason})
			}
		}
		refusal = held(d.obstacle.GetPolicy(), "request %s is open; repeat the call once an approver has %s", d.obstacle.GetId(), howToApprove(d.obstacle.GetId(), found.GetRequestPages()))
	}
	for _, request := range obstacles {
		d.receipt.RequestIds = append(d.receipt.RequestIds, request.GetId())
	}
	refusal.RequestID = d.obstacle.GetId()
	return refusal
}

func howToApprove(id, pages string) string {
	if pages == "" {
		return "run `waybill requests approve " + id + "`"
	}
	return "approved it at " + pages + id
}

func held(policy, format string, args ...any) *receipt.Refusal {
	return receipt.Refuse(receipt.ReviewRequired, "policy %q holds this call for review: %s", policy, fmt.Sprintf(format, args...))
}

// draftRequest returns the request that a call would open for one review.
func (d *docket) draftRequest(call *policy.Call, review *policy.Review) (*waybillv1.AccessRequest, error) {
	shown, values, err := review.Show(call, policy.Concealer{Secret: d.concealSecret, URI: d.conceal})
	if err != nil {
		return nil, err
	}
	operation := call.Operation
	if operation == "SendStreamingMessage" {
		operation = "SendMessage" // The two differ only in how the answer comes.
	}
	// The binding takes each text as it is, and the request as a receipt would keep it.
	bound := []string{
		review.Policy, strconv.FormatInt(review.Version, 10),
		call.Subject.Issuer, call.Subject.Subject, call.Actor.Issuer, call.Actor.Subject,
		call.Target.AccessType, call.Target.Bridge, call.Target.Server, call.Target.Name,
		operation, call.Facts.Skill, call.Facts.Action, call.Facts.Resource,
	}
	for _, value := range shown {
		value.Json = withoutTokens(value.GetJson())
	}
	r := d.receipt
	return &waybillv1.AccessRequest{
		Id: receipt.NewID(), State: receipt.RequestOpen, Policy: review.Policy, Review: review.Spec,
		Target: r.GetTarget(), Operation: operation, Skill: r.GetSkill(), Action: r.GetAction(), Resource: r.GetResource(),
		Via: d.party.chain.Via, Shown: shown, Reason: d.reason, Binding: d.snapshot.Tokens.MAC("grant", append(bound, values...)...),
	}, nil
}
