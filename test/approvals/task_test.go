package approvals

import (
	"testing"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

func TestAGrantCoversTheInputToItsTaskAndIsNotGivenBackForIt(t *testing.T) {
	w := newWorld(t)
	w.review("second-look", "show: [arguments.id]")
	const arguments = `{"id":1,"op":"close","asTask":true}`
	grant := w.approve(w.held(w.call(w.dana, arguments)))
	w.expect(receipt.Allowed, w.call(w.dana, arguments))

	// The server answers this with input_required.
	const update = `{"jsonrpc":"2.0","id":1,"method":"tasks/update","params":{"taskId":"t1","inputResponses":{"confirm":{}}}}`
	for range 2 {
		fed := w.expect(receipt.Allowed, w.post(w.dana, "/mcp/tickets", update, "Mcp-Protocol-Version: 2026-07-28"))
		w.want("the grant", fed.GetGrants()[0].GetId(), grant)
	}
	w.held(w.call(w.dana, arguments))
}
