package ledger

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

func (l *Ledger) hashes(ctx context.Context) tlog.HashReader { return hashesIn(ctx, l.reader) }

// hashesIn reads the stored tree. A node is stored with the commit that made it whole.
func hashesIn(ctx context.Context, reader *store.Reader) tlog.HashReader {
	var commit store.Commit
	return tlog.HashReaderFunc(func(indexes []int64) ([]tlog.Hash, error) {
		hashes := make([]tlog.Hash, len(indexes))
		for i, stored := range indexes {
			if hashIn(commit, stored) == nil {
				level, n := tlog.SplitStoredHashIndex(stored)
				var err error
				if commit, err = reader.CommitOf(ctx, (n+1)<<level-1); err != nil && !errors.Is(err, store.ErrNotFound) {
					return nil, err
				}
			}
			if copy(hashes[i][:], hashIn(commit, stored)) == 0 {
				return nil, ErrDamaged
			}
		}
		return hashes, nil
	})
}

// hashIn returns the hash that has a storage index, or nil if it is not one of a commit's.
func hashIn(commit store.Commit, stored int64) []byte {
	offset := int64(len(commit.Hashes)) - (tlog.StoredHashCount(commit.Size)-stored)*tlog.HashSize
	if offset < 0 || offset >= int64(len(commit.Hashes)) {
		return nil
	}
	return commit.Hashes[offset:][:tlog.HashSize]
}

// path returns the audit path of the entry at a position in the log of a size.
func (l *Ledger) path(ctx context.Context, size, position int64) ([]byte, error) {
	proof, err := tlog.ProveRecord(size, position, l.hashes(ctx))
	return join(proof), err
}

func join(hashes []tlog.Hash) []byte {
	joined := make([]byte, 0, len(hashes)*tlog.HashSize)
	for _, hash := range hashes {
		joined = append(joined, hash[:]...)
	}
	return joined
}

// ProveConsistency returns the proof that the log at one size extends it at another.
func (l *Ledger) ProveConsistency(ctx context.Context, head *Head, oldSize, newSize int64) ([]byte, error) {
	if newSize > head.Size {
		return nil, fmt.Errorf("size %d is %w: the log has %d entries", newSize, ErrOutOfRange, head.Size)
	}
	if oldSize == 0 {
		return nil, nil
	}
	proof, err := tlog.ProveTree(newSize, oldSize, l.hashes(ctx))
	return join(proof), err
}

// ProveExtension returns the newest checkpoint, with a consistency proof from each
// size that the log has reached. A checkpoint that any controller gave out before
// this call is never newer.
func (l *Ledger) ProveExtension(ctx context.Context, sizes []int64) (*waybillv1.ProveExtensionResponse, error) {
	head, err := l.Head(ctx)
	if err != nil {
		return nil, err
	}
	hashes := remembering(l.hashes(ctx))
	response := &waybillv1.ProveExtensionResponse{Checkpoint: head.Checkpoint, Proofs: make([][]byte, len(sizes))}
	for i, size := range sizes {
		if size > 0 && size < head.Size {
			proof, err := tlog.ProveTree(head.Size, size, hashes)
			if err != nil {
				return nil, err
			}
			response.Proofs[i] = join(proof)
		}
	}
	return response, nil
}

// remembering reads each hash once. Proofs from nearby sizes share most of theirs.
func remembering(stored tlog.HashReader) tlog.HashReader {
	known := map[int64]tlog.Hash{}
	return tlog.HashReaderFunc(func(indexes []int64) ([]tlog.Hash, error) {
		hashes := make([]tlog.Hash, len(indexes))
		for i, index := range indexes {
			if _, ok := known[index]; !ok {
				read, err := stored.ReadHashes(indexes[i : i+1])
				if err != nil {
					return nil, err
				}
				known[index] = read[0]
			}
			hashes[i] = known[index]
		}
		return hashes, nil
	})
}

// A Cursor is a place in one history of one log.
type Cursor struct {
	Position int64
	// Leaf is the hash of the entry before it.
	Leaf tlog.Hash
}

// CursorAt returns the cursor for a position, which may be the log's size.
func (l *Ledger) CursorAt(ctx context.Context, position int64) (Cursor, error) {
	if position == 0 {
		return Cursor{}, nil
	}
	leaf, err := l.hashes(ctx).ReadHashes([]int64{tlog.StoredHashIndex(0, position-1)})
	if err != nil {
		return Cursor{}, err
	}
	return Cursor{position, leaf[0]}, nil
}

// CheckCursor returns an error unless reading on from a cursor misses nothing.
func (l *Ledger) CheckCursor(ctx context.Context, head *Head, cursor Cursor) error {
	if err := head.CheckKept(cursor.Position); err != nil {
		return err
	}
	if cursor.Position <= head.Size {
		if own, err := l.CursorAt(ctx, cursor.Position); err != nil || own == cursor {
			return err
		}
	}
	return fmt.Errorf("the cursor is %w: it is from another log, or this one was restored since", ErrOutOfRange)
}
