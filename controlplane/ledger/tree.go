package ledger

import (
	"context"
	"errors"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/waybill-gateway/waybill/controlplane/store"
)

// hashes reads the stored tree. A node is stored with the commit that made it whole.
func (l *Ledger) hashes(ctx context.Context) tlog.HashReader {
	var commit store.Commit
	return tlog.HashReaderFunc(func(indexes []int64) ([]tlog.Hash, error) {
		hashes := make([]tlog.Hash, len(indexes))
		for i, stored := range indexes {
			var ok bool
			if hashes[i], ok = hashIn(commit, stored); ok {
				continue
			}
			level, n := tlog.SplitStoredHashIndex(stored)
			var err error
			if commit, err = l.reader.CommitOf(ctx, (n+1)<<level-1); err != nil && !errors.Is(err, store.ErrNotFound) {
				return nil, err
			}
			if hashes[i], ok = hashIn(commit, stored); !ok {
				return nil, ErrDamaged
			}
		}
		return hashes, nil
	})
}

// hashIn returns the hash that has a storage index, if it is one of a commit's.
func hashIn(commit store.Commit, stored int64) (tlog.Hash, bool) {
	offset := int64(len(commit.Hashes)) - (tlog.StoredHashCount(commit.Size)-stored)*tlog.HashSize
	if offset < 0 || offset >= int64(len(commit.Hashes)) {
		return tlog.Hash{}, false
	}
	return tlog.Hash(commit.Hashes[offset:]), true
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
