package evidence

import (
	"bytes"
	"crypto/sha256"
	"time"

	"golang.org/x/mod/sumdb/tlog"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// The fields that a verifier reads of every entry.
const (
	entryIndex            = 1
	entryCommitTime       = 2
	receiptPolicyVersion  = 20
	receiptAttributesHash = 31
)

// A reading is the work on one entry that needs no other, and so can be shared out.
type reading struct {
	hash                      tlog.Hash
	wellFormed, attributesFit bool

	index         int64
	committed     time.Time
	kind          receipt.Record
	policyVersion int64
	// entry is decoded only for a change, and for a receipt if that was asked for.
	entry *waybillv1.Entry
}

func (r *reading) read(stored *waybillv1.StoredEntry, decodeReceipts bool) {
	leaf, attributes := stored.GetEntry(), stored.GetAttributes()
	if len(leaf) == 0 {
		copy(r.hash[:], stored.GetLeafHash())
		r.attributesFit = len(attributes) == 0
		return
	}
	r.hash = tlog.RecordHash(leaf)

	var record, named []byte
	r.wellFormed = eachField(leaf, func(f wireField) {
		switch f.number {
		case entryIndex:
			r.index = int64(f.varint)
		case entryCommitTime:
			r.committed = timeOf(f.bytes)
		default:
			r.kind, record = receipt.Record(f.number), f.bytes
		}
	})
	if r.kind == receipt.ReceiptRecord {
		r.wellFormed = r.wellFormed && eachField(record, func(f wireField) {
			switch f.number {
			case receiptPolicyVersion:
				r.policyVersion = int64(f.varint)
			case receiptAttributesHash:
				named = f.bytes
			}
		})
	}
	if r.kind == receipt.ChangeRecord || r.kind == receipt.ReceiptRecord && decodeReceipts {
		r.entry = new(waybillv1.Entry)
		r.wellFormed = r.wellFormed && proto.Unmarshal(leaf, r.entry) == nil
	}
	if r.attributesFit = len(attributes) == 0 && len(named) == 0; !r.attributesFit {
		sum := sha256.Sum256(attributes)
		r.attributesFit = bytes.Equal(sum[:], named)
	}
}

// A wireField is one field of an encoded message.
type wireField struct {
	number protowire.Number
	varint uint64
	bytes  []byte
}

// eachField visits the fields of an encoded message in order, and reports whether
// all of it could be read. It allocates nothing.
func eachField(message []byte, visit func(wireField)) bool {
	for len(message) > 0 {
		number, kind, n := protowire.ConsumeTag(message)
		if n < 0 {
			return false
		}
		f, value := wireField{number: number}, message[n:]
		switch kind {
		case protowire.VarintType:
			f.varint, n = protowire.ConsumeVarint(value)
		case protowire.BytesType:
			f.bytes, n = protowire.ConsumeBytes(value)
		default:
			n = protowire.ConsumeFieldValue(number, kind, value)
		}
		if n < 0 {
			return false
		}
		visit(f)
		message = value[n:]
	}
	return true
}

// timeOf reads an encoded google.protobuf.Timestamp.
func timeOf(timestamp []byte) time.Time {
	var seconds, nanos int64
	eachField(timestamp, func(f wireField) {
		if f.number == 1 {
			seconds = int64(f.varint)
		} else {
			nanos = int64(f.varint)
		}
	})
	return time.Unix(seconds, nanos).UTC()
}
