package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/waybill-gateway/waybill/controlplane/index"
	"github.com/waybill-gateway/waybill/controlplane/merkle"
	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

var errRewound = fmt.Errorf("%w: the database has lost commits that this controller saw, so it must be restarted", ErrDamaged)

// A Head is the log as of one commit. It never changes.
type Head struct {
	Size       int64
	Checkpoint string
	// Version is the policy version in force.
	Version int64
	// PrunedBefore is the position before which only admins' entries are kept.
	PrunedBefore int64

	time time.Time
	edge merkle.Edge
	// damaged is set if the stored tree belies the checkpoint.
	damaged bool

	grown, amended chan struct{}
}

func newHead(commit store.Commit, edge merkle.Edge, prunedBefore int64) *Head {
	return &Head{
		Size: commit.Size, Checkpoint: commit.Checkpoint, Version: commit.Version, PrunedBefore: prunedBefore,
		time: time.Unix(0, commit.Time), edge: edge, grown: make(chan struct{}),
	}
}

// Grown is closed by the next commit of any controller.
func (h *Head) Grown() <-chan struct{} { return h.grown }

// Amended is closed by the next commit that changes the policy version.
func (h *Head) Amended() <-chan struct{} { return h.amended }

// CheckKept returns an error if the entries from a position on have been pruned in part.
func (h *Head) CheckKept(position int64) error {
	if position < h.PrunedBefore {
		return fmt.Errorf("entry %d is %w: those before %d are pruned", position, ErrOutOfRange, h.PrunedBefore)
	}
	return nil
}

// Head returns the log as of the last commit of any controller. The index covers
// all of it. On a shared store this asks the database, and fails without it.
func (l *Ledger) Head(ctx context.Context) (*Head, error) {
	switch {
	case l.shared:
		return l.catchUp(ctx, l.reader)
	case l.unsure.Load():
		return l.Await(ctx)
	}
	return l.head.Load(), nil
}

// Await is Head once the commit in progress, if any, is over.
func (l *Ledger) Await(ctx context.Context) (head *Head, err error) {
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	if !l.shared {
		return l.settle(ctx, l.reader)
	}
	err = l.writer.Write(ctx, func(tx store.Tx) error {
		head, err = l.settle(ctx, tx.Reader)
		return err
	})
	return head, err
}

// settle is Head for one who holds the turn, and on a shared store its lock.
func (l *Ledger) settle(ctx context.Context, reader *store.Reader) (*Head, error) {
	if l.unsure.Load() {
		l.advancing.Lock()
		defer l.advancing.Unlock()
		head, err := l.reload(ctx, reader)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		l.unsure.Store(false)
		return head, nil
	}
	if l.shared {
		return l.catchUp(ctx, reader)
	}
	return l.head.Load(), nil
}

// keepUp follows the other controllers' commits, so that those who wait for one are woken.
func (l *Ledger) keepUp(ctx context.Context) {
	news := l.writer.Watch(ctx)
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-news:
		}
		_, err := l.Head(ctx)
		switch {
		case ctx.Err() != nil:
		case err != nil && !failing:
			l.logger.Error("cannot follow the log; refusing every call until it can", "error", err)
		case err == nil && failing:
			l.logger.Info("following the log again")
		}
		failing = err != nil
	}
}

// catchUp brings memory up to what other controllers have committed.
func (l *Ledger) catchUp(ctx context.Context, reader *store.Reader) (*Head, error) {
	known := l.head.Load()
	last, err := lastCommit(ctx, reader)
	if err != nil {
		return nil, err
	} else if last.Checkpoint == known.Checkpoint {
		return known, nil
	}
	l.advancing.Lock()
	defer l.advancing.Unlock()
	if last.Size > known.Size {
		if head := l.head.Load(); head.Size >= last.Size {
			return head, nil
		}
		if head, err := l.follow(ctx, reader, last); head != nil || err != nil {
			return head, err
		}
	}
	return l.reload(ctx, reader)
}

func lastCommit(ctx context.Context, reader *store.Reader) (store.Commit, error) {
	commit, err := reader.LastCommit(ctx)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return commit, fmt.Errorf("read the head of the log: %w", err)
	}
	return commit, nil
}

// follow advances to a commit in one query, if the entries since the head are few,
// whole, and lead to its checkpoint. Otherwise it returns nil. The caller holds advancing.
func (l *Ledger) follow(ctx context.Context, reader *store.Reader, last store.Commit) (*Head, error) {
	head := l.head.Load()
	rows, err := reader.Entries(ctx, head.Size, last.Size)
	if err != nil || head.damaged || head.Size+int64(len(rows)) != last.Size {
		return nil, err
	}
	leaves, keys, prunedBefore := make([]tlog.Hash, len(rows)), make([]index.Keys, len(rows)), head.PrunedBefore
	for i, row := range rows {
		entry, damage := l.decode(row)
		if damage != nil {
			return nil, nil //nolint:nilerr // reload reports it
		}
		leaves[i], keys[i] = tlog.RecordHash(row.Leaf), index.KeysOf(entry.Entry, row.Attributes)
		prunedBefore = max(prunedBefore, entry.GetPruning().GetBeforeIndex())
	}
	growth := head.edge.Grow(leaves)
	if !l.signed(last, growth.Tree()) {
		return nil, nil
	}
	return l.publish(newHead(last, growth.Edge(), prunedBefore), keys), nil
}

func (l *Ledger) signed(commit store.Commit, tree tlog.Tree) bool {
	signed, err := receipt.OpenCheckpoint(commit.Checkpoint, l.key.verifier)
	return err == nil && signed == tree
}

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
	if err := l.reindex(ctx, reader, last.Size); err != nil {
		return nil, fmt.Errorf("index the log: %w", err)
	}
	// This comes after the entries, which a later pruning may have taken.
	pruning, err := reader.LastPruning(ctx)
	if err != nil {
		return nil, fmt.Errorf("read how far the log is pruned: %w", err)
	}
	head.PrunedBefore = pruning.Before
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

// reindex adds entries to the index up to size. One that is missing or altered is
// given no keys, and unless it was pruned is left for verification to name.
func (l *Ledger) reindex(ctx context.Context, reader *store.Reader, size int64) error {
	skipTo := func(position int64) {
		next := l.index.Size()
		if next >= position {
			return
		}
		if pruning, _ := reader.LastPruning(ctx); pruning.Before < position {
			first := max(next, pruning.Before)
			l.logger.Error("entries are missing or altered: run `waybill receipts verify`", "first", first, "count", position-first)
		}
		for range position - next {
			l.index.Add(index.KeysOf(nil, nil))
		}
	}
	for next := l.index.Size(); next < size; {
		rows, err := reader.Entries(ctx, next, size)
		if err != nil {
			return err
		}
		next = size
		for _, row := range rows {
			if entry, err := l.decode(row); err == nil {
				skipTo(row.Position)
				l.index.Add(index.KeysOf(entry.Entry, row.Attributes))
			}
			next = row.Position + 1
		}
	}
	skipTo(size)
	return nil
}

// publish makes a head the newest, and wakes those who wait for one. keys are those
// of its last entries; a reload that failed halfway may have indexed some already.
// The caller holds advancing.
func (l *Ledger) publish(head *Head, keys []index.Keys) *Head {
	last := l.head.Load()
	l.index.Add(keys[int64(len(keys))-max(head.Size-l.index.Size(), 0):]...)
	if head.PrunedBefore != last.PrunedBefore {
		l.index.NotePruning(head.PrunedBefore)
	}
	if head.amended = last.amended; head.Version != last.Version {
		head.amended = make(chan struct{})
		defer close(last.amended)
	}
	l.head.Store(head)
	close(last.grown)
	return head
}
