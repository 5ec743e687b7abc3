package oidc

import (
	"net/url"
	"testing"

	"github.com/waybill-gateway/waybill/internal/codeflow"
	"github.com/waybill-gateway/waybill/internal/identity"
)

func TestEachProviderIsAskedForARefreshTokenInItsOwnWay(t *testing.T) {
	offline := []string{"openid", "offline_access"}
	for want, metadata := range map[[3]string]*identity.Metadata{
		{"offline_access", "consent", ""}: {Issuer: "https://login.example.com", Scopes: offline},
		{"", "", ""}:                      {Issuer: "https://login.example.com"},
		{"", "consent", "offline"}:        {Issuer: "https://accounts.google.com"},
		{"offline_access", "", ""}:        {Issuer: "https://login.microsoftonline.com/tenant/v2.0", Scopes: offline},
	} {
		p := &provider{metadata: metadata, client: new(codeflow.Client)}
		options := p.askOffline()
		location, err := url.Parse(p.client.Location("", "state", "verifier", options...))
		if err != nil {
			t.Fatal(err)
		}
		if query := location.Query(); [3]string{query.Get("scope"), query.Get("prompt"), query.Get("access_type")} != want {
			t.Errorf("%s is asked %v, want %q", metadata.Issuer, query, want)
		}
	}
}
