package credential

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// unstatedLife is how long a token that came without expires_in is kept.
const unstatedLife = 5 * time.Minute

var errUnusable = errors.New("unusable credential")

func oauthIssuer(spec *waybillv1.OAuthCredential, secret string) issuer {
	config := &clientcredentials.Config{
		ClientID:     spec.GetClientId(),
		ClientSecret: secret,
		TokenURL:     spec.GetTokenUrl(),
		Scopes:       spec.GetScopes(),
	}
	if spec.GetResource() != "" {
		config.EndpointParams = url.Values{"resource": {spec.GetResource()}}
	}
	return issuer{
		name: "the OAuth token endpoint",
		fetch: func(ctx context.Context, client *http.Client) (lease, error) {
			return bearer(config.TokenSource(context.WithValue(ctx, oauth2.HTTPClient, client)))
		},
	}
}

// bearer leases one token from source.
func bearer(source oauth2.TokenSource) (lease, error) {
	token, err := source.Token()
	if err != nil {
		return lease{}, err
	}
	if token.Type() != "Bearer" || !fitsHeader(token.AccessToken) {
		return lease{}, errUnusable
	}
	life := unstatedLife
	if !token.Expiry.IsZero() {
		life = time.Until(token.Expiry)
	}
	return lease{stamp: header("Authorization", "Bearer ", token.AccessToken), life: life}, nil
}

func fitsHeader(value string) bool {
	return value != "" && httpguts.ValidHeaderFieldValue(value)
}
