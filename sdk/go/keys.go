package waybill

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/mod/sumdb/note"
)

const (
	keysMaxAge   = 5 * time.Minute
	fetchPause   = 5 * time.Second
	fetchTimeout = 5 * time.Second
)

// A keySet is a gateway's public keys as they were fetched. It never changes.
type keySet struct {
	tokens  jose.JSONWebKeySet
	log     note.Verifier
	fetched time.Time
}

type keyCache struct {
	gatewayURL string
	client     *http.Client
	now        func() time.Time
	// pinned is the log's key, as given or first fetched. It never rotates, so another could only be a forger's.
	pinned note.Verifier

	current atomic.Pointer[keySet]
	// fetching is held for a whole fetch, and covers tried and pinned.
	fetching sync.Mutex
	tried    time.Time
}

// get returns the keys for a token that names keyID, or nil if there have never
// been any. A caller whose key is known never waits for another's fetch.
func (c *keyCache) get(ctx context.Context, keyID string) *keySet {
	keys := c.current.Load()
	if keys == nil || keyID != "" && len(keys.tokens.Key(keyID)) == 0 {
		c.fetching.Lock()
	} else if c.now().Sub(keys.fetched) < keysMaxAge || !c.fetching.TryLock() {
		return keys
	}
	defer c.fetching.Unlock()
	if c.now().Sub(c.tried) >= fetchPause {
		if fresh, err := c.fetch(ctx); err != nil {
			slog.WarnContext(ctx, "waybill: the guard cannot fetch the gateway's keys", "error", err)
		} else {
			c.pinned = fresh.log
			c.current.Store(fresh)
		}
		c.tried = c.now()
	}
	return c.current.Load()
}

func (c *keyCache) fetch(ctx context.Context) (*keySet, error) {
	// Others wait for this fetch, so it must outlast a caller that leaves.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout)
	defer cancel()
	keys := &keySet{log: c.pinned, fetched: c.now()}
	text, err := c.read(ctx, "/.well-known/jwks.json")
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, &keys.tokens); err != nil || keys.log != nil {
		return keys, err
	}
	if text, err = c.read(ctx, "/.well-known/waybill-log-key"); err != nil {
		return nil, err
	}
	keys.log, err = note.NewVerifier(strings.TrimSpace(string(text)))
	return keys, err
}

func (c *keyCache) read(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.gatewayURL+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered HTTP %d", request.URL, response.StatusCode)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
}
