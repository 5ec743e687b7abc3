package index

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/waybill-gateway/waybill/controlplane/store"
)

// Every stored block ends in a MAC of its place and its data. A segment has all of
// its blocks, even the empty ones, so one who can write to the database can neither
// hide an entry from a search nor give a task away.
const macBytes = 16

// ErrDamaged is in the error for a block that is not as a controller stored it.
var ErrDamaged = errors.New("the stored index has been altered")

// A place is where a block belongs. That of search keys includes its segment's whole
// row, since a search passes over a segment on the strength of that.
type place struct {
	table   store.Blocks
	id      int64
	segment store.Segment
}

func postingsAt(segment store.Segment, bucket int64) place {
	return place{store.Postings, blockID(segment, bucket), segment}
}

func ownersAt(id int64) place { return place{table: store.Owners, id: id} }

func (x *Index) mac(at place, data []byte) []byte {
	mac := hmac.New(sha256.New, x.config.Key)
	_ = binary.Write(mac, binary.BigEndian, []int64{at.id, at.segment.Start, at.segment.Stop, at.segment.FirstID, at.segment.LastID})
	mac.Write(data)
	return mac.Sum(nil)[:macBytes]
}

func (x *Index) put(ctx context.Context, tx store.Tx, at place, data []byte) error {
	return tx.PutBlock(ctx, at.table, at.id, append(data, x.mac(at, data)...))
}

// get returns a block's data, which is empty for a block that need not be there.
func (x *Index) get(ctx context.Context, reader *store.Reader, at place) ([]byte, error) {
	block, err := reader.Block(ctx, at.table, at.id)
	if err != nil {
		return nil, err
	}
	if block == nil && at.table == store.Postings {
		if pruned, err := x.config.PrunedBefore(ctx, reader); err != nil || pruned >= at.segment.Stop {
			return nil, err
		}
	}
	data := block[:max(len(block)-macBytes, 0)]
	if !hmac.Equal(block[len(data):], x.mac(at, data)) {
		return nil, fmt.Errorf("%w: block %d of the table %s", ErrDamaged, at.id, at.table)
	}
	return data, nil
}

// Verify reads every stored block, and looks for entries whose keys are not known.
func (x *Index) Verify(ctx context.Context) error {
	x.mu.RLock()
	segments, pruned := x.segments, x.pruned
	x.mu.RUnlock()
	var next int64
	for _, segment := range segments {
		if segment.Start != next || segment.Stop <= next {
			return fmt.Errorf("%w: the table segments has no row from entry %d", ErrDamaged, next)
		}
		for bucket := range int64(buckets) {
			if _, err := x.get(ctx, x.config.Reader, postingsAt(segment, bucket)); err != nil {
				return err
			}
		}
		next = segment.Stop
	}
	for position, err := range x.Search(ctx, Query{Clauses: []Clause{{Terms: []Term{unreadable}}}, Start: pruned, Stop: x.Size()}) {
		return cmp.Or(err, fmt.Errorf("%w: entry %d was missing or altered when it was indexed", ErrDamaged, position))
	}
	return x.verifyOwners(ctx, root)
}
