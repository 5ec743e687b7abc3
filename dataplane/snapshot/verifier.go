package snapshot

import (
	"sync"

	"golang.org/x/mod/sumdb/note"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A keptVerifier remembers the latest good signatures. All the calls of one commit
// share a checkpoint, and a guard may ask about each several times.
type keptVerifier struct {
	note.Verifier
	mu sync.Mutex
	// good holds hashes of a text and its signature, each at its first byte.
	good [256][32]byte
}

func (v *keptVerifier) Verify(text, signature []byte) bool {
	hash := receipt.HashParts("signed", string(text), string(signature))
	v.mu.Lock()
	known := v.good[hash[0]] == hash
	v.mu.Unlock()
	if !known && !v.Verifier.Verify(text, signature) {
		return false
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.good[hash[0]] = hash
	return true
}
