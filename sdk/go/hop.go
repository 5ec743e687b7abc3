package waybill

import (
	"context"
	"errors"
	"fmt"

	"connectrpc.com/connect/v2"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// ErrNoHop is the error for a context that did not come through a guard.
var ErrNoHop = errors.New("waybill: the request did not come through a guard")

// An Identity names a person or an agent. Neither half means anything without the other.
type Identity struct {
	Issuer  string `json:"iss"`
	Subject string `json:"sub"`
}

// A Hop is a request that a guard let in. It must not be changed, and is safe to log.
type Hop struct {
	// Subject began the chain, and Actor made this call.
	Subject, Actor Identity
	// Chain is everyone from the subject to the actor, in order.
	Chain []Identity
	// SessionID is opaque, and the same for as long as the subject and actor are.
	SessionID string
	Receipt   *waybillv1.Receipt

	// authorize is a closure so that printing a hop cannot show its session token.
	authorize func(ctx context.Context, skill, action, resource string) error
}

type hopKey struct{}

// HopFrom returns the hop that ctx is serving.
func HopFrom(ctx context.Context) (*Hop, bool) {
	hop, _ := ctx.Value(hopKey{}).(*Hop)
	return hop, hop != nil
}

// WithHop returns a context that serves a hop from [Guard.Check].
func WithHop(ctx context.Context, hop *Hop) context.Context {
	return context.WithValue(ctx, hopKey{}, hop)
}

// A DeniedError is the gateway's decision that a skill must not run.
type DeniedError struct {
	Reason, Detail, ReceiptID string
	// RequestID is the access request that a review waits on, if one does.
	RequestID string
}

func (e *DeniedError) Error() string {
	return (&receipt.Refusal{Reason: receipt.Reason(e.Reason), Detail: e.Detail, ReceiptID: e.ReceiptID}).Error()
}

// Authorize returns nil only if the hop that ctx is serving may run a skill. It
// asks the gateway, unless the hop's own receipt is a live, full decision on exactly
// these facts. A denial is a *DeniedError, and any other error forbids the skill too.
//
// An empty action or resource is unknown. A tool's skill is its name.
func Authorize(ctx context.Context, skill, action, resource string) error {
	hop, ok := HopFrom(ctx)
	if !ok || hop.authorize == nil {
		return ErrNoHop
	}
	if skill == "" {
		return errors.New("waybill: Authorize needs a skill")
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return hop.authorize(ctx, skill, action, resource)
}

func (g *Guard) newHop(r *waybillv1.Receipt, sessionID, token, proof string) *Hop {
	hop := &Hop{Subject: identityOf(r.GetSubject()), Actor: identityOf(r.GetActor()), SessionID: sessionID, Receipt: r}
	for _, link := range r.GetChain() {
		hop.Chain = append(hop.Chain, identityOf(link))
	}
	hop.authorize = func(ctx context.Context, skill, action, resource string) error {
		if r.GetBasis() == receipt.BasisFull && g.config.Now().Before(r.GetExpireTime().AsTime()) &&
			r.GetSkill() == skill && r.GetAction() == action && r.GetResource() == resource {
			return nil
		}
		return g.ask(ctx, token, &waybillv1.AuthorizeRequest{Receipt: proof, Skill: skill, Action: action, Resource: resource})
	}
	return hop
}

func (g *Guard) ask(ctx context.Context, token string, question *waybillv1.AuthorizeRequest) error {
	ctx, cancel := context.WithTimeout(ctx, gatewayTimeout)
	defer cancel()
	ctx, call := connect.NewClientContext(ctx)
	call.RequestHeader().Set("Authorization", "Bearer "+token)
	answer, err := g.decisions.Authorize(ctx, question)
	if err != nil {
		return fmt.Errorf("waybill: no decision from the gateway: %w", err)
	}
	if answer.GetOutcome() != receipt.Allow {
		return &DeniedError{Reason: answer.GetReason(), Detail: answer.GetDetail(), ReceiptID: answer.GetReceiptId(), RequestID: answer.GetRequestId()}
	}
	return nil
}

func identityOf(principal *waybillv1.Principal) Identity {
	return Identity{Issuer: principal.GetIssuer(), Subject: principal.GetSubject()}
}
