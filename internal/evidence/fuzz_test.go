package evidence

import (
	"bytes"
	"encoding/json"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

func FuzzAnyLeafIsALineOfJSONThatReadsBack(f *testing.F) {
	record, _ := proto.Marshal(&waybillv1.Receipt{Id: "a\n\u202e\"", PolicyVersion: 3, Chain: []*waybillv1.Principal{{Subject: "dana"}, {Subject: "triage"}}})
	f.Add(receipt.AppendEntry(nil, 7, time.Unix(1, 2), receipt.ReceiptRecord, record))
	resource, _ := proto.Marshal(&waybillv1.Policy{Name: "p", Subject: &waybillv1.PrincipalMatcher{Claims: map[string]string{"a": "b"}}})
	f.Add(resource)
	f.Fuzz(func(t *testing.T, leaf []byte) {
		stored, again := &waybillv1.StoredEntry{Entry: leaf}, new(waybillv1.StoredEntry)
		var read reading
		read.read(stored, true)
		line := appendEntryLine(nil, stored, "")
		if readEntryLine(line, nil, again); !bytes.Equal(again.GetEntry(), leaf) {
			t.Fatalf("%s reads back as %x", line, again.GetEntry())
		}
		if entry := new(waybillv1.Entry); proto.Unmarshal(leaf, entry) == nil && entry.GetIndex() != 0 && !json.Valid(line) {
			t.Fatalf("%s is not JSON", line)
		}
		if body, ok := readResourceLine(appendResourceLine(nil, leaf)); len(leaf) > 0 && (!ok || !bytes.Equal(body, leaf)) {
			t.Fatalf("the resource %x reads back as %x", leaf, body)
		}
	})
}
