package credential

import (
	"context"
	"sync"
	"time"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	// refreshTimeout bounds one refresh, and so the goroutine that makes it.
	refreshTimeout = 10 * time.Second
	// retryInterval is how long a failed refresh answers for the next.
	retryInterval = time.Second
	// discardInterval is the least time between two discards.
	discardInterval = 10 * time.Second
	// expiryMargin leaves time to commit a receipt and send the request.
	expiryMargin = 30 * time.Second
)

// A lease is a credential and how long it lasts.
type lease struct {
	stamp stamp
	life  time.Duration
}

// A cache holds one lease. It renews the lease in the background once three
// quarters of its life have passed, so calls wait only when there is none.
type cache struct {
	issue   func(context.Context) (lease, *receipt.Refusal)
	now     func() time.Time
	timeout time.Duration

	mu          sync.Mutex
	stamp       stamp
	usableUntil time.Time
	refreshAt   time.Time
	discardedAt time.Time
	latest      *refresh
}

// A refresh is one attempt at a lease, shared by every call that waits for it.
type refresh struct {
	done chan struct{}
	// One of these is set when done is closed.
	stamp   stamp
	failure *receipt.Refusal
}

func (c *cache) get(ctx context.Context) (stamp, error) {
	current, pending := c.look()
	if current != nil {
		return current, nil
	}
	select {
	case <-ctx.Done():
		return nil, unavailable("the caller left before the credential was ready")
	case <-pending.done:
	}
	if pending.failure != nil {
		return nil, pending.failure
	}
	return pending.stamp, nil
}

// look starts a refresh if one is due. It returns the stamp if that is usable,
// and otherwise the refresh that answers for it.
func (c *cache) look() (stamp, *refresh) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.now()
	if !c.refreshing() && !now.Before(c.refreshAt) {
		c.latest = &refresh{done: make(chan struct{})}
		go c.run(c.latest, now)
	}
	if now.Before(c.usableUntil) {
		return c.stamp, nil
	}
	return nil, c.latest
}

func (c *cache) refreshing() bool {
	return c.latest != nil && c.latest.stamp == nil && c.latest.failure == nil
}

// run belongs to no call, so a caller that leaves does not fail the others.
func (c *cache) run(r *refresh, began time.Time) {
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	issued, failure := c.issue(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	defer close(r.done)
	if failure != nil {
		r.failure, c.refreshAt = failure, c.now().Add(retryInterval)
		return
	}
	r.stamp, c.stamp = issued.stamp, issued.stamp
	c.refreshAt = began.Add(issued.life - issued.life/4)
	c.usableUntil = began.Add(issued.life - min(expiryMargin, issued.life/8))
}

func (c *cache) discard() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := c.now(); now.Sub(c.discardedAt) >= discardInterval {
		c.discardedAt, c.usableUntil, c.refreshAt = now, time.Time{}, time.Time{}
	}
}
