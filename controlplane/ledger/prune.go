package ledger

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// entriesPerSweep is how many entries one transaction deletes. Commits go on between them.
const entriesPerSweep = 2000

// Prune drops the receipts, results and tallies committed before a time, or unless
// confirmed only says what it would drop. They are gone from every query once the
// pruning is logged. Deleting their rows goes on even if the caller leaves, and is
// taken up again by the next Open.
func (l *Ledger) Prune(ctx context.Context, author string, before *timestamppb.Timestamp, confirmed bool) (*waybillv1.PruneLogResponse, error) {
	l.pruning.Lock()
	defer l.pruning.Unlock()
	plan, err := l.planPruning(ctx, before)
	if err != nil || !confirmed {
		return plan, err
	}
	if plan.GetEntries() > 0 {
		if err := l.logPruning(ctx, &waybillv1.Pruning{Id: receipt.NewID(), Author: author, BeforeIndex: plan.GetStop(), BeforeTime: before}); err != nil {
			return nil, err
		}
	}
	select {
	case err := <-l.sweep(l.head.Load().PrunedBefore):
		return plan, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *Ledger) planPruning(ctx context.Context, before *timestamppb.Timestamp) (*waybillv1.PruneLogResponse, error) {
	head, err := l.Head(ctx)
	if err != nil {
		return nil, err
	}
	plan := &waybillv1.PruneLogResponse{Start: head.PrunedBefore}
	if plan.Stop, err = l.firstAt(ctx, Run{head.PrunedBefore, head.Size}, before.AsTime()); err != nil {
		return nil, err
	}
	kept, err := l.reader.CountChanges(ctx, plan.GetStart(), plan.GetStop())
	if plan.Entries = plan.GetStop() - plan.GetStart() - kept; err != nil || plan.GetEntries() == 0 {
		return plan, err
	}
	first, firstErr := l.timeOf(ctx, plan.GetStart())
	last, lastErr := l.timeOf(ctx, plan.GetStop()-1)
	plan.FirstTime, plan.LastTime = timestamppb.New(first), timestamppb.New(last)
	return plan, errors.Join(firstErr, lastErr)
}

func (l *Ledger) logPruning(ctx context.Context, pruning *waybillv1.Pruning) error {
	// Owners that are only in memory would be lost with the entries that name them.
	if err := l.index.StoreUpTo(ctx, pruning.GetBeforeIndex()); err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return l.alone(ctx, receipt.PruningRecord, pruning, func(d *draft, position int64) error {
		d.prunedBefore = pruning.GetBeforeIndex()
		return l.commit(ctx, d, func(tx store.Tx) error {
			return tx.MarkPruning(ctx, store.Pruning{Position: position, Before: d.prunedBefore})
		})
	})
}

// sweep deletes, in the background, whatever is left of the entries before a position.
func (l *Ledger) sweep(before int64) <-chan error {
	done := make(chan error, 1)
	l.background.Go(func() {
		err := l.deleteEntries(l.life, before)
		if err == nil {
			err = l.index.Prune(l.life, before)
		}
		if err != nil && l.life.Err() == nil {
			l.logger.Error("pruned entries are left in the database: prune again to delete them", "error", err)
		}
		done <- err
	})
	return done
}

func (l *Ledger) deleteEntries(ctx context.Context, before int64) error {
	for start := int64(0); ; start += entriesPerSweep {
		var err error
		if start, err = l.reader.FirstPrunable(ctx, start, before); errors.Is(err, store.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		err = l.writer.Write(ctx, func(tx store.Tx) error { return tx.DeletePrunable(ctx, start, min(start+entriesPerSweep, before)) })
		if err != nil {
			return fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
	}
}
