package ledger

import (
	"context"

	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// AnyVersion is for an event that no change to the configuration can overtake.
const AnyVersion = 0

// NoteAccount logs what a person did with an account, in one transaction with the
// rows that write stores for it. It gives the event its id. If version is not
// AnyVersion, it must still be in force, or the error is ErrAmended.
func (l *Ledger) NoteAccount(ctx context.Context, version int64, event *waybillv1.AccountEvent, write func(store.Tx) error) error {
	event.Id = receipt.NewID()
	return l.alone(ctx, receipt.AccountRecord, event, func(d *draft, position int64) error {
		if version != AnyVersion && version != d.version {
			return ErrAmended
		}
		d.alongside = func(tx store.Tx) error {
			if err := tx.MarkKept(ctx, position); err != nil {
				return err
			}
			return write(tx)
		}
		return nil
	})
}
