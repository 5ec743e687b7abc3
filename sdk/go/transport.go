package waybill

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// serves reports whether address lies under the gateway's URL, and so may be sent
// a gateway token.
func (c TokenClient) serves(address *url.URL) bool {
	origin := func(u *url.URL) [3]string {
		return [3]string{u.Scheme, strings.ToLower(u.Hostname()), cmp.Or(u.Port(), defaultPorts[u.Scheme])}
	}
	gateway, err := parseURL("GatewayURL", c.GatewayURL)
	return err == nil && origin(address) == origin(gateway) &&
		strings.HasPrefix(address.EscapedPath()+"/", strings.TrimRight(gateway.EscapedPath(), "/")+"/") &&
		!slices.Contains(strings.Split(address.Path, "/"), "..")
}

// presenting returns a copy of c's HTTP client that adds the tokens of a source.
func (c TokenClient) presenting(source func(context.Context) *TokenSource) *http.Client {
	client := *cmp.Or(c.HTTPClient, http.DefaultClient)
	client.Transport = &transport{gateway: c, source: source, base: cmp.Or(client.Transport, http.DefaultTransport)}
	return &client
}

// A transport adds the token below the client, so a redirect never carries it on.
type transport struct {
	gateway TokenClient
	source  func(context.Context) *TokenSource
	base    http.RoundTripper
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if !t.staysAtGateway(request) {
		return t.base.RoundTrip(request)
	}
	response, err := t.send(request.Clone(request.Context()))
	repeatable := request.GetBody != nil || request.Body == nil
	if err != nil || response.StatusCode != http.StatusUnauthorized || !repeatable {
		return response, err
	}
	// The gateway's 401 means that nothing ran, so the request can go again with a new token.
	_ = response.Body.Close()
	again := request.Clone(request.Context())
	if request.GetBody != nil {
		if again.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	return t.send(again)
}

// staysAtGateway reports whether a request, and each that was redirected to it, is to
// the gateway. Otherwise another host could choose a call to make with the token.
func (t *transport) staysAtGateway(request *http.Request) bool {
	redirect := request.Response
	return t.gateway.serves(request.URL) && (redirect == nil || redirect.Request != nil && t.staysAtGateway(redirect.Request))
}

// send adds the token to a request and sends it. A token that is refused is not used again.
func (t *transport) send(request *http.Request) (*http.Response, error) {
	source := t.source(request.Context())
	token, err := source.current(request.Context())
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token.text)
	response, err := t.base.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		source.held.CompareAndSwap(token, nil)
	}
	return response, err
}
