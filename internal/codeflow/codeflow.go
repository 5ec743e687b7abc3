// Package codeflow is Waybill as an OAuth client of someone else's server: the
// authorization code grant with PKCE, and the refresh grant.
//
// Every error is a *receipt.Refusal, which quotes no more of a reply than a known
// error code. The reason ProviderUnavailable means that the grant may still be good.
package codeflow

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

// Timeout bounds one grant.
const Timeout = 10 * time.Second

var (
	// deadGrant holds the error codes for a code or refresh token that will never
	// work: those of RFC 6749 and OpenID Connect, then GitHub's and Slack's.
	deadGrant = regexp.MustCompile(`^(invalid_grant|access_denied|(interaction|login|consent)_required` +
		`|bad_verification_code|bad_refresh_token|invalid_code|invalid_refresh_token)$`)
	// otherFault holds those, in the same order, that say nothing against the grant.
	otherFault = regexp.MustCompile(`^(invalid_(request|client|scope|target)|unauthorized_client|unsupported_(grant|response)_type` +
		`|server_error|temporarily_unavailable|incorrect_client_credentials|redirect_uri_mismatch|invalid_client_id|bad_client_secret|bad_redirect_uri)$`)
)

// A Client is a registration at an authorization server.
type Client struct {
	// Server is how an error speaks of the server.
	Server                     string
	AuthorizationURL, TokenURL string
	// Secret is empty for a public client.
	ID, Secret string
	Scopes     []string
	// Resource is the RFC 8707 resource to ask for, if any.
	Resource string
	// HTTP must follow no redirect.
	HTTP *http.Client
}

// Location returns where to send a browser.
func (c *Client) Location(redirectURI, state, verifier string, options ...oauth2.AuthCodeOption) string {
	config := oauth2.Config{ClientID: c.ID, Endpoint: oauth2.Endpoint{AuthURL: c.AuthorizationURL}, RedirectURL: redirectURI, Scopes: c.Scopes}
	if c.Resource != "" {
		options = append(options, oauth2.SetAuthURLParam("resource", c.Resource))
	}
	return config.AuthCodeURL(state, append(options, oauth2.S256ChallengeOption(verifier))...)
}

// Code returns the code with which a browser came back. state is the one that this
// very browser was sent with, which only a cookie can say.
func Code(query url.Values, state string) (string, error) {
	switch fault := query.Get("error"); {
	case state == "" || subtle.ConstantTimeCompare([]byte(state), []byte(query.Get("state"))) != 1:
		return "", receipt.Refuse(receipt.InvalidToken, "this sign-in was begun in another browser, or a newer one has replaced it; start again")
	case deadGrant.MatchString(fault) || otherFault.MatchString(fault):
		return "", receipt.Refuse(receipt.InvalidToken, "the provider did not grant access (%s)", fault)
	case fault != "" || query.Get("code") == "":
		return "", receipt.Refuse(receipt.InvalidToken, "the provider did not grant access")
	}
	return query.Get("code"), nil
}

// Redeem trades a code for a bearer token.
func (c *Client) Redeem(ctx context.Context, code, redirectURI, verifier string) (*oauth2.Token, error) {
	return c.grant(ctx, url.Values{"grant_type": {"authorization_code"}, "code": {code}, "redirect_uri": {redirectURI}, "code_verifier": {verifier}})
}

// Refresh trades a refresh token for a bearer token, whose RefreshToken is the one to use next.
func (c *Client) Refresh(ctx context.Context, refreshToken string) (*oauth2.Token, error) {
	return c.grant(ctx, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {refreshToken}})
}

func (c *Client) grant(ctx context.Context, form url.Values) (*oauth2.Token, error) {
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, oauth2.HTTPClient, c.HTTP), Timeout)
	defer cancel()
	if c.Resource != "" {
		form.Set("resource", c.Resource)
	}
	// Of the library's two clients, only this one lets a refresh name its resource.
	config := clientcredentials.Config{ClientID: c.ID, ClientSecret: c.Secret, TokenURL: c.TokenURL, EndpointParams: form, AuthStyle: oauth2.AuthStyleInParams}
	if c.Secret != "" {
		config.AuthStyle = oauth2.AuthStyleInHeader
	}
	token, err := config.Token(ctx)
	// Some servers take the secret only in the form. The library's own second try
	// follows any failure, and so could spend a single-use grant twice.
	if reply, ok := errors.AsType[*oauth2.RetrieveError](err); ok && c.Secret != "" && RefusesClient(reply.Response.StatusCode, reply.ErrorCode) {
		config.AuthStyle = oauth2.AuthStyleInParams
		token, err = config.Token(ctx)
	}
	if err != nil {
		return nil, c.explain(err)
	}
	// Slack calls its bearer tokens "user" and "bot", so only known other kinds are refused.
	if kind := token.Type(); kind == "DPoP" || kind == "MAC" || !httpguts.ValidHeaderFieldValue(token.AccessToken) {
		return nil, c.unavailable("issued no usable bearer token")
	}
	return token, nil
}

// RefusesClient reports whether a token endpoint's error could be about the way that
// the client sent its secret.
func RefusesClient(status int, code string) bool {
	return (status == http.StatusBadRequest || status == http.StatusUnauthorized) &&
		!deadGrant.MatchString(code) && code != "invalid_scope" && code != "invalid_target"
}

func (c *Client) explain(err error) *receipt.Refusal {
	reply, answered := errors.AsType[*oauth2.RetrieveError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case answered && deadGrant.MatchString(reply.ErrorCode):
		return receipt.Refuse(receipt.InvalidToken, "%s no longer accepts the sign-in (%s); start again", c.Server, reply.ErrorCode)
	case answered && otherFault.MatchString(reply.ErrorCode):
		return c.unavailable("answered HTTP %d (%s)", reply.Response.StatusCode, reply.ErrorCode)
	case answered:
		return c.unavailable("answered HTTP %d", reply.Response.StatusCode)
	case untrusted:
		return c.unavailable("has a certificate that is not trusted")
	default:
		return c.unavailable("could not be reached, or sent no token")
	}
}

func (c *Client) unavailable(format string, args ...any) *receipt.Refusal {
	return receipt.Refuse(receipt.ProviderUnavailable, "the token endpoint of %s "+format, append([]any{c.Server}, args...)...)
}
