package controlplane

import (
	"context"
	"sync"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// Refused calls are never pruned, so only so many are logged in each window. The
// limit for one author keeps a noisy one from hiding the others.
const (
	refusalWindow     = 10 * time.Minute
	refusalsPerAuthor = 20
	refusalsInAll     = 200
)

type refusalQuota struct {
	mu       sync.Mutex
	end      time.Time
	byAuthor map[string]int
	inAll    int
	unlogged int64
}

// take reports whether a refusal may be logged, and if so how many before it were not.
func (q *refusalQuota) take(author string, now time.Time) (unlogged int64, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !now.Before(q.end) {
		q.end, q.byAuthor, q.inAll = now.Add(refusalWindow), map[string]int{}, 0
	}
	if q.inAll == refusalsInAll || q.byAuthor[author] == refusalsPerAuthor {
		q.unlogged++
		return 0, false
	}
	q.inAll++
	q.byAuthor[author]++
	unlogged, q.unlogged = q.unlogged, 0
	return unlogged, true
}

// logRefusal records a refused call, even if its caller has left.
func (c *Controller) logRefusal(ctx context.Context, v *visit, detail string) {
	unlogged, ok := c.refusals.take(v.author, c.now())
	if !ok {
		return
	}
	call := &waybillv1.RefusedCall{Id: receipt.NewID(), Author: v.author, Procedure: v.procedure, Detail: detail, Unlogged: unlogged}
	if err := c.log.NoteRefusal(context.WithoutCancel(ctx), call); err != nil {
		c.logger.Error("cannot log a refused call", "author", v.author, "procedure", v.procedure, "error", err)
	}
}
