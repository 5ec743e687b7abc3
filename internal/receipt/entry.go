package receipt

import (
	"bytes"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// A Record is a kind of log entry, by its field number in Entry.
type Record protowire.Number

// The kinds of log entry.
const (
	ReceiptRecord Record = 3
	ResultRecord  Record = 4
	ChangeRecord  Record = 5
	TallyRecord   Record = 6
	PruningRecord Record = 7
	RefusedRecord Record = 8
	AnswerRecord  Record = 9
	AccountRecord Record = 10
)

// Prunable reports whether pruning drops entries of this kind.
func (r Record) Prunable() bool { return r == ReceiptRecord || r == ResultRecord || r == TallyRecord }

// RecordOf returns the kind of an entry that AppendEntry wrote, which is its last field.
func RecordOf(entry []byte) (kind Record) {
	for len(entry) > 0 {
		number, _, n := protowire.ConsumeField(entry)
		if n < 0 {
			return 0
		}
		kind, entry = Record(number), entry[n:]
	}
	return kind
}

// AppendEntry appends the bytes of the Entry that holds an encoded record.
//
// The controller hashes these bytes and a replica rebuilds them for a proof. They
// are written field by field because protobuf libraries promise no stable encoding.
func AppendEntry(dst []byte, index int64, committed time.Time, kind Record, record []byte) []byte {
	dst = appendPlace(dst, index, committed)
	return protowire.AppendBytes(protowire.AppendTag(dst, protowire.Number(kind), protowire.BytesType), record)
}

// IsAt reports whether an entry that AppendEntry wrote has an index and a commit time.
func IsAt(entry []byte, index int64, committed time.Time) bool {
	var scratch [40]byte
	return bytes.HasPrefix(entry, appendPlace(scratch[:0], index, committed))
}

func appendPlace(dst []byte, index int64, committed time.Time) []byte {
	var scratch [2 * (1 + 10)]byte
	timestamp := appendNumber(scratch[:0], 1, committed.Unix())
	timestamp = appendNumber(timestamp, 2, int64(committed.Nanosecond()))

	dst = appendNumber(dst, 1, index)
	return protowire.AppendBytes(protowire.AppendTag(dst, 2, protowire.BytesType), timestamp)
}

func appendNumber(dst []byte, field protowire.Number, value int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(dst, field, protowire.VarintType), uint64(value))
}
