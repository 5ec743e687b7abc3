package receipt_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

func TestEveryReasonIsDocumentedWithItsStatus(t *testing.T) {
	source, _ := os.ReadFile("reason.go")
	manual, _ := os.ReadFile("../../docs/receipts.md")
	declared := regexp.MustCompile(`Reason = "(\w+)"`).FindAllStringSubmatch(string(source), -1)
	if len(declared) == 0 {
		t.Fatal("found no reasons")
	}
	for _, match := range declared {
		reason := receipt.Reason(match[1])
		row := fmt.Sprintf("| `%s` | %d |", reason, reason.HTTPStatus())
		if reason == receipt.Allowed || reason == receipt.CallerLeft {
			row = fmt.Sprintf("| `%s` | |", reason)
		}
		if !strings.Contains(string(manual), row) {
			t.Errorf("docs/receipts.md has no row that starts %s", row)
		}
	}
}
