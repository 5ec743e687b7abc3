// Package oidc signs a person in at an identity provider, for the controller and
// the replicas alike: OpenID Connect's code flow, with PKCE, a state and a nonce.
//
// It keeps nothing between the steps, so each may run in a different process. It
// fetches only what the provider's issuer names. Every error is a *receipt.Refusal
// that is fit to show; the reason ProviderUnavailable means that it may pass.
package oidc

import (
	"context"
	"crypto/rand"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/codeflow"
	"github.com/waybill-gateway/waybill/internal/identity"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A RelyingParty signs people in by the providers of one policy version.
type RelyingParty struct {
	providers *identity.Providers
	secrets   map[string]string
}

// New returns the relying party of providers, whose logins' secrets are in secrets by name.
func New(providers *identity.Providers, secrets map[string]string) *RelyingParty {
	return &RelyingParty{providers, secrets}
}

// Providers returns the names of those at which people can sign in, sorted.
func (rp *RelyingParty) Providers() []string { return rp.providers.Logins() }

// A Request asks for a person to sign in.
type Request struct {
	Provider, RedirectURI string
	// Offline asks for a refresh token, with which to check the person again.
	Offline bool
}

// An Attempt is a sign-in under way. It must be kept where only the browser that
// began it can present it, as in a cookie.
type Attempt struct {
	Provider, RedirectURI  string
	State, Nonce, Verifier string
}

// A Person is one whom a provider has just vouched for.
type Person struct {
	identity.Assertion
	// RefreshToken is the provider's newest, if it gave one.
	RefreshToken string
}

// Begin returns where to send the browser.
func (rp *RelyingParty) Begin(ctx context.Context, request Request) (location string, _ Attempt, _ error) {
	p, err := rp.provider(ctx, request.Provider)
	if err != nil {
		return "", Attempt{}, err
	}
	attempt := Attempt{
		Provider: request.Provider, RedirectURI: request.RedirectURI,
		State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(),
	}
	options := []oauth2.AuthCodeOption{oauth2.SetAuthURLParam("nonce", attempt.Nonce)}
	if request.Offline {
		options = append(options, p.askOffline()...)
	}
	return p.client.Location(attempt.RedirectURI, attempt.State, attempt.Verifier, options...), attempt, nil
}

// Finish returns the person whose browser came back with query.
func (rp *RelyingParty) Finish(ctx context.Context, attempt Attempt, query url.Values, now time.Time) (Person, error) {
	code, err := codeflow.Code(query, attempt.State)
	if err != nil {
		return Person{}, err
	}
	p, err := rp.provider(ctx, attempt.Provider)
	if err != nil {
		return Person{}, err
	}
	if (query.Has("iss") || p.metadata.NamesItself) && query.Get("iss") != p.metadata.Issuer {
		return Person{}, receipt.Refuse(receipt.UntrustedIssuer, "the answer is not from provider %s, at which the sign-in began", attempt.Provider)
	}
	token, err := p.client.Redeem(ctx, code, attempt.RedirectURI, attempt.Verifier)
	if err != nil {
		return Person{}, err
	}
	if idToken(token) == "" {
		return Person{}, receipt.Refuse(receipt.InvalidToken, "provider %s sent no ID token", attempt.Provider)
	}
	claims, err := p.Verify(ctx, idToken(token), now)
	if err != nil {
		return Person{}, err
	}
	if claims["nonce"] != attempt.Nonce {
		return Person{}, receipt.Refuse(receipt.InvalidToken, "the ID token belongs to another sign-in; start again")
	}
	return p.admit(ctx, claims, token)
}

// Refresh asks a person's provider whether it still vouches for them, and returns
// them as they are now.
//
// The provider may have replaced refreshToken before a later step failed. So if the
// Person has a RefreshToken it is the one to keep, even beside an error.
func (rp *RelyingParty) Refresh(ctx context.Context, was chain.Principal, refreshToken string, now time.Time) (Person, error) {
	was, err := rp.providers.Readmit(was)
	if err != nil {
		return Person{}, err
	}
	p, err := rp.provider(ctx, was.Provider)
	if err != nil {
		return Person{}, err
	}
	token, err := p.client.Refresh(ctx, refreshToken)
	if err != nil {
		return Person{}, err
	}
	renewed := Person{RefreshToken: token.RefreshToken}
	var claims identity.Claims
	switch {
	case idToken(token) != "":
		if claims, err = p.Verify(ctx, idToken(token), now); err != nil {
			return renewed, err
		}
	case p.metadata.UserInfoURL == "":
		// The provider stands by the grant, and has no way to say more.
		claims = was.Claims
	}
	person, err := p.admit(ctx, claims, token)
	if err != nil {
		return renewed, err
	}
	if person.Principal.Identity != was.Identity {
		return renewed, receipt.Refuse(receipt.ProviderMismatch, "provider %s now names someone other than %q; sign in again", was.Provider, was.Subject)
	}
	return person, nil
}

// A provider is a login, and what its issuer says of itself.
type provider struct {
	identity.Login
	metadata *identity.Metadata
	client   *codeflow.Client
}

func (rp *RelyingParty) provider(ctx context.Context, name string) (*provider, error) {
	login, err := rp.providers.Login(name)
	if err != nil {
		return nil, err
	}
	metadata, err := login.Metadata(ctx)
	if err != nil {
		return nil, err
	}
	p := &provider{login, metadata, &codeflow.Client{
		Server: "provider " + name, AuthorizationURL: metadata.AuthorizationURL, TokenURL: metadata.TokenURL,
		ID: login.GetClientId(), Secret: rp.secrets[login.GetClientSecret()], HTTP: login.HTTPClient(),
	}}
	p.ask("openid")
	if len(login.GetScopes()) == 0 {
		p.ask("profile", "email")
	}
	p.ask(login.GetScopes()...)
	return p, nil
}

func (p *provider) ask(scopes ...string) {
	for _, scope := range scopes {
		if !slices.Contains(p.client.Scopes, scope) {
			p.client.Scopes = append(p.client.Scopes, scope)
		}
	}
}

// askOffline asks for a refresh token in the way that the provider expects.
func (p *provider) askOffline() []oauth2.AuthCodeOption {
	switch {
	case p.metadata.Issuer == "https://accounts.google.com":
		return []oauth2.AuthCodeOption{oauth2.AccessTypeOffline, oauth2.ApprovalForce}
	case !slices.Contains(p.metadata.Scopes, "offline_access") && !slices.Contains(p.client.Scopes, "offline_access"):
		return nil
	}
	p.ask("offline_access")
	// OpenID Connect Core section 11 wants prompt=consent. Entra does not, and
	// would turn away everyone whose admin consents on their behalf.
	if strings.HasPrefix(p.metadata.Issuer, "https://login.microsoftonline.") {
		return nil
	}
	return []oauth2.AuthCodeOption{oauth2.ApprovalForce}
}

func idToken(token *oauth2.Token) string {
	text, _ := token.Extra("id_token").(string)
	return text
}
