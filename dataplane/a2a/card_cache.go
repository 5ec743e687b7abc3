package a2a

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/dataplane/upstream"
	"github.com/waybill-gateway/waybill/internal/bounded"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	// A card is fetched again after cardFreshFor. While that fails, it is used until
	// it is cardStaleFor old. A failure is remembered for cardRetryAfter.
	cardFreshFor   = time.Minute
	cardStaleFor   = 10 * time.Minute
	cardRetryAfter = 2 * time.Second
	cardTimeout    = 10 * time.Second

	cardCacheBytes = 32 << 20
	// entryBytes is what an entry is taken to weigh besides a card's text.
	entryBytes = 2 << 10
)

// A cardCache holds the cards of agents by their public URL.
type cardCache struct {
	entries  bounded.Cache[string, *cardEntry]
	fetches  singleflight.Group
	keepText bool
	logger   *slog.Logger
	now      func() time.Time
}

// A cardEntry is the outcome of one fetch.
type cardEntry struct {
	// client is that of the route it was fetched by. Any change to a bridge gives its
	// routes new clients, so no entry outlives the settings behind it.
	client *upstream.Client
	// err is why there is no card to use. card is then the last that there was, if any.
	err  error
	card *card
	text []byte

	fetched, next time.Time
	// published is the last card that was made of this one.
	published atomic.Pointer[publishedCard]
}

func newCardCache(config Config, keepText bool) *cardCache {
	entries := bounded.NewCache(cardCacheBytes, func(_ string, e *cardEntry) int { return entryBytes + 2*len(e.text) })
	return &cardCache{keepText: keepText, logger: config.Logger, now: config.Now, entries: entries}
}

// knows reports whether the agent has ever shown a card.
func (c *cardCache) knows(route *snapshot.Route) bool {
	e, ok := c.entries.GetIfPresent(route.PublicURL)
	return ok && e.card != nil
}

// fresh returns the entry that is good for now, or nil.
func (c *cardCache) fresh(route *snapshot.Route) *cardEntry {
	if e, ok := c.entries.GetIfPresent(route.PublicURL); ok && e.client == route.Client && c.now().Before(e.next) {
		return e
	}
	return nil
}

// refresh fetches a card once for all who wait for it. The fetch outlives a caller
// that leaves, so that the others are not failed with it.
func (c *cardCache) refresh(ctx context.Context, route *snapshot.Route, fetch func(context.Context) ([]byte, error)) *cardEntry {
	entry, _, _ := c.fetches.Do(fmt.Sprintf("%p %s", route.Client, route.PublicURL), func() (any, error) {
		if e := c.fresh(route); e != nil {
			return e, nil
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cardTimeout)
		defer cancel()
		last, _ := c.entries.GetIfPresent(route.PublicURL)
		if last == nil {
			last = &cardEntry{}
		} else if last.usableBy(route, c.now()) {
			// Others go on with the old card while this caller waits for the new one.
			c.entries.Set(route.PublicURL, last.keptUntil(c.now().Add(cardTimeout)))
		}
		text, err := fetch(ctx)
		e := c.successor(last, route, text, err)
		c.entries.Set(route.PublicURL, e)
		return e, nil
	})
	return entry.(*cardEntry)
}

func (e *cardEntry) usableBy(route *snapshot.Route, now time.Time) bool {
	return e.err == nil && e.client == route.Client && now.Sub(e.fetched) < cardStaleFor
}

func (e *cardEntry) keptUntil(next time.Time) *cardEntry {
	return &cardEntry{client: e.client, card: e.card, text: e.text, fetched: e.fetched, next: next}
}

// successor returns the entry that follows last, given what a fetch brought.
func (c *cardCache) successor(last *cardEntry, route *snapshot.Route, text []byte, err error) *cardEntry {
	now := c.now()
	if isOutage(err) && last.usableBy(route, now) {
		c.logger.Warn("cannot fetch an agent's card; using the last one", "agent", route.PublicURL, "error", err)
		return last.keptUntil(now.Add(cardRetryAfter))
	}
	var read *card
	if err == nil {
		read, err = readCard(text, route.URL)
	}
	if err != nil {
		return &cardEntry{client: route.Client, err: err, card: last.card, next: now.Add(cardRetryAfter)}
	}
	if !c.keepText {
		text = nil
		if last.card != nil && last.card.actor != read.actor {
			c.logger.Warn("an agent's card changed its actor_identity", "agent", route.PublicURL, "was", last.card.actor, "now", read.actor)
		}
	}
	return &cardEntry{client: route.Client, card: read, text: text, fetched: now, next: now.Add(cardFreshFor)}
}

// isOutage tells a failure that says nothing of the card from one that withdraws it.
func isOutage(err error) bool {
	return err != nil && !errors.Is(err, errNoCard) && !errors.Is(err, errCardNeedsToken)
}

var (
	errNoCard         = receipt.Refuse(receipt.CardUnavailable, "there is no card at the agent's cardUrl (HTTP 404), which defaults to its url and /.well-known/agent-card.json")
	errCardNeedsToken = receipt.Refuse(receipt.CardUnavailable, "the agent refuses to show its card")
)
