package oauth

import (
	"cmp"
	"net/http"
	"net/url"
)

const (
	assertionJWT    = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
	assertionSPIFFE = "urn:ietf:params:oauth:client-assertion-type:jwt-spiffe"
)

// clientID returns the id that a client gives itself. Some libraries send it as
// Basic credentials, even with no secret.
func clientID(r *http.Request, form url.Values) string {
	name, _, _ := r.BasicAuth()
	name, _ = url.QueryUnescape(name)
	return cmp.Or(form.Get("client_id"), name)
}

// checkAssertion refuses a client_assertion that could not authenticate this request,
// whatever it holds (RFC 7521 section 4.2).
func checkAssertion(r *http.Request, form url.Values) error {
	_, password, _ := r.BasicAuth()
	switch kind := trimmed(form, "client_assertion_type"); {
	case trimmed(form, "client_assertion") == "":
		return nil
	case kind != assertionJWT && kind != assertionSPIFFE:
		return malformed("client_assertion_type must be %s or %s", assertionJWT, assertionSPIFFE)
	case password != "" || form.Get("client_secret") != "":
		return malformed("send a client_assertion without a client secret")
	case redeems(form):
		return malformed("a Client is public, so it sends only its client_id, and no client_assertion")
	}
	return nil
}

// challenge answers in the scheme that the client tried (RFC 6749 section 5.2).
func challenge(r *http.Request) string {
	if _, _, basic := r.BasicAuth(); basic {
		return `Basic realm="waybill"`
	}
	return `Bearer error="invalid_client"`
}
