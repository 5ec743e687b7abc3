package identity

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// refreshAfter is how long a key that its issuer has withdrawn may still verify.
	refreshAfter = 5 * time.Minute
	// keepFor is how long the last good copy serves while it cannot be refreshed.
	keepFor = 6 * time.Hour
	// An issuer is asked for a document at most fetchBurst times at once, and then
	// once in each fetchInterval, whatever strangers send.
	fetchInterval = 5 * time.Second
	fetchBurst    = 2
)

// A published is our copy of what an issuer publishes: its keys, or its metadata.
type published[T any] struct {
	// fetch returns nil if it fails, and has its own deadline.
	fetch   func() *T
	limiter *rate.Limiter

	mu       sync.Mutex
	latest   *T // nil until a fetch succeeds
	fetched  time.Time
	failed   time.Time     // zero unless the latest fetch failed
	fetching chan struct{} // closed when the fetch under way ends; nil if none is
}

func newPublished[T any](fetch func() *T) *published[T] {
	return &published[T]{fetch: fetch, limiter: rate.NewLimiter(rate.Every(fetchInterval), fetchBurst)}
}

// ready returns the copy if it may be used without waiting for a fetch. An old one
// may just after a fetch has failed, so that an outage does not slow every call.
func (p *published[T]) ready(now time.Time) *T {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case now.Sub(p.fetched) < refreshAfter:
		return p.latest
	case now.Sub(p.failed) < refreshAfter:
		p.startFetch(now)
		return p.lastGood(now)
	default:
		return nil
	}
}

// refresh waits for a fetch, unless a copy newer than tried has already come or
// the rate limit forbids one. It reports whether the issuer's latest answer was good.
func (p *published[T]) refresh(ctx context.Context, tried *T, now time.Time) (_ *T, current bool) {
	p.mu.Lock()
	if p.latest == tried || now.Sub(p.fetched) >= refreshAfter {
		p.startFetch(now)
	}
	fetching := p.fetching
	p.mu.Unlock()

	if fetching != nil {
		select {
		case <-fetching:
		case <-ctx.Done():
			return nil, false
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lastGood(now), p.failed.IsZero()
}

// lastGood needs p.mu.
func (p *published[T]) lastGood(now time.Time) *T {
	if now.Sub(p.fetched) >= keepFor {
		return nil
	}
	return p.latest
}

// startFetch needs p.mu. The fetch is shared, so no caller can cancel it.
func (p *published[T]) startFetch(now time.Time) {
	if p.fetching != nil || !p.limiter.AllowN(now, 1) {
		return
	}
	p.fetching = make(chan struct{})
	go func() {
		fresh := p.fetch()
		p.mu.Lock()
		defer p.mu.Unlock()
		if fresh == nil {
			p.failed = now
		} else {
			p.latest, p.fetched, p.failed = fresh, now, time.Time{}
		}
		close(p.fetching)
		p.fetching = nil
	}()
}
