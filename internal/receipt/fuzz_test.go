package receipt_test

import (
	"encoding/base64"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

func FuzzOnlyWhatWasSignedIsProved(f *testing.F) {
	private, public, _ := note.GenerateKey(rand.NewChaCha8([32]byte{}), "log")
	signer, _ := note.NewSigner(private)
	key, _ := note.NewVerifier(public)
	leaf, sibling := receipt.AppendEntry(nil, 1, time.Unix(1, 2), receipt.ReceiptRecord, nil), tlog.RecordHash(nil)
	tree := tlog.Tree{N: 2, Hash: tlog.NodeHash(sibling, tlog.RecordHash(leaf))}
	checkpoint, _ := receipt.SignCheckpoint(tree, signer)
	encoded, _ := proto.Marshal(&waybillv1.Proof{Entry: leaf, Path: sibling[:], Checkpoint: checkpoint})
	f.Add(encoded, int64(1), int64(2))
	f.Add([]byte(checkpoint), int64(0), int64(0))

	f.Fuzz(func(t *testing.T, data []byte, index, nanos int64) {
		if opened, err := receipt.OpenCheckpoint(string(data), key); err == nil && opened != tree {
			t.Fatalf("%q opened as %v", data, opened)
		}
		if proof, err := receipt.DecodeProof(base64.RawURLEncoding.EncodeToString(data)); err == nil {
			if _, err := receipt.VerifyProof(proof, key); err == nil && string(proof.GetEntry()) != string(leaf) {
				t.Fatalf("%v was proved", proof)
			}
		}

		at, entry := time.Unix(0, nanos), new(waybillv1.Entry)
		written := receipt.AppendEntry(nil, index, at, receipt.ResultRecord, data)
		if receipt.RecordOf(written) != receipt.ResultRecord || !receipt.IsAt(written, index, at) || receipt.IsAt(written, index+1, at) {
			t.Fatalf("%x does not read back", written)
		}
		if proto.Unmarshal(written, entry) == nil && (entry.GetIndex() != index || !entry.GetCommitTime().AsTime().Equal(at)) {
			t.Fatalf("protobuf reads %x as %v", written, entry)
		}
	})
}
