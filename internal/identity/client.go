package identity

import (
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
)

// ClaimedName is the claim that holds what a client calls itself. Nothing checks it.
const ClaimedName = "client_name"

// ClientProvider returns a Client as a provider that vouches for one agent and
// takes no JWT. So a client is readmitted, replayed and revoked as any actor is.
func ClientProvider(client *waybillv1.Client, created int64) Provider {
	return Provider{Created: created, Spec: &waybillv1.IdentityProvider{
		Name: chain.ClientPrefix + client.GetName(), Version: client.GetVersion(),
		Issuer: chain.ClientIssuer, Subjects: []string{client.GetName()},
		PrincipalKind: chain.Agent, KeepClaims: []string{ClaimedName},
	}}
}

func isClient(p Provider) bool { return p.Spec.GetIssuer() == chain.ClientIssuer }

// ClientPrincipal returns a Client as an actor that has yet to be readmitted.
func ClientPrincipal(name string, created int64, callsItself string) chain.Principal {
	claims := map[string]any{"sub": name}
	if callsItself != "" {
		claims[ClaimedName] = callsItself
	}
	return chain.Principal{
		Issuer: chain.ClientIssuer, Subject: name,
		Provider: chain.ClientPrefix + name, ProviderCreated: created, Claims: claims,
	}
}

// RequiredActor returns a provider's rule for who must act for its people, if it has one.
func (p *Providers) RequiredActor(name string) *waybillv1.PrincipalMatcher {
	if provider := p.byName[name]; provider != nil {
		return provider.GetRequiredActor()
	}
	return nil
}
