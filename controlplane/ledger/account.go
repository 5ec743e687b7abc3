package ledger

import (
	"context"

	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// NoteAccount logs what a person did with an account, in one transaction with the
// rows that write stores for it. It gives the event its id.
func (l *Ledger) NoteAccount(ctx context.Context, event *waybillv1.AccountEvent, write func(store.Tx) error) error {
	event.Id = receipt.NewID()
	return l.alone(ctx, receipt.AccountRecord, event, func(d *draft, position int64) error {
		d.alongside = func(tx store.Tx) error {
			if err := tx.MarkKept(ctx, position); err != nil {
				return err
			}
			return write(tx)
		}
		return nil
	})
}
