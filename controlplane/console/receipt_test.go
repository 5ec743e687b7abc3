package console

import (
	"crypto/rand"
	"testing"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

func TestOnlyAProofOfTheReceiptShownIsCalledVerified(t *testing.T) {
	private, key, _ := note.GenerateKey(rand.Reader, "log")
	_, otherKey, _ := note.GenerateKey(rand.Reader, "log")
	signer, _ := note.NewSigner(private)
	logged, other := &waybillv1.Receipt{Outcome: receipt.Deny}, &waybillv1.Receipt{Outcome: receipt.Allow}
	leaf := func(r *waybillv1.Receipt) []byte {
		encoded, _ := proto.Marshal(&waybillv1.Entry{Record: &waybillv1.Entry_Receipt{Receipt: r}})
		return encoded
	}
	checkpoint, _ := receipt.SignCheckpoint(tlog.Tree{N: 1, Hash: tlog.RecordHash(leaf(logged))}, signer)
	for name, test := range map[string]struct {
		shown, proved *waybillv1.Receipt
		key           string
	}{
		"sound": {logged, logged, key}, "another key": {logged, logged, otherKey},
		"another receipt": {other, logged, key}, "an altered entry": {other, other, key},
	} {
		found := &waybillv1.GetReceiptResponse{Decision: &waybillv1.Decision{Receipt: test.shown}, Proof: &waybillv1.Proof{Entry: leaf(test.proved), Checkpoint: checkpoint}}
		if got := checkInclusion(found, test.key); (got.Failure == nil) != (name == "sound") {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
