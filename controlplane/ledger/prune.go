package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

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
		pruning := &waybillv1.Pruning{Id: receipt.NewID(), Author: author, BeforeIndex: plan.GetStop(), BeforeTime: before}
		if pruning.Kept, err = l.countKept(ctx, Run{plan.GetStart(), plan.GetStop()}, before.AsTime()); err != nil {
			return nil, err
		}
		if err := l.logPruning(ctx, plan.GetStart(), pruning); err != nil {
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

// lastPruning returns the pruning that reached furthest, or nil. The table of changes
// is not signed, so its row counts only if it points to an entry that says the same.
func (l *Ledger) lastPruning(ctx context.Context, reader *store.Reader) (*waybillv1.Pruning, error) {
	listed, err := reader.LastPruning(ctx)
	if err != nil || listed.Before == 0 {
		return nil, err
	}
	row, err := reader.Entry(ctx, listed.Position)
	if unlessDamage(err) != nil {
		return nil, err
	}
	if entry, err := l.decode(row); err == nil && entry.GetPruning().GetBeforeIndex() == listed.Before {
		return entry.GetPruning(), nil
	}
	return nil, fmt.Errorf("%w: entry %d is not the pruning that the table changes lists", ErrDamaged, listed.Position)
}

// prunedBefore returns how far the log is pruned, which a pruning in doubt leaves at 0.
func (l *Ledger) prunedBefore(ctx context.Context, reader *store.Reader) (int64, error) {
	last, err := l.lastPruning(ctx, reader)
	return last.GetBeforeIndex(), unlessDamage(err)
}

// countKept returns how many entries must outlast the pruning of a run, with those
// that earlier prunings left. It goes by the entries themselves, because the tables
// that the plan came from are not signed. One that is missing or altered counts as
// kept, so that pruning never covers up damage.
func (l *Ledger) countKept(ctx context.Context, run Run, before time.Time) (int64, error) {
	last, err := l.lastPruning(ctx, l.reader)
	switch {
	case err != nil:
		return 0, err
	case last.GetBeforeIndex() > run.Start:
		return 0, ErrAmended // by another controller
	case last.GetBeforeIndex() < run.Start:
		return 0, ErrDamaged
	}
	kept := last.GetKept() + run.Stop - run.Start
	for next := run.Start; next < run.Stop; {
		rows, err := l.reader.Entries(ctx, next, run.Stop)
		if err != nil || len(rows) == 0 {
			return kept, err
		}
		for _, row := range rows {
			entry, err := l.decode(row)
			if next = row.Position + 1; err != nil {
				continue
			}
			if !entry.GetCommitTime().AsTime().Before(before) {
				return 0, fmt.Errorf("%w: entry %d is filed under an earlier time", ErrDamaged, row.Position)
			}
			if receipt.RecordOf(row.Leaf).Prunable() {
				kept--
			}
		}
	}
	return kept, nil
}

// logPruning logs one that was planned when the log was pruned up to start.
func (l *Ledger) logPruning(ctx context.Context, start int64, pruning *waybillv1.Pruning) error {
	// Owners that are only in memory would be lost with the entries that name them.
	if err := l.index.StoreOwners(ctx, pruning.GetBeforeIndex()); err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return l.alone(ctx, receipt.PruningRecord, pruning, func(d *draft) error {
		if d.prunedBefore != start {
			return ErrAmended
		}
		d.prunedBefore = pruning.GetBeforeIndex()
		return nil
	}, nil)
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
