// Package index finds entries in the log, and the owners of tasks and contexts,
// at a cost to each commit that does not grow with the log.
//
// A commit writes no key. The keys of the newest entries are held in memory, in a
// tail, and rebuilt from the log at start. Once a tail is full it is stored in the
// background as a segment: its search keys in blocks that never change, and its
// owners in a tree of blocks (owner_tree.go). Look-ups read tails and segments both,
// so they see every entry that was added.
//
// Controllers that share a store each keep their own tails. These all end at the
// same positions, so the first controller to store one stores it for all.
package index

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/internal/bounded"
)

// MaxSegment is the most entries in a segment, whose offsets are 16 bits.
const MaxSegment = 1 << 16

// retryAfter is the pause after failing to store a segment.
const retryAfter = time.Second

// Config is what an Index is made of.
type Config struct {
	Reader *store.Reader
	Writer store.Writer
	// Key makes the MACs of blocks.
	Key         []byte
	SegmentSize int64
	// PrunedBefore says how far the log itself shows that it is pruned. Search keys
	// are dropped, or excused for being missing, on no other word.
	PrunedBefore func(context.Context, *store.Reader) (int64, error)
}

// An Index is safe for concurrent use.
type Index struct {
	config Config

	// mu covers the two lists, and the contents of the last tail. Both lists are
	// oldest first, and their items are never replaced in place.
	mu       sync.RWMutex
	segments []store.Segment
	tails    []*tail
	// lastStoredID is the latest time in the ids of any segment.
	lastStoredID int64
	// pruned is the position before which tails may lack owners that are stored.
	pruned int64

	found bounded.Cache[lookUp, Owner]

	// storing is held while segments are written or pruned.
	storing sync.Mutex
	full    chan struct{}
}

// A tail holds the keys of a run of entries that is not yet stored.
type tail struct {
	store.Segment
	chains
	owners map[Key]Owner
}

// Open returns the stored index. Entries from Size on must be added again.
func Open(ctx context.Context, config Config) (*Index, error) {
	segments, err := config.Reader.Segments(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the index: %w", err)
	}
	x := &Index{config: config, segments: segments, full: make(chan struct{}, 1)}
	x.found = bounded.NewCache(keptLookUps, func(lookUp, Owner) int { return 1 })
	var start int64
	for _, segment := range segments {
		start, x.lastStoredID = segment.Stop, max(x.lastStoredID, segment.LastID)
	}
	x.tails = []*tail{x.newTail(start, &tail{})}
	if len(segments) == 0 {
		err = x.plant(ctx)
	}
	return x, err
}

// newTail returns an empty tail with a little more room than the last one took.
func (x *Index) newTail(start int64, last *tail) *tail {
	return &tail{
		Segment: store.Segment{Start: start, Stop: start, FirstID: noIDs.first, LastID: noIDs.last},
		chains:  chains{make([]uint32, chainsPerEntry*x.config.SegmentSize), make([]posting, 0, len(last.postings)+len(last.postings)/16)},
		owners:  make(map[Key]Owner, len(last.owners)),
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
			t.add(hash, uint16(t.Stop-t.Start))
		}
		for _, claim := range keys.Claims {
			t.owners[claim.Key] = t.owners[claim.Key].Join(claim.Owner)
		}
		t.FirstID, t.LastID = min(t.FirstID, keys.ids.first), max(t.LastID, keys.ids.last)
		if t.Stop++; t.Stop-t.Start == x.config.SegmentSize {
			x.tails = append(x.tails, x.newTail(t.Stop, t))
			select {
			case x.full <- struct{}{}:
			default:
			}
		}
	}
}

// NotePruning says that the entries before a position may have been added without
// their keys, and that StoreOwners has covered them.
func (x *Index) NotePruning(before int64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.pruned = before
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

// StoreOwners stores the owners in at least the entries before a position, after
// which those entries may be pruned.
func (x *Index) StoreOwners(ctx context.Context, before int64) error {
	var claims []Claim
	x.mu.RLock()
	for _, t := range x.tails {
		if t.Start < before {
			claims = append(claims, t.claims()...)
		}
	}
	x.mu.RUnlock()
	return x.storeClaims(ctx, claims)
}

func (t *tail) claims() []Claim {
	claims := make([]Claim, 0, len(t.owners))
	for key, owner := range t.owners {
		claims = append(claims, Claim{key, owner})
	}
	return claims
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
		if err := x.config.Writer.Alone(ctx, "index", func() error { return x.storeSegment(ctx, t) }); err != nil {
			return err
		}
		x.mu.Lock()
		x.segments, x.tails = append(x.segments, t.Segment), append([]*tail(nil), x.tails[1:]...)
		x.lastStoredID = max(x.lastStoredID, t.LastID)
		x.mu.Unlock()
	}
}

// storeSegment stores a full tail, unless another controller has.
func (x *Index) storeSegment(ctx context.Context, t *tail) error {
	if stop, err := x.config.Reader.SegmentsStop(ctx); err != nil || stop >= t.Stop {
		return err
	}
	if err := x.storePostings(ctx, t); err != nil {
		return err
	}
	if err := x.storeClaims(ctx, t.claims()); err != nil {
		return err
	}
	return x.config.Writer.Write(ctx, func(tx store.Tx) error { return tx.PutSegment(ctx, t.Segment) })
}
