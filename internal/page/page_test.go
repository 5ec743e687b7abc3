package page_test

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/internal/page"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

func TestAPageAllowsOnlyItsOwnStyle(t *testing.T) {
	w := httptest.NewRecorder()
	page.Message(w, 200, "<b>title", "<script>text")
	body, policy := w.Body.String(), w.Header().Get("Content-Security-Policy")
	if strings.Contains(body, "<b>") || strings.Contains(body, "<script>") || !strings.Contains(body, "&lt;script&gt;text") {
		t.Errorf("text became markup:\n%s", body)
	}
	sum := sha256.Sum256([]byte(regexp.MustCompile(`(?s)<style>(.+)</style>`).FindStringSubmatch(body)[1]))
	for _, want := range []string{"default-src 'none'", "frame-ancestors 'none'", base64.StdEncoding.EncodeToString(sum[:])} {
		if !strings.Contains(policy, want) {
			t.Errorf("the policy %q lacks %q", policy, want)
		}
	}
}

func TestOnlyARefusalIsShown(t *testing.T) {
	w := httptest.NewRecorder()
	page.Refusal(w, "No", &receipt.Refusal{Reason: receipt.InvalidToken, Detail: "the cause", ReceiptID: "r-1"})
	if body := w.Body.String(); w.Code != 403 || !strings.Contains(body, "the cause") || !strings.Contains(body, "r-1") {
		t.Errorf("got %d:\n%s", w.Code, body)
	}
	w = httptest.NewRecorder()
	page.Refusal(w, "No", errors.New("hunter2"))
	if w.Code != 500 || strings.Contains(w.Body.String(), "hunter2") {
		t.Errorf("got %d:\n%s", w.Code, w.Body)
	}
}
