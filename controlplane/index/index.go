// Package index finds entries in the log, and the owners of tasks and contexts,
// at a cost to each commit that does not grow with the log.
//
// A commit writes no key. The keys of the newest entries are held in memory, in a
// tail, and rebuilt from the log at start. Once a tail is full it is stored in the
// background as a segment: its search keys in blocks that never change, and its
// owners in a tree of blocks (owners.go). Look-ups read tails and segments both,
// so they see every entry that was added.
package index

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/waybill-gateway/waybill/controlplane/store"
)

// MaxSegment is the most entries in a segment, whose offsets are 16 bits.
const MaxSegment = 1 << 16

// retryAfter is the pause after failing to store a segment.
const retryAfter = time.Second

// An Index is safe for concurrent use.
type Index struct {
	reader      *store.Reader
	writer      store.Writer
	segmentSize int64

	// mu covers the two lists, and the contents of the last tail. Both lists are
	// oldest first, and their items are never replaced in place.
	mu       sync.RWMutex
	segments []store.Segment
	tails    []*tail
	// lastStoredID is the latest time in the ids of any segment.
	lastStoredID int64

	// storing is held while segments are written or pruned.
	storing sync.Mutex
	full    chan struct{}
}

// A tail holds the keys of a run of entries that is not yet stored.
type tail struct {
	store.Segment
	// newest maps a term's hash to its last posting, counted from 1.
	newest   map[uint64]uint32
	postings []posting
	owners   map[Key]Owner
}

type posting struct {
	earlier uint32
	offset  uint16
}

// Open returns the stored index. Entries from Size on must be added again.
func Open(ctx context.Context, reader *store.Reader, writer store.Writer, segmentSize int64) (*Index, error) {
	segments, err := reader.Segments(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the index: %w", err)
	}
	x := &Index{reader: reader, writer: writer, segmentSize: segmentSize, segments: segments, full: make(chan struct{}, 1)}
	var start int64
	for _, segment := range segments {
		start, x.lastStoredID = segment.Stop, max(x.lastStoredID, segment.LastID)
	}
	x.tails = []*tail{newTail(start, &tail{})}
	return x, nil
}

// newTail returns an empty tail with as much room as the last one took.
func newTail(start int64, last *tail) *tail {
	return &tail{
		Segment:  store.Segment{Start: start, Stop: start, FirstID: noIDs.first, LastID: noIDs.last},
		newest:   make(map[uint64]uint32, len(last.newest)),
		postings: make([]posting, 0, len(last.postings)),
		owners:   make(map[Key]Owner, len(last.owners)),
	}
}

// Size returns the number of entries that the index covers.
func (x *Index) Size() int64 {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.tails[len(x.tails)-1].Stop
}

// Add covers the next entries, which are committed.
func (x *Index) Add(entries ...Keys) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, keys := range entries {
		t := x.tails[len(x.tails)-1]
		for _, hash := range keys.hashes {
			t.postings = append(t.postings, posting{earlier: t.newest[hash], offset: uint16(t.Stop - t.Start)})
			t.newest[hash] = uint32(len(t.postings))
		}
		for _, claim := range keys.Claims {
			t.owners[claim.Key] = t.owners[claim.Key].Join(claim.Owner)
		}
		t.FirstID, t.LastID = min(t.FirstID, keys.ids.first), max(t.LastID, keys.ids.last)
		if t.Stop++; t.Stop-t.Start == x.segmentSize {
			x.closeTail()
		}
	}
}

// closeTail starts a new tail, and leaves the last one to be stored. The caller holds mu.
func (x *Index) closeTail() {
	if last := x.tails[len(x.tails)-1]; last.Stop > last.Start {
		x.tails = append(x.tails, newTail(last.Stop, last))
		select {
		case x.full <- struct{}{}:
		default:
		}
	}
}

// Run stores tails as they fill, until ctx ends.
func (x *Index) Run(ctx context.Context, logger *slog.Logger) {
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-x.full:
		case <-retry:
		}
		if err := x.Store(ctx); err != nil && ctx.Err() == nil {
			logger.Error("cannot store the log's index; it stays in memory", "error", err)
			retry = time.After(retryAfter)
		}
	}
}

// StoreUpTo stores the keys of at least the entries before a position, after which
// the index no longer needs those entries.
func (x *Index) StoreUpTo(ctx context.Context, position int64) error {
	x.mu.Lock()
	if x.tails[len(x.tails)-1].Start < position {
		x.closeTail()
	}
	x.mu.Unlock()
	return x.Store(ctx)
}

// Store stores every full tail. It takes many short transactions, so that commits
// go on in between. Each may be repeated, and the last one makes the segment count.
func (x *Index) Store(ctx context.Context) error {
	x.storing.Lock()
	defer x.storing.Unlock()
	for {
		x.mu.RLock()
		tails := x.tails
		x.mu.RUnlock()
		if len(tails) == 1 {
			return nil
		}
		t := tails[0]
		if err := x.storePostings(ctx, t); err != nil {
			return err
		}
		if err := x.storeOwners(ctx, t); err != nil {
			return err
		}
		if err := x.writer.Write(ctx, func(tx store.Tx) error { return tx.PutSegment(ctx, t.Segment) }); err != nil {
			return err
		}
		x.mu.Lock()
		x.segments, x.tails = append(x.segments, t.Segment), append([]*tail(nil), x.tails[1:]...)
		x.lastStoredID = max(x.lastStoredID, t.LastID)
		x.mu.Unlock()
	}
}
