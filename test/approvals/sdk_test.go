package approvals

import (
	"context"
	"errors"
	"testing"

	"github.com/waybill-gateway/waybill/internal/receipt"
	waybill "github.com/waybill-gateway/waybill/sdk/go"
	"github.com/waybill-gateway/waybill/test/rig"
)

func TestTheGoSDKAsksAndWaitsInOneCall(t *testing.T) {
	w := newWorld(t)
	w.review("second-look", "show: [id]")
	source := waybill.TokenClient{GatewayURL: w.URL + "/"}.Source(func(context.Context) (string, error) { return w.PersonJWT("dana"), nil }, nil)
	access := waybill.Access{Reason: "it is fixed", AccessType: "tool", Server: "tickets", Name: "close", Arguments: map[string]int{"id": 4711}}
	answered := func(answer string) error {
		done := make(chan error)
		go func() { done <- source.RequestAccess(t.Context(), access) }()
		rig.Eventually(t, "the request", func() bool { return len(w.list("", "open")) == 1 })
		w.must(w.answer(w.AdminJWT("lee", "leads"), w.list("", "open")[0].GetId(), answer))
		return <-done
	}
	w.must(answered("approved"))
	w.expect(receipt.Allowed, w.call(w.dana, first))
	if refusal, ok := errors.AsType[*waybill.NotApprovedError](answered("denied")); !ok || refusal.State != "denied" {
		t.Errorf("a denial gave %v", refusal)
	}
	if err := (&waybill.Actor{GatewayURL: w.URL}).RequestAccess(t.Context(), access); !errors.Is(err, waybill.ErrNotDelegated) {
		t.Errorf("an actor with no chain got %v", err)
	}
}
