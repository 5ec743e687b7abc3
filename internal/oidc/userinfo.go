package oidc

import (
	"context"
	"io"
	"maps"
	"net/http"

	"golang.org/x/oauth2"

	"github.com/waybill-gateway/waybill/internal/codeflow"
	"github.com/waybill-gateway/waybill/internal/identity"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// maxUserInfoBytes is as much as a JWT may hold.
const maxUserInfoBytes = 16 << 10

// admit applies the provider's rules to an ID token's claims, which are nil if a
// refresh brought none. Many providers put groups and names only in the UserInfo
// reply, so that fills in what is lacking.
func (p *provider) admit(ctx context.Context, claims identity.Claims, token *oauth2.Token) (Person, error) {
	if p.metadata.UserInfoURL != "" && p.Lacks(claims) {
		more, err := p.userInfo(ctx, token.AccessToken)
		if err != nil {
			return Person{}, err
		}
		// OpenID Connect Core section 5.3.2: a reply about another subject must not be used.
		if subject, ok := more["sub"].(string); ok && (claims == nil || claims["sub"] == subject) {
			// email_verified speaks only of the address that came with it.
			if claims["email"] == nil {
				delete(claims, "email_verified")
			} else if address, _ := claims["email"].(string); more["email"] != address {
				delete(more, "email_verified")
			}
			maps.Copy(more, claims)
			claims = more
		}
	}
	assertion, err := p.Admit(claims)
	if err != nil {
		return Person{}, err
	}
	return Person{Assertion: assertion, RefreshToken: token.RefreshToken}, nil
}

// userInfo returns nil if the provider will not say, which leaves claims unknown.
func (p *provider) userInfo(ctx context.Context, accessToken string) (identity.Claims, error) {
	errUnavailable := receipt.Refuse(receipt.ProviderUnavailable, "the UserInfo endpoint of %s is not answering", p.client.Server)
	ctx, cancel := context.WithTimeout(ctx, codeflow.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.metadata.UserInfoURL, nil)
	if err != nil {
		return nil, errUnavailable
	}
	request.Header.Set("Authorization", "Bearer "+accessToken)
	request.Header.Set("Accept", "application/json")
	response, err := p.client.HTTP.Do(request)
	if err != nil {
		return nil, errUnavailable
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxUserInfoBytes))
	switch status := response.StatusCode; {
	case err != nil || status >= http.StatusInternalServerError || status == http.StatusTooManyRequests:
		return nil, errUnavailable
	case status != http.StatusOK:
		return nil, nil
	}
	return identity.ParseClaims(text), nil
}
