package mcp_test

import (
	"net/http"
	"testing"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

func TestARevocationCutsACallThatIsBeingAnswered(t *testing.T) {
	f := start(t, events(data(notification("notifications/progress", `{"progressToken":1,"progress":1}`)), true))
	call := f.open(http.MethodPost, f.dana, callEcho)
	call.next()
	call.wantAllowed()

	f.rig.Revoke(&waybillv1.RevokeRequest{Provider: "corp", Subjects: []string{"dana"}})
	wantIn(t, string(call.next().Data), `"id":7`, "revoked", "may have run")
	call.wantEnd()
	want(t, "the result's reason", call.result().GetReason(), string(receipt.Revoked))
	f.post(f.dana, callEcho).wantRefused(http.StatusOK, -31403, receipt.Revoked)
}
