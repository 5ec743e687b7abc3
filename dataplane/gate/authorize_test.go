package gate

import (
	"cmp"
	"crypto/rand"
	"testing"
	"time"

	signednote "golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
	"google.golang.org/protobuf/proto"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

func TestAnotherGatewaysReceiptInTheSameLogProvesNoHop(t *testing.T) {
	private, public, keyErr := signednote.GenerateKey(rand.Reader, "log")
	signer, signerErr := signednote.NewSigner(private)
	verifier, verifierErr := signednote.NewVerifier(public)
	encoded, encodeErr := proto.Marshal(&waybillv1.Receipt{
		Gateway: "east", Outcome: receipt.Allow, Dispatch: &waybillv1.Dispatch{SessionTokenHash: receipt.Hash("session")},
	})
	entry := receipt.AppendEntry(nil, 0, time.Now(), receipt.ReceiptRecord, encoded)
	checkpoint, signErr := receipt.SignCheckpoint(tlog.Tree{N: 1, Hash: tlog.RecordHash(entry)}, signer)
	proof, proofErr := receipt.EncodeProof(&waybillv1.Proof{Entry: entry, Checkpoint: checkpoint})
	if err := cmp.Or(keyErr, signerErr, verifierErr, encodeErr, signErr, proofErr); err != nil {
		t.Fatal(err)
	}
	at := func(gateway string) error {
		_, err := provenHop(&snapshot.Snapshot{Gateway: &waybillv1.Gateway{Name: gateway}, LogVerifier: verifier}, "session", proof)
		return err
	}
	if err := at("east"); err != nil {
		t.Errorf("its own gateway refused it: %v", err)
	}
	if err := at("west"); err == nil || receipt.AsRefusal(err, receipt.InternalError).Reason != receipt.InvalidToken {
		t.Errorf("another gateway answered %v", err)
	}
}
