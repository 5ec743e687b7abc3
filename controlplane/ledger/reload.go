package ledger

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/waybill-gateway/waybill/controlplane/index"
	"github.com/waybill-gateway/waybill/controlplane/merkle"
	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

var errRewound = fmt.Errorf("%w: the database has lost commits that this controller saw, so it must be restarted", ErrDamaged)

// reload brings memory up to what the store holds, however far that is and whatever
// has been done to it. The caller holds advancing.
func (l *Ledger) reload(ctx context.Context, reader *store.Reader) (*Head, error) {
	if known := l.head.Load(); known.Size > 0 {
		stored, err := reader.CommitOf(ctx, known.Size-1)
		if unlessDamage(err) != nil {
			return nil, err
		} else if stored.Checkpoint != known.Checkpoint {
			return nil, errRewound
		}
	}
	last, err := lastCommit(ctx, reader)
	if err != nil {
		return nil, err
	}
	head := newHead(last, merkle.Edge{}, 0)
	if head.edge, head.damaged, err = l.readEdge(ctx, reader, last); err != nil {
		return nil, fmt.Errorf("read the edge of the log: %w", err)
	}
	if head.damaged {
		l.logger.Error("refusing every call and change", "error", ErrDamaged)
	}
	if err := l.reindex(ctx, reader, last.Size, !head.damaged); err != nil {
		return nil, fmt.Errorf("index the log: %w", err)
	}
	// This comes after the entries, which a later pruning may have taken.
	if head.PrunedBefore, err = l.prunedBefore(ctx, reader); err != nil {
		return nil, fmt.Errorf("read how far the log is pruned: %w", err)
	}
	return l.publish(head, nil), nil
}

// readEdge loads the edge of the tree, and reports whether it belies the last commit.
func (l *Ledger) readEdge(ctx context.Context, reader *store.Reader, last store.Commit) (edge merkle.Edge, damaged bool, err error) {
	stray, err := reader.StrayEntry(ctx)
	if damaged = stray != nil || l.index.Size() > last.Size; err != nil || damaged || last.Size == 0 {
		return edge, damaged, err
	}
	if edge, err = merkle.ReadEdge(last.Size, hashesIn(ctx, reader)); err != nil {
		return edge, true, unlessDamage(err)
	}
	return edge, !l.signed(last, edge.Grow(nil).Tree()), nil
}

func lastCommit(ctx context.Context, reader *store.Reader) (store.Commit, error) {
	commit, err := reader.LastCommit(ctx)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return commit, fmt.Errorf("read the head of the log: %w", err)
	}
	return commit, nil
}

func (l *Ledger) signed(commit store.Commit, tree tlog.Tree) bool {
	signed, err := receipt.OpenCheckpoint(commit.Checkpoint, l.key.verifier)
	return err == nil && signed == tree
}

// indexBacklog stores the index a segment at a time while it is far behind the log,
// as when it is rebuilt, so that it never has to fit in memory.
func (l *Ledger) indexBacklog(ctx context.Context, segmentSize int64) error {
	last, err := lastCommit(ctx, l.reader)
	signed, _ := receipt.OpenCheckpoint(last.Checkpoint, l.key.verifier) // A forged one counts as empty.
	for err == nil && signed.N-l.index.Size() > 2*segmentSize {
		if err = l.reindex(ctx, l.reader, l.index.Size()+segmentSize, true); err == nil && l.index.Store(ctx) != nil {
			break // Reads must go on with a full disk.
		}
	}
	return err
}

// reindex adds the entries before size to the index. Unless size is one that the
// log is sure to have reached, it stops after the last that can be read.
func (l *Ledger) reindex(ctx context.Context, reader *store.Reader, size int64, sure bool) error {
	for next := l.index.Size(); next < size; {
		rows, err := reader.Entries(ctx, next, size)
		if err != nil {
			return err
		}
		next = size
		for _, row := range rows {
			if entry := l.indexable(row); entry != nil {
				if err := l.skipTo(ctx, reader, row.Position); err != nil {
					return err
				}
				l.index.Add(index.KeysOf(entry.Entry, row.Attributes))
			}
			next = row.Position + 1
		}
	}
	if !sure {
		return nil
	}
	return l.skipTo(ctx, reader, size)
}

// indexable decodes a row, or returns nil if its keys would come from anything altered.
// Only a receipt that omits policies has keys in its attributes.
func (l *Ledger) indexable(row store.Entry) *Entry {
	if entry, err := l.decode(row); err == nil && (entry.GetReceipt().GetPoliciesOmitted() == 0 || holdsHashOf(entry.GetReceipt(), row.Attributes)) {
		return entry
	}
	return nil
}

// skipTo brings the index up to a position, past entries that are pruned, missing or altered.
func (l *Ledger) skipTo(ctx context.Context, reader *store.Reader, position int64) error {
	next := l.index.Size()
	if next >= position {
		return nil
	}
	pruned, err := l.prunedBefore(ctx, reader)
	if err != nil {
		return err
	}
	for ; next < min(pruned, position); next++ {
		l.index.Add(index.KeysOf(nil, nil))
	}
	if next < position {
		l.logger.Error("entries are missing or altered: run `waybill receipts verify`", "first", next, "count", position-next)
	}
	for range position - next {
		l.index.Add(index.Unreadable())
	}
	return nil
}
