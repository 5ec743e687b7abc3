package ledger

import (
	"context"

	"github.com/waybill-gateway/waybill/controlplane/approval"
	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// Answer logs an answer to an access request, in one transaction with what it does
// to the request, and returns the request as it then is. version is the one at which
// the author's right was checked: a later change may have taken it away.
func (l *Ledger) Answer(ctx context.Context, version int64, answer *waybillv1.Answer, approver *waybillv1.Principal) (answered *waybillv1.AccessRequest, err error) {
	err = l.alone(ctx, receipt.AnswerRecord, answer, func(d *draft, position int64) (err error) {
		if d.version != version {
			return ErrAmended
		}
		book := approval.NewBook(d.reader, d.time)
		if answered, err = book.Answer(ctx, answer, approver); err != nil {
			return err
		}
		d.alongside = func(tx store.Tx) error {
			if err := tx.MarkKept(ctx, position); err != nil {
				return err
			}
			return book.Write(ctx, tx)
		}
		return nil
	})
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
