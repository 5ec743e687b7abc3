// Package witness holds the log to the checkpoints that a replica has seen, and
// raises an alarm if the log no longer extends one of them.
//
// A proof for every batch would cost more than the batch. So of each unbroken run of
// checkpoints only the last is proved, in the background. A run ends wherever the log
// could have been swapped: with its stream, at a pause, or when the size goes back.
// An older checkpoint is no alarm by itself, since one controller may lag another.
package witness

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	// longestGap is the pause that ends a run.
	longestGap = 250 * time.Millisecond
	// auditInterval is the least time between audits, unless one is urgent.
	auditInterval = 5 * time.Second
	// maxHeld bounds the checkpoints that await an audit. The oldest and the newest stay.
	maxHeld = 63
	// reminderInterval is how often an alarm is repeated.
	reminderInterval = time.Minute
)

// A Prover asks a controller for its newest checkpoint, and how that extends older ones.
type Prover func(context.Context, *waybillv1.ProveExtensionRequest) (*waybillv1.ProveExtensionResponse, error)

// A Witness is safe for concurrent use.
type Witness struct {
	prove  Prover
	logger *slog.Logger
	// due says that something is held, and urgent that it should not wait.
	due, urgent chan struct{}
	forks       atomic.Int64

	mu sync.Mutex
	// held has the last checkpoint so far of each run since the last audit.
	held []string
}

// New returns a witness that has seen nothing. It audits only while Run runs.
func New(prove Prover, logger *slog.Logger) *Witness {
	return &Witness{prove: prove, logger: logger, due: make(chan struct{}, 1), urgent: make(chan struct{}, 1)}
}

// Forks returns how many times the log was found not to extend what it had been.
func (w *Witness) Forks() int64 { return w.forks.Load() }

// Follow returns the function to call with each checkpoint of one stream, in order.
func (w *Witness) Follow() func(checkpoint string) {
	var last time.Time
	var lastSize int64
	return func(checkpoint string) {
		now, size := time.Now(), receipt.ClaimedSize(checkpoint)
		suspect := last.IsZero() || size <= lastSize
		w.hold(checkpoint, suspect || now.Sub(last) > longestGap)
		if last.IsZero() || size < lastSize {
			signal(w.urgent)
		}
		last, lastSize = now, size
	}
}

func (w *Witness) hold(checkpoint string, newRun bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch n := len(w.held); {
	case n == 0:
		w.held = append(w.held, checkpoint)
		signal(w.due)
	case newRun && n < maxHeld && w.held[n-1] != checkpoint:
		w.held = append(w.held, checkpoint)
	default:
		w.held[n-1] = checkpoint
	}
}

func signal(to chan struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// Run audits until ctx ends. An idle replica asks nothing.
func (w *Witness) Run(ctx context.Context) {
	var a auditor
	var reminders <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-reminders:
			w.alarm(a.fork)
			continue
		case <-w.due:
		}
		w.mu.Lock()
		a.unproved, w.held = append(a.unproved, w.held...), nil
		w.mu.Unlock()

		for failures := 0; ; failures++ {
			forked, err := a.audit(ctx, w.prove)
			if forked {
				w.forks.Add(1)
				w.alarm(a.fork)
				reminders = time.Tick(reminderInterval)
			} else if err != nil && ctx.Err() == nil && failures%int(reminderInterval/auditInterval) == 1 {
				w.logger.Warn("no controller proves that the log extends this replica's last checkpoint; retrying", "error", err)
			}
			select {
			case <-ctx.Done():
				return
			case <-w.urgent:
			case <-time.After(auditInterval):
			}
			if err == nil {
				break
			}
		}
	}
}

func (w *Witness) alarm(f fork) {
	w.logger.Error("THE LOG HAS FORKED: it does not extend a checkpoint that this replica saw, so receipts were lost or rewritten. "+
		"Unless an admin restored a backup, keep these two signed checkpoints and investigate", "seen", f.seen, "now", f.now)
}

// A fork is two checkpoints, of which the later does not extend the earlier.
type fork struct{ seen, now string }

// An auditor links each of the log's heads to the one before.
type auditor struct {
	// unproved starts with the head at the last audit.
	unproved []string
	fork     fork
}

// audit has a controller prove every checkpoint. After a fork it goes on from the new log.
func (a *auditor) audit(ctx context.Context, prove Prover) (forked bool, err error) {
	request := new(waybillv1.ProveExtensionRequest)
	for _, checkpoint := range a.unproved {
		request.Sizes = append(request.Sizes, receipt.ClaimedSize(checkpoint))
	}
	ctx, cancel := context.WithTimeout(ctx, auditInterval)
	defer cancel()
	response, err := prove(ctx, request)
	if err != nil {
		return false, err
	}
	if len(response.GetProofs()) != len(a.unproved) {
		return false, errors.New("the controller did not answer for each checkpoint")
	}
	head := response.GetCheckpoint()
	for i, seen := range a.unproved {
		if !extends(head, seen, response.GetProofs()[i]) {
			forked, a.fork = true, fork{seen, head}
			break
		}
	}
	a.unproved = []string{head}
	return forked, nil
}

// extends reports whether a proof leads from one checkpoint to another of the same log.
// Signatures are left to callees and auditors: who signed a fork makes it no less of one.
func extends(newer, older string, proof []byte) bool {
	newOrigin, newTree, newErr := parse(newer)
	oldOrigin, oldTree, oldErr := parse(older)
	return newErr == nil && oldErr == nil && newOrigin == oldOrigin && receipt.Extends(newTree, oldTree, proof)
}

func parse(checkpoint string) (origin string, tree tlog.Tree, err error) {
	lines := append(strings.SplitN(checkpoint, "\n", 4), "", "")
	tree.N = receipt.ClaimedSize(checkpoint)
	tree.Hash, err = tlog.ParseHash(lines[2])
	return lines[0], tree, err
}
