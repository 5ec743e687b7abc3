package ruling

import (
	"cmp"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/identity"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	defaultMaxActors     = 8
	defaultChainLifetime = "12h"
)

// Limits are those that a gateway sets on chains.
type Limits struct {
	MaxActors     int
	ChainLifetime time.Duration
}

// LimitsOf returns a gateway's limits, with the defaults filled in.
func LimitsOf(gateway *waybillv1.Gateway) (Limits, error) {
	lifetime, err := time.ParseDuration(cmp.Or(gateway.GetChainLifetime(), defaultChainLifetime))
	return Limits{MaxActors: int(cmp.Or(gateway.GetMaxActors(), defaultMaxActors)), ChainLifetime: lifetime}, err
}

// Readmit holds a chain to the limits and its two ends to their providers. The
// chain that it returns may end sooner.
func (l Limits) Readmit(providers *identity.Providers, c chain.Chain) (chain.Chain, error) {
	if len(c.Actors) > l.MaxActors {
		return c, receipt.Refuse(receipt.ChainTooDeep, "the chain has %d actors, and the gateway's maxActors is %d", len(c.Actors), l.MaxActors)
	}
	subject, err := providers.Readmit(c.Subject)
	if err != nil {
		return c, err
	}
	actor := subject
	if len(c.Actors) > 0 {
		if actor, err = providers.Readmit(c.Actor); err != nil {
			return c, err
		}
		if actor.Kind != chain.Agent {
			return c, receipt.Refuse(receipt.ProviderMismatch, "provider %q no longer vouches for agents", actor.Provider)
		}
	}
	c.Subject, c.Actor = subject, actor
	return c.EndBy(c.Began.Add(l.ChainLifetime)), nil
}

// ChainOf rebuilds a chain from a receipt and the attributes stored beside it.
// Its two ends have yet to be readmitted.
func ChainOf(r *waybillv1.Receipt, attributes *waybillv1.Attributes) chain.Chain {
	subject := principalOf(r.GetSubject(), attributes.GetSubject())
	c := chain.Chain{
		ID: r.GetChainId(), Parent: r.GetParentId(), Subject: subject, Actor: subject,
		Began: attributes.GetChainBeginTime().AsTime(), End: r.GetChainEndTime().AsTime(),
		Version: attributes.GetChainVersion(), Via: attributes.GetVia(),
	}
	if links := r.GetChain(); len(links) > 1 {
		for _, actor := range links[1:] {
			c.Actors = append(c.Actors, identityOf(actor))
		}
		c.Actor = principalOf(links[len(links)-1], attributes.GetActor())
	}
	return c
}

func identityOf(named *waybillv1.Principal) chain.Identity {
	return chain.Identity{Issuer: named.GetIssuer(), Subject: named.GetSubject()}
}

func principalOf(named *waybillv1.Principal, vouched *waybillv1.PrincipalAttributes) chain.Principal {
	return chain.Principal{
		Identity: identityOf(named),
		Provider: vouched.GetProvider(), ProviderCreated: vouched.GetProviderCreated(), Claims: vouched.GetClaims().AsMap(),
	}
}
