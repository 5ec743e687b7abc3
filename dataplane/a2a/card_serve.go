package a2a

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/revocation"
)

// Strangers may have a replica ask its agent hosts about this many unknown names a
// second, after a burst.
const (
	guessRate  = 10
	guessBurst = 100
)

var errTooManyGuesses = receipt.Refuse(receipt.RateLimited, "too many requests for unknown agents' cards; try again, or send a gateway token")

// A publishedCard is what one publisher made of an agent's card.
type publishedCard struct {
	by   publisher
	text []byte
	etag string
	made time.Time
}

// isCardRoute knows where the SDKs look, given an agent's URL or that of its card.
func isCardRoute(route string) bool {
	switch route {
	case "", "/", cardPath, "/" + wellKnown + cardPath, cardPath + cardPath:
		return true
	default:
		return false
	}
}

// serveCard serves an agent's card to anyone if the agent does, and otherwise to
// callers that reach the agent.
func (h *handler) serveCard(w http.ResponseWriter, r *http.Request, q *request) {
	published, err := h.publicCard(r.Context(), q)
	caching := "max-age=" + strconv.Itoa(int(cardFreshFor.Seconds()))
	if errors.Is(err, errCardNeedsToken) || errors.Is(err, errTooManyGuesses) && r.Header.Get("Authorization") != "" {
		published, err = h.privateCard(w, r, q)
		caching = "no-store"
	} else if errors.Is(err, errTooManyGuesses) {
		err = h.Gate.Limit(errTooManyGuesses)
	}
	if err != nil {
		q.refuse(w, receipt.AsRefusal(err, receipt.InternalError))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", caching)
	w.Header().Set("Etag", published.etag)
	http.ServeContent(w, r, "", published.made, bytes.NewReader(published.text))
}

func (h *handler) publicCard(ctx context.Context, q *request) (*publishedCard, error) {
	if q.agent == wellKnown {
		return nil, receipt.Refuse(receipt.UnknownTarget, "the agent's name is missing from the path; end the agent's URL with a slash")
	}
	current, err := h.Gate.Current()
	if err != nil {
		return nil, err
	}
	route, err := current.Route(q.target())
	if err := cmp.Or(err, current.Revocations.CheckTarget(q.target(), revocation.Now)); err != nil {
		return nil, err
	}
	entry := h.publicCards.fresh(route)
	if entry == nil {
		if route.Agent == nil && !h.publicCards.knows(route) && !h.callCards.knows(route) && !h.guesses.AllowN(h.Now(), 1) {
			return nil, errTooManyGuesses
		}
		entry = h.publicCards.refresh(ctx, route, func(ctx context.Context) ([]byte, error) { return fetchCard(ctx, route) })
	}
	switch {
	case errors.Is(entry.err, errNoCard) && route.Agent == nil:
		return nil, receipt.Refuse(receipt.UnknownTarget, "bridge %q has no agent %q: its agentHost has no card for that name", q.bridge, q.agent)
	case entry.err != nil:
		return nil, entry.err
	}
	published := entry.published.Load()
	if by := q.publisher(current, route); published == nil || published.by != by {
		if published, err = h.publish(by, route, entry.card, entry.text); err != nil {
			return nil, err
		}
		entry.published.Store(published)
	}
	return published, nil
}

// privateCard is never cached, since an agent may show each caller another.
func (h *handler) privateCard(w http.ResponseWriter, r *http.Request, q *request) (*publishedCard, error) {
	caller, err := h.Gate.Enter(r, q.target())
	if err != nil {
		return nil, err
	}
	defer caller.Leave()
	pass, text, err := h.fetchCardAs(r.Context(), caller, q.target())
	if err != nil {
		return nil, err
	}
	w.Header().Set(receipt.IDHeader, pass.ReceiptID())
	read, err := readCard(text, pass.Route().URL)
	if err != nil {
		return nil, err
	}
	return h.publish(q.publisher(pass.Snapshot(), pass.Route()), pass.Route(), read, text)
}

// publish offers no card of an agent whose every call would be refused.
func (h *handler) publish(by publisher, route *snapshot.Route, read *card, text []byte) (*publishedCard, error) {
	if err := read.check(route); err != nil {
		return nil, err
	}
	// The tag is weak and leaves the signatures out, since no two of them are alike.
	version := receipt.Digest(fmt.Appendf(nil, "%s %t %s %v %s", by.address, by.push, by.signer.CardKeys().Keys[0].KeyID, read.endpoints, text))
	text, err := by.publish(text, read.endpoints)
	return &publishedCard{by: by, text: text, etag: "W/" + strconv.Quote(version), made: h.Now()}, err
}
