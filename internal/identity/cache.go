package identity

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/waybill-gateway/waybill/internal/quota"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	// refreshAfter is how long a key that its issuer has withdrawn may still verify.
	refreshAfter = 5 * time.Minute
	// keepFor is how long the last good keys serve while they cannot be refreshed.
	keepFor = 6 * time.Hour
	// An issuer is asked at most fetchBurst times at once, and then once in each
	// fetchInterval, whatever tokens arrive.
	fetchInterval = 5 * time.Second
	fetchBurst    = 2
)

// A KeyCache keeps issuers' keys from one snapshot to the next. It fetches only
// when a token needs it to, so there is nothing to stop.
type KeyCache struct {
	logger *slog.Logger

	mu      sync.Mutex
	sources map[keyOrigin]*keySource // those of the latest snapshot
}

// NewKeyCache returns an empty cache that reports failed fetches to logger, or
// to nowhere if that is nil.
func NewKeyCache(logger *slog.Logger) *KeyCache {
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	return &KeyCache{logger: logger}
}

// sourcesFor returns each provider's key source, and forgets all others.
func (c *KeyCache) sourcesFor(providers []Provider) ([]*keySource, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	inUse := map[keyOrigin]*keySource{}
	sources := make([]*keySource, len(providers))
	for i, provider := range providers {
		origin := originOf(provider.Spec)
		if inUse[origin] == nil {
			inUse[origin] = c.sources[origin]
		}
		if inUse[origin] == nil {
			var err error
			if inUse[origin], err = newKeySource(origin, c.logger); err != nil {
				return nil, fmt.Errorf("provider %s: %w", provider.Spec.GetName(), err)
			}
		}
		sources[i] = inUse[origin]
	}
	c.sources = inUse
	return sources, nil
}

// A keySource holds the keys from one origin. Sources share nothing, so one
// issuer's outage touches no other.
type keySource struct {
	issuer  string
	inline  *keySet // nil if the keys are fetched
	fetcher *fetcher
	logger  *slog.Logger
	limiter *rate.Limiter
	// endpoints are those at which the issuer signs people in.
	endpoints endpointCache

	mu       sync.Mutex
	keys     *keySet // nil until a fetch succeeds
	fetched  time.Time
	failing  bool          // the latest fetch failed
	fetching chan struct{} // closed when the fetch under way ends; nil if none is
}

func newKeySource(origin keyOrigin, logger *slog.Logger) (*keySource, error) {
	s := &keySource{
		issuer:  origin.issuer,
		logger:  logger.With("issuer", origin.issuer),
		limiter: rate.NewLimiter(rate.Every(fetchInterval), fetchBurst),
	}
	var err error
	if s.fetcher, err = newFetcher(origin); err == nil && origin.inline != "" {
		s.inline, err = parseKeySet([]byte(origin.inline))
	}
	return s, err
}

// verify returns nil if one of the source's keys signed the token.
func (s *keySource) verify(ctx context.Context, t *token, now time.Time) *receipt.Refusal {
	keys, current := s.inline, true
	if keys == nil {
		keys = s.ready(now)
	}
	if keys != nil && keys.verifies(t) {
		return nil
	}
	if s.inline == nil {
		if refusal := quota.AwaitProvider(ctx, s.issuer); refusal != nil {
			return refusal
		}
		// The keys are missing or old, or the issuer may have a new one.
		tried := keys
		if keys, current = s.refresh(ctx, tried, now); keys != tried && keys != nil && keys.verifies(t) {
			return nil
		}
	}
	switch {
	case keys != nil && keys.has(t.header.KeyID):
		return invalid("the JWT's signature does not verify with the key that it names")
	case keys != nil && current:
		return invalid("none of the keys of issuer %q signed the JWT; check the provider's jwks or jwksUrl", s.issuer)
	default:
		return receipt.Refuse(receipt.ProviderUnavailable, "the keys of issuer %q could not be fetched; the replica's log says why", s.issuer)
	}
}

// ready returns the keys if they may be used without waiting for a fetch. Old
// ones may once a fetch has failed, so that an outage does not slow every call.
func (s *keySource) ready(now time.Time) *keySet {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case now.Sub(s.fetched) < refreshAfter:
		return s.keys
	case s.failing:
		s.startFetch(now)
		return s.lastGood(now)
	default:
		return nil
	}
}

// refresh waits for a fetch, unless keys newer than tried have already come or
// the rate limit forbids one. It reports whether the issuer's latest answer was good.
func (s *keySource) refresh(ctx context.Context, tried *keySet, now time.Time) (keys *keySet, current bool) {
	s.mu.Lock()
	if s.keys == tried || now.Sub(s.fetched) >= refreshAfter {
		s.startFetch(now)
	}
	fetching := s.fetching
	s.mu.Unlock()

	if fetching != nil {
		select {
		case <-fetching:
		case <-ctx.Done():
			return nil, false
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lastGood(now), !s.failing
}

// lastGood needs s.mu.
func (s *keySource) lastGood(now time.Time) *keySet {
	if now.Sub(s.fetched) >= keepFor {
		return nil
	}
	return s.keys
}

// startFetch needs s.mu. The fetch is shared, so it runs under its own deadline
// and no caller can cancel it.
func (s *keySource) startFetch(now time.Time) {
	if s.fetching != nil || !s.limiter.AllowN(now, 1) {
		return
	}
	s.fetching = make(chan struct{})
	go func() {
		keys, err := s.fetcher.fetch()
		if err != nil {
			s.logger.Warn("could not fetch an issuer's keys", "error", err)
		} else if len(keys.faults) > 0 {
			s.logger.Warn("left out some of an issuer's keys", "error", errors.Join(keys.faults[:min(len(keys.faults), 4)]...))
		}

		s.mu.Lock()
		defer s.mu.Unlock()
		if s.failing = err != nil; !s.failing {
			s.keys, s.fetched = keys, now
		}
		close(s.fetching)
		s.fetching = nil
	}()
}
