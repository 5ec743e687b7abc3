package quota

import (
	"context"
	"time"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

// replyWait is how long a reply waits for memory. It outlasts the time that a slow
// caller may hold another reply's.
const replyWait = 150 * time.Second

var errReplyDropped = receipt.Refuse(receipt.ReplyDropped, "this replica found no memory for the reply in time, and the call may have run")

// A Ticket is what one call holds. The zero value, like one that has left, holds
// nothing and is refused nothing. It must not be copied.
type Ticket struct {
	quota            *Quota
	caller, upstream *account
	held             amounts
}

// Enter makes t the ticket of a new call, whose request takes requestBytes as far as is known.
func (q *Quota) Enter(t *Ticket, who Caller, requestBytes int64, now func() time.Time) *receipt.Refusal {
	q.mu.Lock()
	defer q.mu.Unlock()
	t.quota, t.caller = q, open(q.callers, who)
	t.caller.tickets++
	refusal := t.makeRoom(Calls, 1)
	if refusal == nil && requestBytes > 0 {
		refusal = t.makeRoom(RequestBytes, requestBytes)
	}
	if refusal == nil && q.limits.CallerRate > 0 && who.known() {
		refusal = q.checkRate(t.caller, now())
	}
	if refusal != nil {
		t.leave()
	}
	return refusal
}

// lock locks the quota and reports true, unless the ticket holds nothing.
func (t *Ticket) lock() bool {
	if t.quota == nil {
		return false
	}
	if t.quota.mu.Lock(); t.caller == nil {
		t.quota.mu.Unlock()
		return false
	}
	return true
}

// Aim counts the call against its upstream too. A stream stops counting as a call,
// so that idle ones keep no call out. Only the first Aim that succeeds counts.
func (t *Ticket) Aim(upstream string, stream bool) *receipt.Refusal {
	if !t.lock() {
		return nil
	}
	q := t.quota
	defer q.mu.Unlock()
	if t.upstream != nil {
		return nil
	}
	if stream && t.held[Streams] == 0 {
		if refusal := t.take(Streams, 1); refusal != nil {
			return refusal
		}
		t.giveBack(Calls)
	}
	a := open(q.upstreams, upstream)
	for pool := range Pools {
		if n := t.held[pool]; n > 0 && !q.upstreamMayHold(pool, a.held[pool]+n, q.size[pool]-q.used[pool]) {
			return upstreamFull[pool]
		}
	}
	for pool := range Pools {
		a.held[pool] += t.held[pool]
	}
	t.upstream = a
	a.tickets++
	return nil
}

// growRequest takes n more bytes for a request of unknown length.
func (t *Ticket) growRequest(n int64) *receipt.Refusal {
	if !t.lock() {
		return nil
	}
	defer t.quota.mu.Unlock()
	return t.makeRoom(RequestBytes, n)
}

// GrowReply takes n more bytes for a reply or an event. The call has run, so it waits
// for them, which slows the upstream down. Replies that are all half read would wait
// for each other for ever, so one at a time may overdraw the pool.
func (t *Ticket) GrowReply(ctx context.Context, n int64) error {
	var timeout <-chan time.Time
	for freed := t.tryReply(n); freed != nil; freed = t.tryReply(n) {
		if timeout == nil {
			timeout = time.After(replyWait)
		}
		select {
		case <-freed:
		case <-timeout:
			return errReplyDropped
		case <-ctx.Done():
			return receipt.AsRefusal(context.Cause(ctx), receipt.CallerLeft)
		}
	}
	return nil
}

// tryReply returns nil if it took the bytes, and otherwise when to try again.
func (t *Ticket) tryReply(n int64) <-chan struct{} {
	if !t.lock() {
		return nil
	}
	q := t.quota
	defer q.mu.Unlock()
	if q.overdrawn == t || t.take(ReplyBytes, n) == nil {
		return nil
	}
	if q.overdrawn == nil {
		q.overdrawn = t
		return nil
	}
	if q.freed == nil {
		q.freed = make(chan struct{})
	}
	return q.freed
}

// Release gives back all that the ticket holds of one pool.
func (t *Ticket) Release(pool Pool) {
	if t.lock() {
		defer t.quota.mu.Unlock()
		t.giveBack(pool)
	}
}

// Leave gives back everything.
func (t *Ticket) Leave() {
	if t.lock() {
		defer t.quota.mu.Unlock()
		t.leave()
	}
}

func (t *Ticket) leave() {
	for pool := range Pools {
		t.giveBack(pool)
	}
	if t.caller.tickets--; t.upstream != nil {
		t.upstream.tickets--
	}
	t.caller, t.upstream = nil, nil
}

func (t *Ticket) take(pool Pool, n int64) *receipt.Refusal {
	q := t.quota
	free, callers := q.size[pool]-q.used[pool]-n, t.caller.held[pool]+n
	switch {
	case t.held[pool]+n > free && t.held[pool] == t.caller.held[pool]:
		return poolFull[pool]
	case !q.callerMayHold(pool, callers, free):
		return callerFull[pool]
	case t.upstream != nil && !q.upstreamMayHold(pool, t.upstream.held[pool]+n, free):
		return upstreamFull[pool]
	}
	t.add(pool, n)
	return nil
}

func (q *Quota) callerMayHold(pool Pool, held, free int64) bool {
	return held <= free && (pool != Calls || held <= q.limits.CallsPerCaller)
}

func (q *Quota) upstreamMayHold(pool Pool, held, free int64) bool {
	return held <= upstreamWeight*free && (pool != Calls || held <= q.limits.CallsPerUpstream)
}

func (t *Ticket) giveBack(pool Pool) {
	q := t.quota
	if pool == ReplyBytes && (t.held[pool] > 0 || q.overdrawn == t) {
		if q.overdrawn == t {
			q.overdrawn = nil
		}
		if q.freed != nil {
			close(q.freed)
			q.freed = nil
		}
	}
	t.add(pool, -t.held[pool])
}

func (t *Ticket) add(pool Pool, n int64) {
	t.held[pool] += n
	t.quota.used[pool] += n
	if t.caller.held[pool] += n; t.upstream != nil {
		t.upstream.held[pool] += n
	}
}
