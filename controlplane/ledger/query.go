package ledger

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/waybill-gateway/waybill/controlplane/index"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// An Order is that in which entries are yielded.
type Order bool

// The orders.
const (
	OldestFirst Order = false
	NewestFirst Order = true
)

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
