package index

import (
	"context"
	"encoding/binary"
	"iter"

	"github.com/waybill-gateway/waybill/controlplane/store"
)

// A segment's search keys are spread over blocks by the top bits of their hashes.
// A block is a series of lists: a hash (8 bytes), the number of offsets less one
// (2 bytes), and the offsets of the entries that have it (2 bytes each, descending).
const (
	bucketBits     = 9
	buckets        = 1 << bucketBits
	listHeader     = 10
	blocksPerWrite = 64
)

func bucketOf(hash uint64) int64 { return int64(hash >> (64 - bucketBits)) }

func blockID(segment store.Segment, bucket int64) int64 { return segment.Start<<bucketBits | bucket }

func appendList(block []byte, hash uint64, offsets []byte) []byte {
	block = binary.BigEndian.AppendUint64(block, hash)
	return append(binary.BigEndian.AppendUint16(block, uint16(len(offsets)/2-1)), offsets...)
}

// lists yields each hash in a block with its offsets, and never half of one.
func lists(block []byte) iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		for block := block[:len(block)&^1]; len(block) > listHeader; {
			end := min(len(block), listHeader+2*(int(binary.BigEndian.Uint16(block[8:]))+1))
			if !yield(binary.BigEndian.Uint64(block), block[listHeader:end]) {
				return
			}
			block = block[end:]
		}
	}
}

func (x *Index) storePostings(ctx context.Context, t *tail) error {
	var blocks [buckets][]byte
	for hash, offsets := range t.lists {
		blocks[bucketOf(hash)] = appendList(blocks[bucketOf(hash)], hash, offsets)
	}
	return x.writePostings(ctx, t.Segment, func(_ store.Tx, bucket int64) ([]byte, error) { return blocks[bucket], nil })
}

// writePostings replaces each of a segment's blocks with what build returns, less
// the keys of entries that have been pruned by then.
func (x *Index) writePostings(ctx context.Context, segment store.Segment, build func(store.Tx, int64) ([]byte, error)) error {
	for first := int64(0); first < buckets; first += blocksPerWrite {
		err := x.config.Writer.Write(ctx, func(tx store.Tx) error {
			pruned, err := x.config.PrunedBefore(ctx, tx.Reader)
			if err != nil {
				return err
			}
			for bucket := first; bucket < first+blocksPerWrite; bucket++ {
				block, err := build(tx, bucket)
				if err != nil {
					return err
				}
				if pruned > segment.Start {
					block = withoutOffsetsBelow(block, pruned-segment.Start)
				}
				if err := x.put(ctx, tx, postingsAt(segment, bucket), block); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Prune drops the stored search keys of the entries before a position. Owners stay.
func (x *Index) Prune(ctx context.Context, before int64) error {
	// What is still a tail here may be a segment that another controller has stored.
	if err := x.Store(ctx); err != nil {
		return err
	}
	x.storing.Lock()
	defer x.storing.Unlock()
	for _, p := range x.parts(Query{Stop: before}) {
		var err error
		switch {
		case p.tail != nil:
		case p.Stop <= before:
			err = x.config.Writer.Write(ctx, func(tx store.Tx) error {
				return tx.DeleteBlocks(ctx, store.Postings, blockID(p.Segment, 0), blockID(p.Segment, 0)+buckets)
			})
		default:
			err = x.writePostings(ctx, p.Segment, func(tx store.Tx, bucket int64) ([]byte, error) {
				return x.get(ctx, tx.Reader, postingsAt(p.Segment, bucket))
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func withoutOffsetsBelow(block []byte, lowest int64) (kept []byte) {
	for hash, offsets := range lists(block) {
		for len(offsets) >= 2 && int64(binary.BigEndian.Uint16(offsets[len(offsets)-2:])) < lowest {
			offsets = offsets[:len(offsets)-2]
		}
		if len(offsets) >= 2 {
			kept = appendList(kept, hash, offsets)
		}
	}
	return kept
}
