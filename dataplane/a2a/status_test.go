package a2a_test

import (
	"io"
	"net/http"
	"testing"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

func TestAnInvalidAgentResponseHasTheStatusThatA2AGivesIt(t *testing.T) {
	f := setUp(t)
	f.agent.answerWith(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, "{")
	})
	got := f.do("POST", "/message:send", message("hello", ""))
	f.wantText(got.text, `"code":500`, "INVALID_AGENT_RESPONSE")
	if result := f.Result(f.LastReceipt().GetId()); got.StatusCode != http.StatusInternalServerError || result.GetReason() != string(receipt.UpstreamInvalid) {
		t.Errorf("got %d, and the result is %v", got.StatusCode, result)
	}
}
