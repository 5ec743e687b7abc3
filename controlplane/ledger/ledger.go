// Package ledger is the log: an append-only Merkle tree of receipts, results and
// admin changes, in the one order in which they took effect.
//
// One writer at a time commits all that is waiting in one synced transaction, with
// no timer, and signs one checkpoint for it. Memory changes only after the commit.
// If a commit fails it may still have been stored, so nothing is answered from
// memory again until memory has been brought up to what the store holds.
//
// Several controllers may share a store. Its transactions are serial, and each
// writer catches up inside its own, so it decides by all that came before (peers.go).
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

	"golang.org/x/time/rate"

	"github.com/waybill-gateway/waybill/controlplane/index"
	"github.com/waybill-gateway/waybill/controlplane/store"
)

var (
	// ErrUnavailable wraps a failure to write. It is worth trying again.
	ErrUnavailable = errors.New("the log cannot be written")
	// ErrDamaged is returned for every write to a log that disagrees with its own
	// last checkpoint. Signing another would vouch for whatever was done to it.
	ErrDamaged = errors.New("the stored log does not match its last checkpoint: run `waybill receipts verify`")
	// ErrAmended is returned for what was decided on a state that another change has
	// since replaced. Nothing was stored, so it may be decided again.
	ErrAmended = errors.New("the configuration changed meanwhile; try again")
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

	// shared is set if other controllers write to the store.
	shared bool

	head atomic.Pointer[Head]
	// advancing is held to replace head and to add to the index.
	advancing sync.Mutex
	// unsure is set from a failed commit until memory has caught up with the store.
	unsure atomic.Bool
	// writeFailed is set from then until Check has been able to write.
	writeFailed atomic.Bool
	repairs     rate.Sometimes
	// turn is held by this controller's writer.
	turn chan struct{}

	waitingMu sync.Mutex
	waiting   []*batch

	// pruning is held from the planning of a pruning until it is logged.
	pruning sync.Mutex

	// life is the context of the work that goes on in the background.
	life       context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
}

// Open reads the head of the log, and indexes the entries that the stored index lacks.
func Open(ctx context.Context, config Config) (*Ledger, error) {
	l := &Ledger{reader: config.Reader, writer: config.Writer, key: config.Key, logger: config.Logger, now: config.Now, turn: make(chan struct{}, 1)}
	l.shared, l.repairs.Interval = l.writer.Shared(), repairInterval
	l.head.Store(&Head{grown: make(chan struct{}), amended: make(chan struct{})})
	var err error
	segmentSize := cmp.Or(config.SegmentSize, index.MaxSegment)
	l.index, err = index.Open(ctx, index.Config{Reader: l.reader, Writer: l.writer, Key: l.key.index, SegmentSize: segmentSize, PrunedBefore: l.prunedBefore})
	if err != nil {
		return nil, err
	}
	if err := l.indexBacklog(ctx, segmentSize); err != nil {
		return nil, fmt.Errorf("index the log: %w", err)
	}
	if _, err := l.reload(ctx, l.reader); err != nil {
		return nil, err
	}
	l.life, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	l.background.Go(func() { l.index.Run(l.life, l.logger) })
	if l.shared {
		l.background.Go(func() { l.keepUp(l.life) })
	}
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
