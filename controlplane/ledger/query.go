package ledger

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/controlplane/index"
	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A Run is the entries at [Start, Stop).
type Run struct{ Start, Stop int64 }

// An Order is that in which entries are yielded.
type Order bool

// The orders.
const (
	OldestFirst Order = false
	NewestFirst Order = true
)

// Between returns the run that was committed from since and before until. Either may be nil.
func (l *Ledger) Between(ctx context.Context, head *Head, since, until *timestamppb.Timestamp) (run Run, err error) {
	run.Stop = head.Size
	if until != nil {
		if run.Stop, err = l.firstAt(ctx, run, until.AsTime()); err != nil {
			return Run{}, err
		}
	}
	if since != nil {
		run.Start, err = l.firstAt(ctx, run, since.AsTime())
	}
	return run, err
}

// firstAt returns the first position in a run that was committed at or after a time,
// or the run's end. Commit times never go back, so it needs no index.
func (l *Ledger) firstAt(ctx context.Context, run Run, at time.Time) (int64, error) {
	for run.Start < run.Stop {
		middle := run.Start + (run.Stop-run.Start)/2
		committed, err := l.timeOf(ctx, middle)
		if err != nil {
			return 0, err
		}
		if committed.Before(at) {
			run.Start = middle + 1
		} else {
			run.Stop = middle
		}
	}
	return run.Start, nil
}

// timeOf returns the commit time of the entry at a position, pruned or not.
func (l *Ledger) timeOf(ctx context.Context, position int64) (time.Time, error) {
	commit, err := l.reader.CommitOf(ctx, position)
	if errors.Is(err, store.ErrNotFound) {
		err = ErrDamaged
	}
	return time.Unix(0, commit.Time), err
}

// Receipts yields those in a run that meet a filter. It ignores the filter's times,
// which Between turns into a run.
func (l *Ledger) Receipts(ctx context.Context, head *Head, filter *waybillv1.ReceiptFilter, run Run, order Order) iter.Seq2[*Entry, error] {
	query, err := l.query(ctx, head, filter, run, order)
	if err != nil {
		return func(yield func(*Entry, error) bool) { yield(nil, err) }
	}
	return l.search(ctx, head, query)
}

// Positions yields where Receipts would look, oldest first, and reads none of those
// entries. So it trusts the index's 64-bit hashes, which is enough for a count.
func (l *Ledger) Positions(ctx context.Context, head *Head, filter *waybillv1.ReceiptFilter, run Run) iter.Seq2[int64, error] {
	run.Start = max(run.Start, head.PrunedBefore)
	query, err := l.query(ctx, head, filter, run, OldestFirst)
	if err != nil {
		return func(yield func(int64, error) bool) { yield(0, err) }
	}
	return l.index.Search(ctx, query)
}

func (l *Ledger) query(ctx context.Context, head *Head, filter *waybillv1.ReceiptFilter, run Run, order Order) (index.Query, error) {
	query := index.Query{Start: run.Start, Stop: run.Stop, NewestFirst: order == NewestFirst}
	if task := filter.GetTask(); task != "" {
		clause, err := l.taskClause(ctx, head, task, run.Start)
		if err != nil {
			return query, err
		}
		query.Clauses = append(query.Clauses, clause)
	}
	// The rarest go first, because a segment is left at the first that it fails.
	for _, clause := range []index.Clause{
		index.Is(filter.GetMessage(), index.Message),
		index.Is(filter.GetChain(), index.Chain),
		index.Is(filter.GetObserved(), index.Observed),
		index.Is(filter.GetResource(), index.Resource),
		index.Is(filter.GetSubject(), index.Subject),
		index.Is(filter.GetActor(), index.Actor),
		index.Is(filter.GetInvolving(), index.Subject, index.Between, index.Actor, index.Target),
		index.Is(filter.GetSkill(), index.Skill),
		index.Is(filter.GetTarget(), index.Target),
		index.Is(filter.GetReason(), index.Reason),
		index.Is(filter.GetOutcome(), index.Outcome),
	} {
		if clause.Terms[0].Value != "" {
			query.Clauses = append(query.Clauses, clause)
		}
	}
	if len(query.Clauses) == 0 {
		query.Clauses = []index.Clause{{Terms: []index.Term{{Field: index.Outcome, Value: receipt.Allow}, {Field: index.Outcome, Value: receipt.Deny}}}}
	}
	return query, nil
}

// taskClause is met by the receipts that name a task, and by those whose result
// does: the call that began a task could not have named it.
func (l *Ledger) taskClause(ctx context.Context, head *Head, task string, start int64) (index.Clause, error) {
	clause := index.Is(task, index.Task)
	results := index.Query{Clauses: []index.Clause{index.Is(task, index.ResultTask)}, Start: start, Stop: head.Size}
	for found, err := range l.search(ctx, head, results) {
		if err != nil {
			return clause, err
		}
		call, err := l.relative(ctx, head, found.GetResult().GetReceiptId(), found.GetResult().GetGateway())
		if err != nil {
			return clause, err
		}
		if call != nil && call.GetReceipt().GetTaskId() != task {
			clause.Positions = append(clause.Positions, call.GetIndex())
		}
	}
	slices.Sort(clause.Positions)
	return clause, nil
}

// TaskOrigin returns the receipt of the call whose result first gave a task, with
// exactly that ownership, to a gateway's caller.
func (l *Ledger) TaskOrigin(ctx context.Context, gateway, task string, ownership *waybillv1.Ownership) (*waybillv1.Receipt, error) {
	head, err := l.Head(ctx)
	if err != nil {
		return nil, err
	}
	for found, err := range l.search(ctx, head, index.Query{Clauses: []index.Clause{index.Is(task, index.ResultTask)}, Stop: head.Size}) {
		if err != nil {
			return nil, err
		}
		if result := found.GetResult(); result.GetGateway() == gateway && proto.Equal(result.GetOwns(), ownership) {
			call, err := l.relative(ctx, head, result.GetReceiptId(), gateway)
			if call == nil {
				return nil, cmp.Or(err, ErrNotFound)
			}
			return call.GetReceipt(), nil
		}
	}
	return nil, ErrNotFound
}

// relative returns the receipt that a record of one gateway names, or nil if that
// gateway has none with the id.
func (l *Ledger) relative(ctx context.Context, head *Head, id, gateway string) (*Entry, error) {
	entry, err := l.byID(ctx, head, id)
	if entry == nil || entry.GetReceipt().GetGateway() != gateway {
		return nil, err
	}
	return entry, nil
}

// Changes returns up to limit of the changes, prunings and refused calls in a run, newest first.
func (l *Ledger) Changes(ctx context.Context, run Run, limit int) ([]*waybillv1.Entry, error) {
	positions, err := l.reader.NewestChanges(ctx, run.Start, run.Stop, limit)
	if err != nil {
		return nil, err
	}
	changes := make([]*waybillv1.Entry, len(positions))
	for i, position := range positions {
		entry, err := l.entry(ctx, position)
		if errors.Is(err, store.ErrNotFound) {
			err = ErrDamaged
		}
		if err != nil {
			return nil, err
		}
		changes[i] = entry.Entry
	}
	return changes, nil
}
