package controlplane_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
)

func (h *harness) activity() api.ActivityServiceClient {
	return api.NewActivityServiceClient(apiclient.At(h.client(controlplane.AdminTokenFile), h.url))
}

// toolCalls commits calls by one actor to one tool, in one batch.
func (h *harness) toolCalls(count int, actor, tool, outcome string) {
	var batch []*waybillv1.Submission
	for version := h.version(); len(batch) < count; {
		call := h.allow(version)
		call.Outcome, call.Actor = outcome, &waybillv1.Principal{Issuer: "https://cluster.example.com", Subject: actor}
		call.Target = &waybillv1.Target{AccessType: "tool", Server: "tickets", Name: tool}
		batch = append(batch, submission(call))
	}
	h.commit(batch...)
}

func TestEachPeriodCountsWhatAListingOfItFinds(t *testing.T) {
	t.Parallel()
	h := start(t)
	for i := range 6 {
		h.toolCalls(i+1, "triage", "get", receipt.Allow)
		h.toolCalls(2, "nightly", "close", receipt.Deny)
		h.ahead.Add(int64(time.Duration(i) * 47 * time.Minute))
	}
	for _, test := range []struct {
		filter *waybillv1.ReceiptFilter
		total  int64
	}{
		{&waybillv1.ReceiptFilter{}, 33},
		{&waybillv1.ReceiptFilter{Actor: "nightly"}, 12},
		{&waybillv1.ReceiptFilter{Outcome: receipt.Allow}, 21},
		{&waybillv1.ReceiptFilter{Since: timestamppb.New(h.now().Add(-5 * time.Hour))}, 8},
		{&waybillv1.ReceiptFilter{Since: timestamppb.New(time.Unix(0, 0)), Until: timestamppb.New(h.now().Add(-5 * time.Hour))}, 25},
		{&waybillv1.ReceiptFilter{Since: timestamppb.New(h.now().Add(time.Hour))}, 0},
	} {
		counted := must.Get(h.activity().CountDecisions(t.Context(), &waybillv1.CountDecisionsRequest{Filter: test.filter}))
		if coverage := counted.GetCoverage(); coverage.GetReceipts() != test.total || coverage.GetCutoffTime() != nil || len(counted.GetPeriods()) > 41 {
			t.Errorf("%v: %v in %d periods, want all %d", test.filter, coverage, len(counted.GetPeriods()), test.total)
		}
		for _, period := range counted.GetPeriods() {
			test.filter.Since, test.filter.Until = period.GetStartTime(), period.GetStopTime()
			listed := map[string]int64{}
			for _, decision := range h.list(test.filter) {
				listed[decision.GetReceipt().GetOutcome()]++
			}
			if listed[receipt.Allow] != period.GetAllowed() || listed[receipt.Deny] != period.GetDenied() {
				t.Errorf("counted %v, and listed %v", period, listed)
			}
		}
	}
}

func TestTheMapSaysHowFarBackItRead(t *testing.T) {
	t.Parallel()
	h := start(t)
	h.toolCalls(3, "nightly", "close", receipt.Deny)
	h.ahead.Add(int64(time.Minute))
	h.toolCalls(499, "triage", "get", receipt.Allow)
	h.toolCalls(1, "triage", "get", receipt.Deny)
	oldest := h.list(&waybillv1.ReceiptFilter{Actor: "nightly"})[0].GetCommitTime()

	for limit, want := range map[time.Duration][]string{
		time.Minute:     {"nightly close 0 3", "triage get 499 1"},
		time.Nanosecond: {"triage get 499 1"},
	} {
		mapped := must.Get(h.activity().MapCalls(t.Context(), &waybillv1.MapCallsRequest{TimeLimit: durationpb.New(limit)}))
		var got []string
		for _, edge := range mapped.GetEdges() {
			got = append(got, fmt.Sprintf("%s %s %d %d", edge.GetActor().GetSubject(), edge.GetTarget().GetName(), edge.GetAllowed(), edge.GetDenied()))
		}
		cutoff := mapped.GetCoverage().GetCutoffTime()
		if cut := len(want) == 1; !slices.Equal(got, want) || cut != (cutoff != nil) || cut && !cutoff.AsTime().Equal(oldest.AsTime()) {
			t.Errorf("within %v: %q with %v, want %q", limit, got, mapped.GetCoverage(), want)
		}
	}
}
