package identity

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/quota"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/trust"
)

// checkLogin finds what would keep a provider's login from working safely.
func checkLogin(spec *waybillv1.IdentityProvider) (field string, err error) {
	switch issuer, err := url.Parse(spec.GetIssuer()); {
	case spec.GetLogin() == nil:
		return "", nil
	case err != nil || !isDiscoverable(issuer) || !trust.IsPrivate(spec.GetIssuer()):
		return "login", errors.New("needs an issuer that is an https or loopback URL with no query or fragment, to discover its endpoints")
	case spec.GetTokenFile() != "":
		return "login", errors.New("cannot be used with a tokenFile")
	case spec.GetLogin().GetClientId() == AdminAudience:
		return "login.clientId", fmt.Errorf("must not be %s, or replicas would be handed JWTs that the admin API accepts", AdminAudience)
	}
	return "ca", trust.CheckCA(spec.GetCa())
}

// A Login is a provider whose people sign in with a browser. Every error from its
// methods but Probe is a *receipt.Refusal.
type Login struct {
	*waybillv1.Login
	provider *provider
}

// Logins returns the names of the providers that have a login, sorted.
func (p *Providers) Logins() []string {
	var names []string
	for name, provider := range p.byName {
		if provider.GetLogin() != nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Login returns the login of the provider of a name.
func (p *Providers) Login(name string) (Login, error) {
	provider := p.byName[name]
	if provider == nil || provider.GetLogin() == nil {
		return Login{}, receipt.Refuse(receipt.ProviderMismatch, "no IdentityProvider named %.64q has a login", name)
	}
	return Login{provider.GetLogin(), provider}, nil
}

// HTTPClient returns a client that trusts the provider's CA and follows no redirect.
func (l Login) HTTPClient() *http.Client { return l.provider.source.fetcher.client }

// Metadata returns the issuer's metadata, whose endpoints are as safe to use as the issuer.
// Every step of a sign-in calls it first, so it takes the request's place among those
// that may wait for this issuer.
func (l Login) Metadata(ctx context.Context) (*Metadata, error) {
	source := l.provider.source
	if refusal := quota.AwaitProvider(ctx, source.issuer); refusal != nil {
		return nil, refusal
	}
	metadata := source.metadata.ready(time.Now())
	if metadata == nil {
		metadata, _ = source.metadata.refresh(ctx, nil, time.Now())
	}
	if metadata == nil {
		return nil, receipt.Refuse(receipt.ProviderUnavailable, "the endpoints of issuer %q could not be discovered; the server's log says why", source.issuer)
	}
	return metadata, nil
}

// Claims are what a provider says of a person.
type Claims map[string]any

// ParseClaims reads a JSON object as strictly as a JWT's. It returns nil if it cannot.
func ParseClaims(text []byte) Claims { return decodeClaims(text) }

// Verify returns the claims of an ID token that the provider issued to its login's
// client (OpenID Connect Core, section 3.1.3.7). The nonce is the caller's to check.
func (l Login) Verify(ctx context.Context, idToken string, now time.Time) (Claims, error) {
	t, err := parseToken(idToken)
	if err != nil {
		return nil, err
	}
	if refusal := l.provider.source.verify(ctx, t, now); refusal != nil {
		return nil, refusal
	}
	issuer, _ := t.claims["iss"].(string)
	if issuer == googleIssuer {
		issuer = "https://" + googleIssuer
	}
	party, named := t.claims["azp"]
	switch {
	case issuer != l.provider.GetIssuer():
		return nil, receipt.Refuse(receipt.UntrustedIssuer, "the ID token is from %.128q, which is not the issuer of provider %s", issuer, l.provider.GetName())
	case !t.isFor([]string{l.GetClientId()}) || named && party != l.GetClientId():
		return nil, receipt.Refuse(receipt.WrongAudience, "the ID token was not issued to the client %q", l.GetClientId())
	case t.isFor([]string{AdminAudience}):
		return nil, receipt.Refuse(receipt.WrongAudience, "the ID token's aud must not hold %s", AdminAudience)
	}
	return t.claims, t.checkUsable(now)
}

// Lacks reports whether the provider reads or keeps a claim that claims do not have.
func (l Login) Lacks(claims Claims) bool {
	return slices.ContainsFunc(l.provider.kept, func(name string) bool { return findClaim(claims, name) == nil })
}

// Admit applies the provider's rules to claims that came from it.
func (l Login) Admit(claims Claims) (Assertion, error) {
	principal, err := l.provider.admit(claims)
	if err != nil {
		return Assertion{}, err
	}
	mayAct, err := (&token{claims: claims}).mayAct(principal.Issuer)
	return Assertion{Principal: principal, MayAct: mayAct, RequiredActor: l.provider.GetRequiredActor()}, err
}
