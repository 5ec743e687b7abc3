package gate

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/dataplane/token"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/identity"
	"github.com/waybill-gateway/waybill/internal/oidc"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// codeLifetime is how long a client has to redeem an authorization code.
const codeLifetime = time.Minute

// An Ask is a client's authorization request, as it was read.
type Ask struct {
	ClientID, RedirectURI string
	// Challenge is PKCE's, by the method S256.
	Challenge string
	// Resources are published URLs to limit the tokens to.
	Resources []string
}

// A SignIn is what a person is asked to consent to, and then what its token family
// remembers. It is one chain, so it ends and is revoked as any chain is. It holds a
// credential, and leaves a replica only sealed.
type SignIn struct {
	Ask
	// Chain leads from the person to the client.
	Chain  chain.Chain
	MayAct *chain.Identity
	// ProviderToken is the refresh token of the person's provider, if it gave one.
	ProviderToken string
	// Renewal is the latest refresh.
	Renewal renewal
}

// RefuseSignIn records a sign-in that failed before anyone was known, and returns
// the refusal to show.
func (g *Gate) RefuseSignIn(failure error) error {
	return g.screen(func(*docket) error { return failure })
}

// Welcome checks a person whom a provider has vouched for in a browser.
func (g *Gate) Welcome(person chain.Principal) error {
	return g.screen(func(d *docket) error {
		d.authenticated = true
		return d.admit(d.newChain(person))
	})
}

// Propose returns the sign-in that a person may consent to.
func (g *Gate) Propose(ctx context.Context, person oidc.Person, ask Ask) (s SignIn, err error) {
	err = g.screen(func(d *docket) error {
		s = SignIn{Ask: ask, Chain: d.newChain(person.Principal), MayAct: person.MayAct, ProviderToken: person.RefreshToken}
		client, err := d.snapshot.Clients.Find(ctx, ask.ClientID, ask.RedirectURI, d.now)
		if err == nil {
			s.Chain = s.Chain.Extend(client)
			s.Resources, err = d.resources(ask.Resources)
		}
		return cmp.Or(err, d.admitSignIn(&s))
	})
	return s, err
}

// screen checks a step of signing in that issues nothing, so only a refusal has a receipt.
func (g *Gate) screen(check func(*docket) error) error {
	_, err := g.settle(func(d *docket) error {
		d.receipt.Target, d.receipt.Operation = &waybillv1.Target{AccessType: policy.AccessToken}, receipt.SignIn
		return cmp.Or(check(d), errNoDecision)
	})
	if errors.Is(err, errNoDecision) {
		return nil
	}
	return err
}

// Consent records a person's answer and, if they agreed, returns the authorization code.
// current is the snapshot whose keys unsealed s.
func (g *Gate) Consent(ctx context.Context, current *snapshot.Snapshot, s *SignIn, agreed bool) (Issued, error) {
	code, failure := g.beginFamily(ctx, g.newDocket(current), s, agreed)
	d, err := g.settle(func(d *docket) error {
		d.receipt.Target, d.receipt.Operation = &waybillv1.Target{AccessType: policy.AccessToken}, receipt.SignIn
		return cmp.Or(failure, d.admitSignIn(s), d.snapshot.CheckStanding(current.Version), d.checkRedirect(ctx, s))
	})
	if err != nil {
		return Issued{}, err
	}
	return g.issued(d, token.Signed{Token: code, Expiry: d.now.Add(codeLifetime)}), nil
}

// beginFamily stores a code's hash. The code is of use only once Consent gives it out.
func (g *Gate) beginFamily(ctx context.Context, d *docket, s *SignIn, agreed bool) (string, error) {
	if !agreed {
		return "", receipt.Refuse(receipt.ConsentDeclined, "the person did not allow the client")
	}
	f := family{link: g.link, tokens: d.snapshot.Tokens, signIn: s}
	code, err := f.mint(authorizationCode, d.now.Add(codeLifetime))
	if err != nil {
		return "", err
	}
	first, err := f.put(ctx, "", code)
	if err == nil && !first {
		err = receipt.Refuse(receipt.TokenReused, "this consent was already given; start again")
	}
	return code, err
}

// admitSignIn names a sign-in's person and client as who calls, and checks them.
func (d *docket) admitSignIn(s *SignIn) error {
	d.authenticated = true
	_ = note(&d.receipt.Resource, "resource", strings.Join(s.Resources, " "), maxResourceBytes)
	if err := d.admit(s.Chain); err != nil {
		return err
	}
	person := d.party.chain.Subject
	if _, err := d.snapshot.Providers.Login(person.Provider); err != nil {
		return receipt.Refuse(receipt.ProviderMismatch, "provider %q no longer signs people in", person.Provider)
	}
	return checkActor(&d.party.chain.Actor, identity.Assertion{
		Principal: person, MayAct: s.MayAct, RequiredActor: d.snapshot.Providers.RequiredActor(person.Provider),
	})
}

// checkRedirect refuses a sign-in whose client no longer declares its redirect URI.
func (d *docket) checkRedirect(ctx context.Context, s *SignIn) error {
	_, err := d.snapshot.Clients.Find(ctx, s.ClientID, s.RedirectURI, d.now)
	return err
}
