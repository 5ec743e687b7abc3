package console

import (
	"cmp"
	"strings"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

type requestsView struct {
	// Waiting are the open ones that the visitor can answer.
	Waiting, All *waybillv1.ListAccessRequestsResponse
	State        string
	States       []tab
}

func (v *visit) requests() error {
	view := requestsView{State: v.r.Form.Get("state")}
	var waitingErr, err error
	view.Waiting, waitingErr = v.api.approvals.ListAccessRequests(v.ctx,
		&waybillv1.ListAccessRequestsRequest{State: receipt.RequestOpen, ForCaller: true, PageSize: rowsPerPage})
	view.All, err = v.api.approvals.ListAccessRequests(v.ctx,
		&waybillv1.ListAccessRequestsRequest{State: view.State, PageSize: rowsPerPage, PageToken: v.r.Form.Get("page")})
	if err := cmp.Or(waitingErr, err); err != nil {
		return err
	}
	for _, state := range []string{"", receipt.RequestOpen, receipt.RequestApproved, receipt.RequestSpent, receipt.RequestDenied, receipt.RequestExpired, receipt.RequestVoid} {
		view.States = append(view.States, tab{cmp.Or(state, "all"), link("requests", "state", state), state == view.State})
	}
	return v.show("requests", "Requests", view)
}

type requestView struct {
	*waybillv1.GetAccessRequestResponse
	Route []stop
}

func (v *visit) request() error {
	found, err := v.api.approvals.GetAccessRequest(v.ctx, &waybillv1.GetAccessRequestRequest{Id: v.r.PathValue("id")})
	if err != nil {
		return err
	}
	r := found.GetRequest()
	target := stop{Name: targetText(r.GetTarget()), Kind: targetKind(r.GetTarget()), Current: true}
	return v.show("request", "Request to call "+target.Name, requestView{found, append(stopsOf(r.GetChain()), target)})
}

func (v *visit) answer() error {
	id, answer := v.r.PathValue("id"), v.r.PostForm.Get("answer")
	comment := strings.ReplaceAll(v.r.PostForm.Get("comment"), "\r\n", "\n")
	if _, err := v.api.approvals.AnswerAccessRequest(v.ctx, &waybillv1.AnswerAccessRequestRequest{Id: id, Answer: answer, Comment: comment}); err != nil {
		return err
	}
	return v.done("requests/"+id, answer)
}

func (v *visit) grants() error {
	listed, err := v.api.approvals.ListAccessRequests(v.ctx,
		&waybillv1.ListAccessRequestsRequest{State: receipt.RequestApproved, PageSize: rowsPerPage, PageToken: v.r.Form.Get("page")})
	if err != nil {
		return err
	}
	return v.show("grants", "Grants", listed)
}

func (v *visit) deleteGrant() error {
	if _, err := v.api.approvals.DeleteGrant(v.ctx, &waybillv1.DeleteGrantRequest{Id: v.r.PathValue("id")}); err != nil {
		return err
	}
	return v.done("grants", "ended")
}
