package ledger

import (
	"context"
	"fmt"
	"time"

	"github.com/waybill-gateway/waybill/controlplane/index"
	"github.com/waybill-gateway/waybill/controlplane/merkle"
	"github.com/waybill-gateway/waybill/controlplane/store"
)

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

// settle is Head for a caller that holds the turn, and on a shared store is in a transaction.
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

// publish makes a head the newest, and wakes those who wait for one. keys are those
// of its last entries, of which a reload that failed halfway may have indexed some.
// The caller holds advancing.
func (l *Ledger) publish(head *Head, keys []index.Keys) *Head {
	last := l.head.Load()
	unindexed := min(max(int(head.Size-l.index.Size()), 0), len(keys))
	l.index.Add(keys[len(keys)-unindexed:]...)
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
