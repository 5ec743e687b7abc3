package identity

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/waybill-gateway/waybill/internal/quota"
	"github.com/waybill-gateway/waybill/internal/receipt"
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

// A keySource holds the keys from one origin, and the metadata that says where their
// issuer signs people in. Sources share nothing, so one issuer's outage touches no other.
type keySource struct {
	issuer   string
	inline   *keySet // nil if the keys are fetched
	fetcher  *fetcher
	keys     *published[keySet]
	metadata *published[Metadata]
}

func newKeySource(origin keyOrigin, logger *slog.Logger) (*keySource, error) {
	f, err := newFetcher(origin)
	if err != nil {
		return nil, err
	}
	s, logger := &keySource{issuer: origin.issuer, fetcher: f}, logger.With("issuer", origin.issuer)
	s.keys = newPublished(func() *keySet {
		keys, err := f.fetchKeys(context.Background())
		if err != nil {
			logger.Warn("could not fetch an issuer's keys", "error", err)
		} else if len(keys.faults) > 0 {
			logger.Warn("left out some of an issuer's keys", "error", errors.Join(keys.faults[:min(len(keys.faults), 4)]...))
		}
		return keys
	})
	s.metadata = newPublished(func() *Metadata {
		metadata, err := f.fetchEndpoints(context.Background())
		if err != nil {
			logger.Warn("could not discover where an issuer signs people in", "error", err)
		}
		return metadata
	})
	if origin.inline != "" {
		s.inline, err = parseKeySet([]byte(origin.inline))
	}
	return s, err
}

// verify returns nil if one of the source's keys signed the token.
func (s *keySource) verify(ctx context.Context, t *token, now time.Time) *receipt.Refusal {
	keys, current := s.inline, true
	if keys == nil {
		keys = s.keys.ready(now)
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
		if keys, current = s.keys.refresh(ctx, tried, now); keys != tried && keys != nil && keys.verifies(t) {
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
