package main

import (
	"strings"
	"testing"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

func TestACallersReasonCannotPassForARow(t *testing.T) {
	var out strings.Builder
	request := &waybillv1.AccessRequest{Reason: "lost\x1b[1A" + strings.Repeat(" ", 80) + "only if  show(amount) = 5"}
	if err := printRequest(&out, request, formatTable); err != nil || !strings.Contains(out.String(), `"lost\x1b[1A only if show(amount) = 5"`) {
		t.Errorf("%v:\n%s", err, &out)
	}
}
