package controlplane_test

import (
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
)

// responderReads logs a call that the policy "reading" allowed at a version.
func (h *harness) responderReads(version int64) *waybillv1.Receipt {
	call := h.allow(version)
	call.Basis, call.FactsSource, call.ChainEndTime = receipt.BasisFull, receipt.FromRequest, timestamppb.New(h.now().Add(time.Hour))
	call.Policies = []*waybillv1.PolicyVerdict{{Name: "reading", Verdict: "allow"}}
	claims := must.Get(structpb.NewStruct(map[string]any{"sub": "dana", "groups": []any{"responders"}}))
	attributes := &waybillv1.Attributes{Subject: &waybillv1.PrincipalAttributes{Provider: "corp", ProviderCreated: 2, Claims: claims}}
	attributes.ChainBeginTime = call.GetTime()
	h.commit(submission(call, must.Get(proto.Marshal(attributes))...))
	return call
}

func TestAReceiptIsExplainedByThePoliciesOfItsVersion(t *testing.T) {
	t.Parallel()
	h := start(t)
	call := h.responderReads(h.apply(corp, tickets, reading))
	for _, change := range []string{reading, with(reading, "responders", "admins")} {
		h.apply(change)
		explained := must.Get(h.policies.ExplainReceipt(t.Context(), &waybillv1.ExplainReceiptRequest{Id: call.GetId()})).GetExplanation()
		if explained.GetOutcome() != receipt.Allow || explained.GetPolicies()[0].GetPolicy().GetSubject().GetGroups()[0] != "responders" {
			t.Errorf("explained as %v", explained)
		}
	}
}

func TestAProposalIsTriedButNeverApplied(t *testing.T) {
	t.Parallel()
	h := start(t)
	version := h.apply(corp, tickets, reading)
	h.responderReads(version)
	newest := h.responderReads(version)
	narrower := &waybillv1.Proposal{Resources: parse(with(reading, "responders", "admins"))}

	var report *waybillv1.ReplayReceiptsResponse
	for newer, err := range apiclient.Messages(h.policies.ReplayReceipts(t.Context(), &waybillv1.ReplayReceiptsRequest{Proposal: narrower})) {
		report = must.Get(newer, err)
	}
	if report.GetFlipped() != 2 || report.GetGroups()[0].GetExampleReceiptId() != newest.GetId() {
		t.Errorf("replayed as %v", report)
	}

	check := func(proposal *waybillv1.Proposal, provider string) (*waybillv1.CheckCallsResponse, error) {
		subject := &waybillv1.DescribedPrincipal{Provider: provider, Subject: "dana", Groups: []string{"responders"}}
		return h.policies.CheckCalls(t.Context(), &waybillv1.CheckCallsRequest{Proposal: proposal, Calls: []*waybillv1.DescribedCall{{Subject: subject, Target: newest.GetTarget()}}})
	}
	for proposal, want := range map[*waybillv1.Proposal]string{narrower: receipt.Deny, nil: receipt.Allow} {
		if got := must.Get(check(proposal, "corp")).GetExplanations()[0]; got.GetOutcome() != want {
			t.Errorf("under %v: %v", proposal, got)
		}
	}
	_, err := check(nil, "missing")
	h.wantCode(err, connect.CodeInvalidArgument, "calls[0]")
	_, err = check(&waybillv1.Proposal{Resources: parse(reading), Prune: true}, "corp")
	h.wantCode(err, connect.CodeInvalidArgument, "would be deleted")
	if h.version() != version {
		t.Error("a proposal changed the configuration")
	}
}
