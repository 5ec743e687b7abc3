package controlplane

import (
	"context"
	"fmt"
	"strings"

	"github.com/waybill-gateway/waybill/controlplane/approval"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

type approvalService struct{ *Controller }

func (s approvalService) ListAccessRequests(ctx context.Context, request *waybillv1.ListAccessRequestsRequest) (*waybillv1.ListAccessRequestsResponse, error) {
	var after string
	if err := readPageToken(request.GetPageToken(), &after); err != nil {
		return nil, err
	}
	page, size := new(waybillv1.ListAccessRequestsResponse), pageSize(request.GetPageSize())
	err := approval.List(ctx, s.db.Reader, s.now(), request.GetState(), after, func(r *waybillv1.AccessRequest) bool {
		switch {
		case !maySee(ctx, r), request.GetForCaller() && whyNotApprover(ctx, r) != "":
		case len(page.GetRequests()) == size:
			page.NextPageToken = pageToken(page.GetRequests()[size-1].GetId())
			return false
		default:
			page.Requests = append(page.Requests, r)
		}
		return true
	})
	return page, err
}

func (s approvalService) GetAccessRequest(ctx context.Context, request *waybillv1.GetAccessRequestRequest) (*waybillv1.GetAccessRequestResponse, error) {
	r, err := s.find(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	if !maySee(ctx, r) {
		return nil, permissionDenied("%s is not among the approvers of request %s", author(ctx), r.GetId())
	}
	return &waybillv1.GetAccessRequestResponse{Request: r, NotApprover: whyNotApprover(ctx, r)}, nil
}

func (s approvalService) AnswerAccessRequest(ctx context.Context, request *waybillv1.AnswerAccessRequestRequest) (*waybillv1.AnswerAccessRequestResponse, error) {
	r, err := s.find(ctx, request.GetId())
	if err == nil {
		err = checkApprover(ctx, r)
	}
	if err == nil {
		r, err = s.answer(ctx, r, request.GetAnswer(), request.GetComment())
	}
	return &waybillv1.AnswerAccessRequestResponse{Request: r}, err
}

func (s approvalService) DeleteGrant(ctx context.Context, request *waybillv1.DeleteGrantRequest) (*waybillv1.DeleteGrantResponse, error) {
	r, err := s.find(ctx, request.GetId())
	if err == nil && !holds(ctx, admin) {
		err = checkApprover(ctx, r)
	}
	if err == nil {
		_, err = s.answer(ctx, r, approval.Deleted, "")
	}
	return &waybillv1.DeleteGrantResponse{}, err
}

func (s approvalService) find(ctx context.Context, id string) (*waybillv1.AccessRequest, error) {
	return approval.Get(ctx, s.db.Reader, s.now(), strings.ToLower(id))
}

func (s approvalService) answer(ctx context.Context, r *waybillv1.AccessRequest, action, comment string) (*waybillv1.AccessRequest, error) {
	return s.log.Answer(ctx, visitOf(ctx).version, &waybillv1.Answer{
		Id: receipt.NewID(), Author: author(ctx), Action: action, Comment: comment,
		RequestId: r.GetId(), ReceiptId: r.GetReceiptId(), Policy: r.GetPolicy(), Chain: r.GetChain(),
		Target: r.GetTarget(), Operation: r.GetOperation(), Skill: r.GetSkill(), CallAction: r.GetAction(), Resource: r.GetResource(),
	}, named(caller(ctx)))
}

func maySee(ctx context.Context, r *waybillv1.AccessRequest) bool {
	return holds(ctx, auditor) || caller(ctx).Kind == chain.Person && policy.Matches(r.GetReview().GetApprovers(), caller(ctx))
}

func checkApprover(ctx context.Context, r *waybillv1.AccessRequest) error {
	if why := whyNotApprover(ctx, r); why != "" {
		return permissionDenied("%s", why)
	}
	return nil
}

// whyNotApprover is empty only for a second person whom the review names. A
// request's review cannot be out of date, because a change to it voids the request.
func whyNotApprover(ctx context.Context, r *waybillv1.AccessRequest) string {
	switch approver := caller(ctx); {
	case approver == nil:
		return fmt.Sprintf("only a person can answer request %s, and %s is a token", r.GetId(), author(ctx))
	case approver.Kind != chain.Person:
		return fmt.Sprintf("only a person can answer request %s, and %s is an agent", r.GetId(), author(ctx))
	case receipt.InChain(named(approver), r.GetChain()):
		return fmt.Sprintf("%s is in the chain that made request %s, or shares a name with someone who is, so another person must answer it", author(ctx), r.GetId())
	case !policy.Matches(r.GetReview().GetApprovers(), approver):
		return fmt.Sprintf("%s is not among the approvers of request %s", author(ctx), r.GetId())
	}
	return ""
}

// named returns a principal as the log names it.
func named(p *chain.Principal) *waybillv1.Principal {
	if p == nil {
		return nil
	}
	return &waybillv1.Principal{Issuer: p.Issuer, Subject: p.Subject, Display: p.Display}
}
