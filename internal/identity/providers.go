// Package identity turns a JWT from a trusted provider into a principal, and
// checks later that the provider would still admit it.
package identity

import (
	"context"
	"fmt"
	"slices"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// googleIssuer is the one issuer known to write its name in two ways: with and
// without "https://".
const googleIssuer = "accounts.google.com"

// A Provider is an IdentityProvider and the policy version that created it.
type Provider struct {
	Spec    *waybillv1.IdentityProvider
	Created int64
}

// Providers are the providers of one snapshot. They never change, and are safe
// for concurrent use. Every error from their methods is a *receipt.Refusal.
type Providers struct {
	byName        map[string]*provider
	byIssuer      map[string][]*provider
	byTrustDomain map[string][]*provider
}

// NewProviders prepares providers whose keys are kept in cache. It fetches
// nothing, so an issuer that is down cannot hold up a start or a change.
func NewProviders(specs []Provider, cache *KeyCache) (*Providers, error) {
	p := &Providers{
		byName:        map[string]*provider{},
		byIssuer:      map[string][]*provider{},
		byTrustDomain: map[string][]*provider{},
	}
	for _, client := range where(specs, isClient) {
		p.byName[client.Spec.GetName()] = newProvider(client, nil)
	}
	specs = where(specs, func(spec Provider) bool { return !isClient(spec) })
	sources, err := cache.sourcesFor(specs)
	if err != nil {
		return nil, fmt.Errorf("prepare keys: %w", err)
	}
	for i, spec := range specs {
		one := newProvider(spec, sources[i])
		p.byName[one.GetName()] = one
		p.byIssuer[one.GetIssuer()] = append(p.byIssuer[one.GetIssuer()], one)
		if domain := one.GetSpiffeTrustDomain(); domain != "" {
			p.byTrustDomain[domain] = append(p.byTrustDomain[domain], one)
		}
	}
	p.byIssuer[googleIssuer] = slices.Concat(p.byIssuer[googleIssuer], p.byIssuer["https://"+googleIssuer])
	return p, nil
}

// An Assertion is what a verified JWT says.
type Assertion struct {
	Principal chain.Principal
	// Sub is that claim, which a provider's subjectClaim may pass over.
	Sub string
	// MayAct is the only agent that may act for the principal, if the JWT names one.
	MayAct *chain.Identity
	// RequiredActor is the provider's rule for who must be acting, if it has one.
	RequiredActor *waybillv1.PrincipalMatcher
}

// Verify checks a JWT that is to begin or join a chain, and returns the principal
// that exactly one provider admits. It may wait, for a few seconds at most, for the
// issuer's keys.
func (p *Providers) Verify(ctx context.Context, jwt string, now time.Time) (Assertion, error) {
	return p.verify(ctx, jwt, now, forChain)
}

// VerifyAdmin is Verify for a JWT that signs in to the admin API. No JWT passes both.
func (p *Providers) VerifyAdmin(ctx context.Context, jwt string, now time.Time) (chain.Principal, error) {
	assertion, err := p.verify(ctx, jwt, now, forAdmin)
	return assertion.Principal, err
}

func (p *Providers) verify(ctx context.Context, jwt string, now time.Time, addressees audienceRule) (Assertion, error) {
	token, err := parseToken(jwt)
	if err != nil {
		return Assertion{}, err
	}
	candidates, err := p.namedBy(token)
	if err != nil {
		return Assertion{}, err
	}
	// The signature comes first, so that a forger learns nothing of the settings.
	if candidates, err = signers(ctx, candidates, token, now); err != nil {
		return Assertion{}, err
	}
	if err := token.checkUsable(now); err != nil {
		return Assertion{}, err
	}
	if candidates, err = addressees(candidates, token); err != nil {
		return Assertion{}, err
	}
	assertion, err := admitByOne(candidates, token)
	if err != nil {
		return Assertion{}, err
	}
	assertion.Sub, _ = token.claims["sub"].(string)
	if assertion.MayAct, err = token.mayAct(assertion.Principal.Issuer); err != nil {
		return Assertion{}, err
	}
	return assertion, nil
}

// namedBy returns the providers that a token claims to be from.
func (p *Providers) namedBy(token *token) ([]*provider, error) {
	if issuer, present := token.claims["iss"]; present {
		name, _ := issuer.(string)
		if found := p.byIssuer[name]; len(found) > 0 {
			return found, nil
		}
		return nil, receipt.Refuse(receipt.UntrustedIssuer, "no IdentityProvider has the issuer %.128q", name)
	}
	domain := trustDomain(token.claims)
	if found := p.byTrustDomain[domain]; len(found) > 0 {
		return found, nil
	}
	if domain == "" {
		return nil, receipt.Refuse(receipt.InvalidToken, "the JWT has no iss, and its sub is not a SPIFFE ID")
	}
	return nil, receipt.Refuse(receipt.UntrustedIssuer, "no IdentityProvider has the spiffeTrustDomain %.128q", domain)
}

// signers returns those of the candidates whose keys signed the token. If any
// cannot tell, the token might match two, and so is refused.
func signers(ctx context.Context, candidates []*provider, token *token, now time.Time) ([]*provider, error) {
	var signed []*provider
	var refusal *receipt.Refusal
	checked := map[*keySource]*receipt.Refusal{}
	for _, candidate := range candidates {
		failure, done := checked[candidate.source]
		if !done {
			failure = candidate.source.verify(ctx, token, now)
			checked[candidate.source] = failure
		}
		switch {
		case failure == nil:
			signed = append(signed, candidate)
		case failure.Reason == receipt.ProviderUnavailable:
			return nil, failure
		default:
			refusal = failure
		}
	}
	if len(signed) == 0 {
		return nil, refusal
	}
	return signed, nil
}

// admitByOne returns the assertion of the only candidate that admits the token.
func admitByOne(candidates []*provider, token *token) (Assertion, error) {
	var admitted []Assertion
	var err error
	for _, candidate := range candidates {
		var principal chain.Principal
		if principal, err = candidate.admit(token.claims); err == nil && candidate.GetSpiffeTrustDomain() != "" {
			err = token.checkSVID()
		}
		if err == nil {
			admitted = append(admitted, Assertion{Principal: principal, RequiredActor: candidate.GetRequiredActor()})
		}
	}
	switch len(admitted) {
	case 0:
		return Assertion{}, err
	case 1:
		return admitted[0], nil
	default:
		return Assertion{}, receipt.Refuse(receipt.ProviderMismatch,
			"the JWT matches both provider %s and provider %s; make their audiences, subjects or requiredClaims differ",
			admitted[0].Principal.Provider, admitted[1].Principal.Provider)
	}
}

// Readmit checks a principal from one of Waybill's own tokens against its provider
// as it is now, and returns it with the kind, display, groups and claims that the
// provider's current settings give. It uses neither keys nor the network.
func (p *Providers) Readmit(was chain.Principal) (chain.Principal, error) {
	provider := p.byName[was.Provider]
	if provider == nil || provider.created != was.ProviderCreated {
		return chain.Principal{}, receipt.Refuse(receipt.ProviderMismatch,
			"provider %s, which admitted %q, has been deleted since; get a new token", was.Provider, was.Subject)
	}
	principal, err := provider.admit(was.Claims)
	if err != nil {
		return chain.Principal{}, err
	}
	if principal.Identity != was.Identity {
		return chain.Principal{}, provider.refuse("has changed its issuer or subjectClaim since it admitted %q; get a new token", was.Subject)
	}
	return principal, nil
}

// KeepsMore reports whether the provider of a name keeps a claim that it does not in other.
func (p *Providers) KeepsMore(other *Providers, name string) bool {
	ours, theirs := p.byName[name], other.byName[name]
	return ours != nil && theirs != nil && slices.ContainsFunc(ours.kept, func(claim string) bool { return !slices.Contains(theirs.kept, claim) })
}
