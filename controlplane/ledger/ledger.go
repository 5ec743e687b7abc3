// Package ledger is the log: an append-only Merkle tree of receipts, results and
// admin changes, in the one order in which they took effect.
//
// One writer at a time commits all that is waiting in one synced transaction, with
// no timer, and signs one checkpoint for it. Memory changes only after the commit.
// If a commit fails it may still have been stored, so nothing is answered from
// memory again until memory has been brought up to what the store holds.
package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-gateway/waybill/controlplane/index"
	"github.com/waybill-gateway/waybill/controlplane/merkle"
	"github.com/waybill-gateway/waybill/controlplane/store"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

var (
	// ErrUnavailable wraps a failure to write. It is worth trying again.
	ErrUnavailable = errors.New("the log cannot be written")
	// ErrDamaged is returned for every write to a log that disagrees with its own
	// last checkpoint. Signing another would vouch for whatever was done to it.
	ErrDamaged = errors.New("the stored log does not match its last checkpoint: run `waybill receipts verify`")
	// ErrOutOfRange is wrapped by the error for a place that is not, or no longer, in the log.
	ErrOutOfRange = errors.New("out of range")
	// ErrNotFound is returned for a receipt that is not in the log.
	ErrNotFound = errors.New("no such receipt")
)

// Config is what a Ledger is made of.
type Config struct {
	Reader *store.Reader
	Writer store.Writer
	Key    Key
	Logger *slog.Logger
	Now    func() time.Time
	// SegmentSize is the number of entries in a segment of the index. The default,
	// and the most, is index.MaxSegment.
	SegmentSize int64
}

// A Ledger is safe for concurrent use.
type Ledger struct {
	reader *store.Reader
	writer store.Writer
	key    Key
	logger *slog.Logger
	now    func() time.Time
	index  *index.Index

	head atomic.Pointer[Head]
	// unsure is set from a failed commit until memory has caught up with the store.
	unsure atomic.Bool

	// turn is held by the writer, and covers edge and damaged.
	turn    chan struct{}
	edge    merkle.Edge
	damaged bool

	waitingMu sync.Mutex
	waiting   []*batch

	// pruning is held from the planning of a pruning until it is logged.
	pruning sync.Mutex

	// life is the context of the work that goes on in the background.
	life       context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
}

// A Head is the log as of one commit. It never changes.
type Head struct {
	Size       int64
	Checkpoint string
	// Version is the policy version in force.
	Version int64
	// PrunedBefore is the position before which only admins' entries are kept.
	PrunedBefore int64
	time         time.Time

	grown, amended chan struct{}
}

// Grown is closed by the next commit.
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

// Open reads the head of the log, and indexes the entries that the stored index lacks.
func Open(ctx context.Context, config Config) (*Ledger, error) {
	l := &Ledger{reader: config.Reader, writer: config.Writer, key: config.Key, logger: config.Logger, now: config.Now, turn: make(chan struct{}, 1)}
	l.head.Store(&Head{grown: make(chan struct{}), amended: make(chan struct{})})
	var err error
	if l.index, err = index.Open(ctx, l.reader, l.writer, cmp.Or(config.SegmentSize, index.MaxSegment)); err != nil {
		return nil, err
	}
	if err := l.catchUp(ctx); err != nil {
		return nil, err
	}
	l.life, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	l.background.Go(func() { l.index.Run(l.life, l.logger) })
	l.sweep(l.head.Load().PrunedBefore)
	return l, nil
}

// Close stops the work that goes on behind commits. The next Open takes it up.
func (l *Ledger) Close() {
	l.stop()
	l.background.Wait()
}

// Key returns the log's public key, in signed-note form.
func (l *Ledger) Key() string { return l.key.Public() }

// Head returns the log as of its last commit. The index covers all of it.
func (l *Ledger) Head(ctx context.Context) (*Head, error) {
	if l.unsure.Load() {
		return l.Await(ctx)
	}
	return l.head.Load(), nil
}

// Await is Head once the commit in progress, if any, is over.
func (l *Ledger) Await(ctx context.Context) (*Head, error) {
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	return l.settle(ctx)
}

// settle is Head for one who holds the turn.
func (l *Ledger) settle(ctx context.Context) (*Head, error) {
	if l.unsure.Load() {
		if err := l.catchUp(ctx); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		l.unsure.Store(false)
	}
	return l.head.Load(), nil
}

// catchUp brings memory up to what the store holds.
func (l *Ledger) catchUp(ctx context.Context) error {
	commit, err := l.reader.LastCommit(ctx)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("read the head of the log: %w", err)
	}
	if l.damaged, err = l.readEdge(ctx, commit); err != nil {
		return fmt.Errorf("read the edge of the log: %w", err)
	}
	if l.damaged {
		l.logger.Error("refusing every call and change", "error", ErrDamaged)
	}
	if err := l.reindex(ctx, commit.Size); err != nil {
		return fmt.Errorf("index the log: %w", err)
	}
	pruning, err := l.reader.LastPruning(ctx)
	if err != nil {
		return fmt.Errorf("read how far the log is pruned: %w", err)
	}
	l.publish(commit, pruning.Before)
	return nil
}

// readEdge loads the edge of the tree, and reports whether it belies the last commit.
func (l *Ledger) readEdge(ctx context.Context, last store.Commit) (damaged bool, err error) {
	stray, err := l.reader.StrayEntry(ctx)
	if damaged = stray != nil || l.index.Size() > last.Size; err != nil || damaged || last.Size == 0 {
		return damaged, err
	}
	if l.edge, err = merkle.ReadEdge(last.Size, l.hashes(ctx)); errors.Is(err, ErrDamaged) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	signed, err := receipt.OpenCheckpoint(last.Checkpoint, l.key.verifier)
	return err != nil || signed != l.edge.Grow(nil).Tree(), nil
}

// reindex adds entries to the index up to size. One that is missing or altered is
// given no keys, and left for verification to name.
func (l *Ledger) reindex(ctx context.Context, size int64) error {
	skipTo := func(position int64) {
		if next := l.index.Size(); next < position {
			l.logger.Error("entries are missing or altered: run `waybill receipts verify`", "first", next, "count", position-next)
			for range position - next {
				l.index.Add(index.KeysOf(nil, nil))
			}
		}
	}
	for next := l.index.Size(); next < size; {
		rows, err := l.reader.Entries(ctx, next, size)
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

// publish makes a commit the head, and wakes those who wait for one.
func (l *Ledger) publish(commit store.Commit, prunedBefore int64) *Head {
	last := l.head.Load()
	head := &Head{
		Size: commit.Size, Checkpoint: commit.Checkpoint, Version: commit.Version, PrunedBefore: prunedBefore,
		time: time.Unix(0, commit.Time), grown: make(chan struct{}), amended: last.amended,
	}
	if head.Version != last.Version {
		head.amended = make(chan struct{})
		defer close(last.amended)
	}
	l.head.Store(head)
	close(last.grown)
	return head
}
