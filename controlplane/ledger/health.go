package ledger

import (
	"context"
	"fmt"
	"time"

	"github.com/waybill-gateway/waybill/controlplane/store"
)

// repairInterval is how often a damaged log is read again, in case it has been mended.
const repairInterval = 5 * time.Second

// Known returns the newest head that this controller knows of, without asking the store.
func (l *Ledger) Known() *Head { return l.head.Load() }

// Check says why the log could not take a commit, if it could not. After a failed
// write it tries writes of its own, so it passes again with no call to find that out.
func (l *Ledger) Check(ctx context.Context) error {
	if l.head.Load().damaged {
		l.repairs.Do(func() { l.unsure.Store(true) })
	}
	head, err := l.Await(ctx)
	switch {
	case err != nil:
		return err
	case head.damaged:
		return ErrDamaged
	case !l.writeFailed.Swap(false):
		return nil
	}
	if err := store.Probe(ctx, l.writer); err != nil {
		l.writeFailed.Store(true)
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return nil
}
