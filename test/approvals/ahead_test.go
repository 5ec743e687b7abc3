package approvals

import (
	"net/http"
	"testing"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/waybill-gateway/waybill/controlplane/approval"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

const (
	closing  = `"target":{"accessType":"tool","server":"tickets","name":"close"},"arguments":{"id":4711,"note":"n"},"reason":"it is fixed"`
	incident = `"target":{"accessType":"agent","bridge":"ops","name":"incident"},"message":{"text":"hi"},"skill":"close","resource":"incident/4711","reason":"it is fixed"`
)

func (w *world) tryAsking(token, members string) (*waybillv1.RequestAccessResponse, error) {
	request := new(waybillv1.RequestAccessRequest)
	if err := protojson.Unmarshal([]byte("{"+members+"}"), request); err != nil {
		return nil, err
	}
	return api.NewGrantServiceClient(apiclient.At(http.DefaultClient, w.URL, bearing(token))).RequestAccess(w.t.Context(), request)
}

func (w *world) ask(token, members, wantState string) string {
	w.t.Helper()
	answer, err := w.tryAsking(token, members)
	w.must(err)
	w.want("state", answer.GetState(), wantState)
	return answer.GetRequestId()
}

func TestAskingAheadWaitsForTheAnswerAndSpendsNothing(t *testing.T) {
	w := newWorld(t)
	w.ask(w.dana, closing, "approved")
	w.review("second-look", "show: [note]")
	answered := make(chan string)
	go func() {
		answer, _ := w.tryAsking(w.dana, closing+`,"waitSeconds":25`)
		answered <- answer.GetState()
	}()
	rig.Eventually(t, "the request", func() bool { return len(w.list("", "open")) == 1 })
	request := w.list("", "open")[0]
	w.want("request", []string{request.GetReason(), w.Decision(request.GetReceiptId()).GetReceipt().GetOperation()}, []string{"it is fixed", receipt.RequestAccess})
	w.approve(request.GetId())
	w.want("answer", <-answered, "approved")
	w.ask(w.dana, closing, "approved")
	w.want("calls that ran", w.ran.Load(), 0)
	w.expect(receipt.Allowed, w.call(w.dana, `{"id":4711,"note":"n"}`))
}

func TestAskingJoinsARefusedCallsRequestAndLearnsHowItEnded(t *testing.T) {
	w := newWorld(t)
	w.review("second-look", "")
	id := w.held(w.call(w.dana, `{"id":4711,"note":"n"}`))
	w.want("joined", []string{w.ask(w.dana, closing, "open"), w.request(id).GetReason()}, []string{id, "it is fixed"})
	w.Advance(approval.OpenFor)
	dana := w.PersonToken("dana")
	w.ask(dana, closing+`,"requestId":"`+id+`"`, "expired")
	w.want("open", len(w.list("", "open")), 0)
	w.must(w.answer(w.AdminJWT("lee", "leads"), w.ask(dana, closing, "open"), "denied"))
	w.ask(dana, closing, "denied")
}

func TestAskingAheadOfAGuardedAgent(t *testing.T) {
	w := newWorld(t)
	w.Apply(`{kind: Policy, name: messages, effect: review, %s, %s, review: {%s}}`, anyone, agents, leads)
	w.Apply(`{kind: Policy, name: closing, effect: review, %s, %s, skills: [close], review: {%s}}`, anyone, agents, leads)
	w.approve(w.ask(w.dana, incident, "open"))
	w.approve(w.ask(w.dana, incident, "open"))
	w.ask(w.dana, incident, "approved")
	w.expect(receipt.Allowed, w.send(w.dana))
	w.want("the guard's answer", w.authorize("close", "incident/4711").GetOutcome(), receipt.Allow)
}

func TestAskingForWhatNoApprovalAllows(t *testing.T) {
	w := newWorld(t)
	w.review("second-look", "")
	w.Delete("Policy", "tools")
	for _, c := range []struct {
		token, members string
		want           connect.Code
	}{
		{w.dana, closing, connect.CodePermissionDenied},
		{w.PersonJWT("dana"), closing, connect.CodeUnauthenticated},
		{w.dana, closing + `,"skill":"close"`, connect.CodeInvalidArgument},
		{w.dana, `"target":{"accessType":"tool","server":"tickets","name":"close"}`, connect.CodeInvalidArgument},
		{w.dana, `"reason":"why"`, connect.CodeInvalidArgument},
	} {
		before := w.LastReceipt().GetId()
		_, err := w.tryAsking(c.token, c.members)
		w.want(c.members, []any{connect.CodeOf(err), w.LastReceipt().GetId() != before}, []any{c.want, true})
	}
	w.want("requests", len(w.list("", "")), 0)
}
