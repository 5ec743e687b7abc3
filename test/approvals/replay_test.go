package approvals

import (
	"fmt"
	"testing"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

func TestReplayOfAGuardedAgentsRealReceipts(t *testing.T) {
	w := newWorld(t)
	w.expect(receipt.Allowed, w.send(w.dana))
	w.want("read", w.authorize("read", "incident/4711").GetOutcome(), receipt.Allow)
	w.want("close", w.authorize("close", "incident/4711").GetOutcome(), receipt.Allow)

	for scope, want := range map[string]string{
		`skills: [read, close]`:              "0 flipped, 0 untold",
		`skills: [read]`:                     "1 flipped, 0 untold",
		`resources: [incident/1]`:            "2 flipped, 0 untold",
		`when: "operation == 'SendMessage'"`: "0 flipped, 2 untold",
	} {
		documents, err := manifest.Parse("", fmt.Appendf(nil, `{kind: Policy, name: agents, effect: allow, %s, %s, %s}`, anyone, agents, scope))
		w.must(err)
		policies := api.NewPolicyServiceClient(apiclient.At(w.Admin, w.ControllerURL))
		request := &waybillv1.ReplayReceiptsRequest{Proposal: &waybillv1.Proposal{Resources: manifest.Resources(documents)}}
		var got string
		for report, err := range apiclient.Messages(policies.ReplayReceipts(t.Context(), request)) {
			w.must(err)
			got = fmt.Sprintf("%d flipped, %d untold", report.GetFlipped(), report.GetUntold())
		}
		w.want(scope, got, want)
	}
}
