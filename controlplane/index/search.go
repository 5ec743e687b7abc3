package index

import (
	"context"
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"

	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// A Query matches the entries in [Start, Stop) that meet all of its clauses. It
// needs at least one.
type Query struct {
	Clauses     []Clause
	Start, Stop int64
	NewestFirst bool
}

// A Clause is met by an entry that has one of its terms, or is at one of its positions.
type Clause struct {
	Terms []Term
	// Positions are in ascending order.
	Positions []int64
}

// Is returns a clause that is met by value in any of fields.
func Is(value string, fields ...Field) Clause {
	var clause Clause
	for _, field := range fields {
		clause.Terms = append(clause.Terms, Term{field, value})
	}
	return clause
}

// Matches reports whether entry meets every clause. Search goes by 64-bit hashes,
// so this has the last word on what it finds.
func (q Query) Matches(entry *waybillv1.Entry, attributes []byte) bool {
	for _, clause := range q.Clauses {
		_, met := slices.BinarySearch(clause.Positions, entry.GetIndex())
		terms(entry, attributes, func(term Term) { met = met || slices.Contains(clause.Terms, term) })
		if !met {
			return false
		}
	}
	return true
}

// A part is a segment, or a tail if it has one.
type part struct {
	store.Segment
	tail *tail
}

// Search yields the position of every entry that may match. It reads one block
// for each term and segment, and holds no lock while it yields.
func (x *Index) Search(ctx context.Context, query Query) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		var found, met bitmap
		clauses := slices.Clone(query.Clauses)
		for _, part := range x.parts(query) {
			for i, clause := range clauses {
				met = met[:0]
				if err := x.mark(ctx, part, clause, query.Start, &met); err != nil {
					yield(0, err)
					return
				}
				if i == 0 {
					found = append(found[:0], met...)
				} else {
					found.intersect(met)
				}
				if len(found) == 0 {
					// What ruled out this part is likely to rule out the next.
					clauses[0], clauses[i] = clauses[i], clauses[0]
					break
				}
			}
			for offset := range found.offsets(query.NewestFirst) {
				if position := part.Start + offset; position >= query.Start && position < min(query.Stop, part.Stop) && !yield(position, nil) {
					return
				}
			}
		}
	}
}

// MayHold reports whether an entry might have an id. It is false for nearly every
// new id, and reads nothing.
func (x *Index) MayHold(id string) bool {
	term := Term{ID, id}
	hash := term.hash()
	at, _ := term.idTime()
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.ContainsFunc(x.tails, func(t *tail) bool { return t.offsets(hash, 0) != nil }) || at <= x.lastStoredID
}

// parts returns those that may hold a match, in the query's order.
func (x *Index) parts(query Query) []part {
	id := noIDs
	for _, clause := range query.Clauses {
		if len(clause.Terms) == 1 && len(clause.Positions) == 0 {
			if at, ok := clause.Terms[0].idTime(); ok {
				id = span{at, at}
			}
		}
	}
	var parts []part
	consider := func(p part) {
		if p.Start < query.Stop && p.Stop > query.Start && p.FirstID <= id.first && p.LastID >= id.last {
			parts = append(parts, p)
		}
	}
	x.mu.RLock()
	for _, segment := range x.segments {
		consider(part{Segment: segment})
	}
	for _, t := range x.tails {
		consider(part{t.Segment, t})
	}
	x.mu.RUnlock()
	if query.NewestFirst {
		slices.Reverse(parts)
	}
	return parts
}

// mark sets the offsets in a part that meet a clause. It may leave out those before start.
func (x *Index) mark(ctx context.Context, p part, clause Clause, start int64, met *bitmap) error {
	for _, position := range clause.Positions {
		if position >= p.Start && position < p.Stop {
			met.set(uint16(position - p.Start))
		}
	}
	for _, term := range clause.Terms {
		offsets, err := x.offsets(ctx, p, term.hash(), start)
		if err != nil {
			return err
		}
		for ; len(offsets) >= 2; offsets = offsets[2:] {
			met.set(binary.BigEndian.Uint16(offsets))
		}
	}
	return nil
}

func (x *Index) offsets(ctx context.Context, p part, hash uint64, start int64) ([]byte, error) {
	if p.tail != nil {
		x.mu.RLock()
		defer x.mu.RUnlock()
		return p.tail.offsets(hash, start-p.Start), nil
	}
	block, err := x.get(ctx, x.config.Reader, postingsAt(p.Segment, bucketOf(hash)))
	for listed, offsets := range lists(block) {
		if listed == hash {
			return offsets, nil
		}
	}
	return nil, err
}

// A bitmap is a set of offsets. Its last word is never zero.
type bitmap []uint64

func (b *bitmap) set(offset uint16) {
	if missing := int(offset/64) + 1 - len(*b); missing > 0 {
		*b = append(*b, make([]uint64, missing)...)
	}
	(*b)[offset/64] |= 1 << (offset % 64)
}

func (b *bitmap) intersect(other bitmap) {
	size := 0
	for i := range min(len(*b), len(other)) {
		if (*b)[i] &= other[i]; (*b)[i] != 0 {
			size = i + 1
		}
	}
	*b = (*b)[:size]
}

func (b bitmap) offsets(descending bool) iter.Seq[int64] {
	words, next := slices.All(b), bits.TrailingZeros64
	if descending {
		words, next = slices.Backward(b), func(word uint64) int { return bits.Len64(word) - 1 }
	}
	return func(yield func(int64) bool) {
		for i, word := range words {
			for word != 0 {
				bit := next(word)
				if word &^= 1 << bit; !yield(int64(i*64 + bit)) {
					return
				}
			}
		}
	}
}
