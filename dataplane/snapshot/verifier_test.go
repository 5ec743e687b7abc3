package snapshot

import (
	"crypto/rand"
	"testing"

	"golang.org/x/mod/sumdb/note"

	"github.com/waybill-gateway/waybill/test/must"
)

func TestARememberedSignatureVouchesForNothingElse(t *testing.T) {
	private, public, err := note.GenerateKey(rand.Reader, "log")
	must.Do(err)
	verifier := &keptVerifier{Verifier: must.Get(note.NewVerifier(public))}
	text := []byte("log\n7\n")
	signature := must.Get(must.Get(note.NewSigner(private)).Sign(text))
	for range 2 {
		if !verifier.Verify(text, signature) {
			t.Error("a good signature was refused")
		}
		if verifier.Verify([]byte("log\n8\n"), signature) || verifier.Verify(text, make([]byte, len(signature))) || verifier.Verify(append(text, signature[0]), signature[1:]) {
			t.Error("a bad signature was accepted")
		}
	}
}
