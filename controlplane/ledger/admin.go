package ledger

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/waybill-gateway/waybill/controlplane/approval"
	"github.com/waybill-gateway/waybill/controlplane/index"
	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// alone commits an admin's entry by itself, and lists it among those that are never
// pruned. check may refuse it, and write stores other rows in the same transaction.
// Either may be nil.
func (l *Ledger) alone(ctx context.Context, kind receipt.Record, done proto.Message, check func(*draft) error, write func(store.Tx) error) error {
	body, err := proto.Marshal(done)
	if err != nil {
		return err
	}
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	_, err = l.commit(ctx, 1, func(d *draft) error {
		position := l.add(d, &record{kind: kind, body: body, keys: index.KeysOf(nil, nil)})
		d.alongside = func(tx store.Tx) error {
			if err := list(ctx, tx, position, done); err != nil || write == nil {
				return err
			}
			return write(tx)
		}
		if check == nil {
			return nil
		}
		return check(d)
	})
	return err
}

func list(ctx context.Context, tx store.Tx, position int64, done proto.Message) error {
	switch done := done.(type) {
	case *waybillv1.Change:
		return tx.MarkChange(ctx, position, done.GetVersion())
	case *waybillv1.Pruning:
		return tx.MarkPruning(ctx, store.Pruning{Position: position, Before: done.GetBeforeIndex()})
	}
	return tx.MarkKept(ctx, position)
}

// Amend logs a change, in one transaction with the rows that write stores for it.
// From that commit on, a receipt decided on an older version is turned back. Unless
// the change follows the version in force, it returns ErrAmended.
func (l *Ledger) Amend(ctx context.Context, change *waybillv1.Change, write func(store.Tx) error) error {
	if err := l.awaitRespite(ctx); err != nil {
		return err
	}
	return l.alone(ctx, receipt.ChangeRecord, change, func(d *draft) error {
		if d.version != receipt.VersionBefore(change) {
			return ErrAmended
		}
		d.version = change.GetVersion()
		return nil
	}, write)
}

// NoteRefusal logs a refused call.
func (l *Ledger) NoteRefusal(ctx context.Context, call *waybillv1.RefusedCall) error {
	return l.alone(ctx, receipt.RefusedRecord, call, nil, nil)
}

// AnyVersion is for an event that no change to the configuration can overtake.
const AnyVersion = 0

// NoteAccount logs what a person did with an account, in one transaction with the
// rows that write stores for it. It gives the event its id. If version is not
// AnyVersion, it must still be in force, or the error is ErrAmended.
func (l *Ledger) NoteAccount(ctx context.Context, version int64, event *waybillv1.AccountEvent, write func(store.Tx) error) error {
	event.Id = receipt.NewID()
	return l.alone(ctx, receipt.AccountRecord, event, func(d *draft) error {
		if version != AnyVersion && version != d.version {
			return ErrAmended
		}
		return nil
	}, write)
}

// Answer logs an answer to an access request, in one transaction with what it does
// to the request, and returns the request as it then is. version is the one at which
// the author's right was checked: a later change may have taken it away.
func (l *Ledger) Answer(ctx context.Context, version int64, answer *waybillv1.Answer, approver *waybillv1.Principal) (answered *waybillv1.AccessRequest, err error) {
	var book *approval.Book
	err = l.alone(ctx, receipt.AnswerRecord, answer, func(d *draft) (err error) {
		if d.version != version {
			return ErrAmended
		}
		book = approval.NewBook(d.reader, d.time)
		answered, err = book.Answer(ctx, answer, approver)
		return err
	}, func(tx store.Tx) error { return book.Write(ctx, tx) })
	return answered, err
}

// Requests answers a replica's look-up by the clock that its receipt's commit will go by.
func (l *Ledger) Requests(ctx context.Context, gateway string, asked *waybillv1.LookUpRequestsRequest) (*waybillv1.LookUpRequestsResponse, error) {
	head, err := l.Head(ctx)
	if err != nil {
		return nil, err
	}
	return approval.NewBook(l.reader, l.timeAfter(head)).LookUp(ctx, gateway, asked)
}

// Changes returns up to limit of the admins' entries in a run, newest first.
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

// History returns the changes that lead from one policy version to a later one, oldest
// first. Each names the version before it, so none can be missing or out of place.
func (l *Ledger) History(ctx context.Context, from, to int64) ([]*waybillv1.Change, error) {
	rows, err := l.reader.ChangesBetween(ctx, from, to)
	if err != nil {
		return nil, err
	}
	changes := make([]*waybillv1.Change, 0, len(rows))
	for _, row := range rows {
		entry, err := l.decode(row)
		if err != nil {
			return nil, err
		}
		if change := entry.GetChange(); receipt.VersionBefore(change) == from {
			changes, from = append(changes, change), change.GetVersion()
		}
	}
	if from != to {
		return nil, fmt.Errorf("%w: the change after version %d is missing", ErrDamaged, from)
	}
	return changes, nil
}
