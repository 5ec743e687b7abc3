package credential

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google/externalaccount"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

const (
	gcpIAMURL = "https://iamcredentials.googleapis.com"
	gcpScope  = "https://www.googleapis.com/auth/cloud-platform"
)

func gcpIssuer(spec *waybillv1.GcpCredential, sign Signer) issuer {
	config := externalaccount.Config{
		Audience:             spec.GetAudience(),
		SubjectTokenType:     "urn:ietf:params:oauth:token-type:jwt",
		SubjectTokenSupplier: gcpSupplier(sign),
		TokenURL:             spec.GetStsUrl(),
		Scopes:               spec.GetScopes(),
	}
	if len(config.Scopes) == 0 {
		config.Scopes = []string{gcpScope}
	}
	if account := spec.GetServiceAccount(); account != "" {
		config.ServiceAccountImpersonationURL = strings.TrimSuffix(cmp.Or(spec.GetIamUrl(), gcpIAMURL), "/") +
			"/v1/projects/-/serviceAccounts/" + url.PathEscape(account) + ":generateAccessToken"
	}
	return issuer{
		name:   "Google Cloud",
		public: spec.StsUrl == nil && spec.IamUrl == nil,
		fetch: func(ctx context.Context, client *http.Client) (lease, error) {
			source, err := externalaccount.NewTokenSource(context.WithValue(ctx, oauth2.HTTPClient, client), config)
			if err != nil {
				return lease{}, err
			}
			return bearer(source)
		},
	}
}

type gcpSupplier Signer

// SubjectToken signs for the provider's full name as a URL, which a provider
// with no allowed audiences of its own accepts.
func (sign gcpSupplier) SubjectToken(_ context.Context, options externalaccount.SupplierOptions) (string, error) {
	return sign("https:" + options.Audience)
}
