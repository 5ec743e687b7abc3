package gate

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/ruling"
)

// reviewInterval is how soon a stream ends once its chain has.
const reviewInterval = 250 * time.Millisecond

var (
	errDraining = receipt.Refuse(receipt.StreamEnded, "this replica is shutting down; subscribe again")
	errCutOff   = receipt.Refuse(receipt.StreamEnded, "this replica has lost its controller; subscribe again")
)

// A hold is an open stream and the authority behind it.
type hold struct {
	end      context.CancelCauseFunc
	target   policy.Target
	audience string
	// owed marks a stream that carries the answer to a call.
	owed bool

	// party is as the snapshot with this serial sees it. Only reviewHolds changes them.
	party  *party
	serial uint64
}

type holds struct {
	mu   sync.Mutex
	open map[*hold]struct{}
	// A replica retires, and is taken out of its load balancer, before it drains.
	retiring, draining bool
}

// Hold returns a context for a stream, which outlives the token that opened it.
// The context ends, with a refusal as its cause, when the chain or its reach does,
// when the replica loses its controller, or when it drains. Call release at the end.
func (p *Pass) Hold(ctx context.Context) (held context.Context, release func()) {
	return p.hold(ctx, false)
}

// HoldForAnswer is Hold for a stream that carries the answer to a call. A call that
// was dispatched gets its reply, so only the chain or its reach ends the context.
// All that the stream carries besides the answer must first pass CheckInTouch.
func (p *Pass) HoldForAnswer(ctx context.Context) (held context.Context, release func()) {
	return p.hold(ctx, true)
}

// CheckInTouch refuses to go on with a stream once the replica has lost its controller.
func (p *Pass) CheckInTouch() error {
	if !p.gate.link.InTouch() {
		return errCutOff
	}
	return nil
}

func (p *Pass) hold(ctx context.Context, owed bool) (held context.Context, release func()) {
	held, end := context.WithCancelCause(ctx)
	h := &hold{end: end, target: p.target, audience: p.route.Audience, owed: owed, party: p.docket.party, serial: p.docket.snapshot.Serial}
	if source := p.route.Credential; source != nil && source.Personal != nil {
		go p.watchConnection(held, end)
	}
	all := &p.gate.holds
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.draining && !owed {
		end(errDraining)
	}
	all.open[h] = struct{}{}
	return held, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		delete(all.open, h)
		end(nil)
	}
}

// Drain ends every stream, and any opened later. Other calls go on.
func (g *Gate) Drain() {
	g.holds.mu.Lock()
	defer g.holds.mu.Unlock()
	g.holds.retiring, g.holds.draining = true, true
	for h := range g.holds.open {
		if !h.owed {
			h.end(errDraining)
		}
	}
}

// Retire fails Ready, and changes nothing else.
func (g *Gate) Retire() {
	g.holds.mu.Lock()
	defer g.holds.mu.Unlock()
	g.holds.retiring = true
}

// Ready says why the gate should be sent no calls, if it should not.
func (g *Gate) Ready() error {
	g.holds.mu.Lock()
	defer g.holds.mu.Unlock()
	if g.holds.retiring {
		return errors.New("shutting down")
	}
	return g.link.Trouble()
}

// reviewHolds checks every stream at each new snapshot, and as time passes.
func (g *Gate) reviewHolds(ctx context.Context) {
	ticker := time.NewTicker(reviewInterval)
	defer ticker.Stop()
	for {
		g.holds.mu.Lock()
		open := slices.Collect(maps.Keys(g.holds.open))
		g.holds.mu.Unlock()

		current, replaced := g.link.Snapshot()
		now, inTouch := g.config.Now(), g.link.InTouch()
		for _, h := range open {
			if !inTouch && !h.owed {
				h.end(errCutOff)
			} else if err := h.review(current, now); err != nil {
				h.end(err)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-replaced:
		case <-ticker.C:
		}
	}
}

func (h *hold) review(current *snapshot.Snapshot, now time.Time) error {
	if h.serial == current.Serial {
		return h.party.check(now)
	}
	readmitted := new(party)
	readmitted.chain, readmitted.refusal = current.Readmit(h.party.chain)
	if err := readmitted.check(now); err != nil {
		return err
	}
	route, err := current.Route(h.target)
	if err != nil {
		return err
	}
	if route.Audience != h.audience {
		return receipt.Refuse(receipt.StreamEnded, "the target has moved to another URL")
	}
	decision, _, err := ruling.Ask(current.Policies, receipt.BasisReach, readmitted.calling(h.target, now))
	if err = cmp.Or(err, refusalOf(decision)); err != nil {
		return err
	}
	h.party, h.serial = readmitted, current.Serial
	return nil
}
