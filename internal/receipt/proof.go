package receipt

import (
	"encoding/base64"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// MaxProofBytes limits the value of ProofHeader.
const MaxProofBytes = 4096

const (
	// MaxBytes is a receipt's room in a proof. The rest is for a checkpoint, framing and
	// 26 hashes. A new entry's path has about half as many as the log's size has bits.
	MaxBytes = MaxProofBytes/4*3 - 240 - 26*tlog.HashSize
	// maxEntryBytes limits what a deflated entry may grow to.
	maxEntryBytes = 16 << 10
	// entryFraming is the most that an entry adds to its record.
	entryFraming = 64
)

// FitsProof reports whether an encoded receipt can be dispatched.
func FitsProof(encoded []byte) bool {
	return len(encoded) <= MaxBytes || len(encoded) <= maxEntryBytes-entryFraming && len(deflate(encoded)) <= MaxBytes
}

// AppendProof appends proof as the value of ProofHeader. Its entry is deflated only
// if it must be, which a deep chain's repeated issuers or a long URI can bring about.
func AppendProof(dst []byte, proof *waybillv1.Proof) ([]byte, error) {
	scratch := proofScratch.Get().(*[MaxProofBytes]byte)
	defer proofScratch.Put(scratch)
	encoded, err := proto.MarshalOptions{}.MarshalAppend(scratch[:0], proof)
	if err == nil && base64.RawURLEncoding.EncodedLen(len(encoded)) > MaxProofBytes {
		encoded, err = proto.Marshal(&waybillv1.Proof{DeflatedEntry: deflate(proof.GetEntry()), Path: proof.GetPath(), Checkpoint: proof.GetCheckpoint()})
	}
	if err != nil {
		return nil, err
	}
	if base64.RawURLEncoding.EncodedLen(len(encoded)) > MaxProofBytes {
		return nil, Refuse(ProofTooLarge, "the proof is over %d bytes", MaxProofBytes)
	}
	return base64.RawURLEncoding.AppendEncode(dst, encoded), nil
}

var proofScratch = sync.Pool{New: func() any { return new([MaxProofBytes]byte) }}

// EncodeProof returns proof as the value of ProofHeader.
func EncodeProof(proof *waybillv1.Proof) (string, error) {
	header, err := AppendProof(nil, proof)
	return string(header), err
}

// DecodeProof reads the value of ProofHeader. It proves nothing until VerifyProof.
func DecodeProof(header string) (*waybillv1.Proof, error) {
	if header == "" || len(header) > MaxProofBytes {
		return nil, fmt.Errorf("proof is missing or over %d bytes", MaxProofBytes)
	}
	encoded, err := base64.RawURLEncoding.DecodeString(header)
	if err != nil {
		return nil, fmt.Errorf("malformed proof: %w", err)
	}
	proof := new(waybillv1.Proof)
	if err = proto.Unmarshal(encoded, proof); err == nil && len(proof.GetDeflatedEntry()) > 0 {
		proof.Entry, err = inflate(proof.GetDeflatedEntry())
		proof.DeflatedEntry = nil
	}
	if err != nil {
		return nil, fmt.Errorf("malformed proof: %w", err)
	}
	return proof, nil
}

// VerifyProof returns the entry that proof shows to be in the log that key signs.
func VerifyProof(proof *waybillv1.Proof, key note.Verifier) (*waybillv1.Entry, error) {
	tree, err := OpenCheckpoint(proof.GetCheckpoint(), key)
	if err != nil {
		return nil, err
	}
	entry := new(waybillv1.Entry)
	if err := proto.Unmarshal(proof.GetEntry(), entry); err != nil {
		return nil, fmt.Errorf("malformed entry: %w", err)
	}
	if len(proof.GetPath())%tlog.HashSize != 0 {
		return nil, errors.New("malformed audit path")
	}
	if err := tlog.CheckRecord(SplitHashes(proof.GetPath()), tree.N, tree.Hash, entry.GetIndex(), tlog.RecordHash(proof.GetEntry())); err != nil {
		return nil, fmt.Errorf("entry is not in the log: %w", err)
	}
	return entry, nil
}
