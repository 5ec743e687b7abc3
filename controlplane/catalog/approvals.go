package catalog

import (
	"context"
	"slices"

	"github.com/waybill-gateway/waybill/controlplane/approval"
	"github.com/waybill-gateway/waybill/controlplane/store"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/resource"
	"github.com/waybill-gateway/waybill/internal/revocation"
	"github.com/waybill-gateway/waybill/internal/ruling"
)

// voidRequests ends the requests and grants whose review a plan changes, and those
// whose chain, target or approver it revokes.
func (c *Catalog) voidRequests(ctx context.Context, tx store.Tx, p *plan) error {
	reviews := map[string]bool{}
	var revocations []*waybillv1.Revocation
	for _, difference := range p.differences {
		if was := difference.GetBefore().GetPolicy(); was.GetReview() != nil {
			reviews[was.GetName()] = true
		}
		if r := p.after.resources[resource.KeyOf(difference.GetRef())].GetResource().GetRevocation(); r != nil {
			revocations = append(revocations, r)
		}
	}
	if len(reviews)+len(revocations) == 0 {
		return nil
	}
	revoked := revocation.NewSet(revocations)
	return approval.Void(ctx, tx, c.now(), func(r *waybillv1.AccessRequest) bool {
		// The approver counts as one more link.
		parties := chain.Chain{ID: r.GetChainId(), Via: r.GetVia(), Version: revocation.Now}
		for _, party := range append(slices.Clip(r.GetChain()), r.GetApprover()) {
			parties.Actors = append(parties.Actors, chain.Identity{Issuer: party.GetIssuer(), Subject: party.GetSubject()})
		}
		return reviews[r.GetPolicy()] || revoked.CheckCall(&parties, ruling.TargetOf(r.GetTarget())) != nil
	})
}

// Webhook returns a gateway's webhook and its secret's value, or nil if it has none.
func (c *Catalog) Webhook(ctx context.Context, gateway string) (*waybillv1.Webhook, string, error) {
	state, err := c.Current(ctx)
	if err != nil {
		return nil, "", err
	}
	return c.webhookOf(state, gateway)
}

func (c *Catalog) webhookOf(state *State, gateway string) (*waybillv1.Webhook, string, error) {
	webhook := state.get(gatewayKind, gateway).GetGateway().GetRequestWebhook()
	if webhook == nil {
		return nil, "", nil
	}
	secret, err := c.vault.Open(state.secrets[webhook.GetSecret()])
	return webhook, string(secret), err
}

// checkWebhookSecrets refuses a plan that gives a webhook a secret that cannot sign.
func (c *Catalog) checkWebhookSecrets(p *plan) error {
	for _, difference := range p.differences {
		webhook, secret, err := c.webhookOf(p.after, difference.GetAfter().GetGateway().GetName())
		if err == nil && webhook != nil {
			err = checkWebhookSecret(p.after, webhook.GetSecret(), secret)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkWebhookSecret refuses a value that cannot sign, for a secret that a webhook signs with.
func checkWebhookSecret(state *State, name, value string) error {
	_, unfit := approval.SigningKey(value)
	if unfit == nil {
		return nil
	}
	for key, item := range state.resources {
		if item.GetResource().GetGateway().GetRequestWebhook().GetSecret() == name {
			return refuseField(Invalid, key, "requestWebhook.secret", unfit.Error())
		}
	}
	return nil
}
