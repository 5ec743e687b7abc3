package link

import (
	"context"
	"sync/atomic"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// leaveWait is how long a replica that is stopping tries to say so.
const leaveWait = time.Second

// confirmations holds the newest version to confirm. It makes older ones needless.
type confirmations struct {
	version atomic.Int64
	due     chan struct{}
}

// Confirm tells the controller, without waiting, that no call in flight is one that
// a policy version revokes.
func (l *Link) Confirm(version int64) {
	l.confirmations.version.Store(version)
	l.confirmations.remind()
}

func (c *confirmations) remind() {
	select {
	case c.due <- struct{}{}:
	default:
	}
}

func (l *Link) confirm(ctx context.Context, e *errand) error {
	for {
		e.rest()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-l.confirmations.due:
		}
		e.expect()
		if _, err := l.controller.Confirm(ctx, &waybillv1.ConfirmRequest{Instance: l.instance, Version: l.confirmations.version.Load()}); err != nil {
			l.confirmations.remind()
			return err
		}
		e.answered()
	}
}

// leave spares a later revocation from waiting for this replica.
func (l *Link) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), leaveWait)
	defer cancel()
	_, _ = l.controller.Confirm(ctx, &waybillv1.ConfirmRequest{Instance: l.instance, Leaving: true})
}
