package identity

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"net/url"
	"strings"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/trust"
)

// A keyOrigin is every setting that decides which keys a provider has. Keys
// fetched under one origin are never used under another.
type keyOrigin struct{ issuer, url, inline, ca, tokenFile string }

func originOf(spec *waybillv1.IdentityProvider) keyOrigin {
	origin := keyOrigin{issuer: spec.GetIssuer(), url: spec.GetJwksUrl(), ca: spec.GetCa(), tokenFile: spec.GetTokenFile()}
	if jwks := spec.GetJwks(); jwks != nil {
		text, _ := json.Marshal(jwks.AsMap(), json.Deterministic(true))
		origin.inline = cmp.Or(string(text), "null") // what cannot be written is no key set
	}
	return origin
}

// CheckKeys finds, without the network, what would keep a provider from getting
// its keys or signing people in, or would store or send a secret. The field is named as in YAML.
func CheckKeys(spec *waybillv1.IdentityProvider) (field string, err error) {
	origin := originOf(spec)
	issuer, err := url.Parse(origin.issuer)
	if err == nil && issuer.User != nil {
		return "issuer", errors.New("must not hold a user name or password")
	}
	if origin.issuer == chain.ClientIssuer {
		return "issuer", errors.New("is reserved for Clients")
	}
	if field, err := checkLogin(spec); err != nil {
		return field, err
	}
	if origin.inline != "" {
		return origin.checkInline(spec.GetLogin() != nil)
	}
	if origin.url == "" && (err != nil || !isDiscoverable(issuer)) {
		return "issuer", errors.New("must be an http or https URL with no query or fragment, unless jwksUrl or jwks is set")
	}
	if err := trust.CheckCA(origin.ca); err != nil {
		return "ca", err
	}
	// Whoever could alter the keys on their way could pose as anyone.
	errExposed := errors.New("must be https or a loopback address; or give the keys inline, as jwks")
	switch {
	case origin.url != "" && !trust.IsPrivate(origin.url):
		return "jwksUrl", errExposed
	case origin.url == "" && !trust.IsPrivate(origin.issuer):
		return "issuer", errExposed
	}
	return "", nil
}

func (o keyOrigin) checkInline(signsIn bool) (field string, err error) {
	set, err := parseKeySet([]byte(o.inline))
	errUnused := errors.New("is for fetching keys, and this provider has them inline")
	switch {
	case err != nil:
		return "jwks", err
	case len(set.faults) > 0:
		return "jwks", set.faults[0]
	case len(set.keys) == 0:
		return "jwks", errors.New(`has no key for verifying JWTs: one whose use is "sig", "jwt-svid" or left out`)
	case o.ca != "" && !signsIn:
		return "ca", errUnused
	case o.tokenFile != "":
		return "tokenFile", errUnused
	default:
		return "", nil
	}
}

func isDiscoverable(issuer *url.URL) bool {
	return (issuer.Scheme == "https" || issuer.Scheme == "http") && issuer.Hostname() != "" &&
		!strings.ContainsAny(issuer.String(), "?#")
}
