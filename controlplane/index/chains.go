package index

import (
	"cmp"
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
)

// chains hold a tail's search keys. Keys whose hashes begin alike form one chain,
// newest first, so adding a key compares nothing. A map cost several times as much.
type chains struct {
	// newest holds each chain's last posting, counted from 1.
	newest   []uint32
	postings []posting
}

// A posting says that the entry at an offset has a term with a hash.
type posting struct {
	hash    uint64
	earlier uint32
	offset  uint16
}

// chainsPerEntry keeps most chains to one or two terms.
const chainsPerEntry = 4

func (c *chains) head(hash uint64) *uint32 {
	chain, _ := bits.Mul64(hash, uint64(len(c.newest)))
	return &c.newest[chain]
}

func (c *chains) add(hash uint64, offset uint16) {
	head := c.head(hash)
	c.postings = append(c.postings, posting{hash, *head, offset})
	*head = uint32(len(c.postings))
}

// from yields a chain's postings from the given one back.
func (c *chains) from(next uint32) iter.Seq[posting] {
	return func(yield func(posting) bool) {
		for next != 0 && yield(c.postings[next-1]) {
			next = c.postings[next-1].earlier
		}
	}
}

// offsets returns those of the entries that have a hash, down to the lowest, as a
// block's list holds them.
func (c *chains) offsets(hash uint64, lowest int64) (offsets []byte) {
	for p := range c.from(*c.head(hash)) {
		if int64(p.offset) < lowest {
			break
		}
		if p.hash == hash {
			offsets = appendOffset(offsets, p.offset)
		}
	}
	return offsets
}

// lists yields each hash with its offsets, which are valid until the next.
func (c *chains) lists(yield func(uint64, []byte) bool) {
	var chain []posting
	var offsets []byte
	for _, head := range c.newest {
		chain = slices.AppendSeq(chain[:0], c.from(head))
		slices.SortStableFunc(chain, func(a, b posting) int { return cmp.Compare(a.hash, b.hash) })
		for i, p := range chain {
			if offsets = appendOffset(offsets, p.offset); i+1 < len(chain) && chain[i+1].hash == p.hash {
				continue
			}
			if !yield(p.hash, offsets) {
				return
			}
			offsets = offsets[:0]
		}
	}
}

// appendOffset adds an offset once, though an entry may have a term twice.
func appendOffset(offsets []byte, offset uint16) []byte {
	if len(offsets) > 0 && binary.BigEndian.Uint16(offsets[len(offsets)-2:]) == offset {
		return offsets
	}
	return binary.BigEndian.AppendUint16(offsets, offset)
}
