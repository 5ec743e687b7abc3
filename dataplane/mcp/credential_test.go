package mcp_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"google.golang.org/protobuf/encoding/protojson"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/vendors"
)

func getJSON(url string, into any) error {
	response, err := http.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return json.NewDecoder(response.Body).Decode(into)
}

// verifyAsACloud checks the gateway's JWT with the keys that OpenID discovery leads to.
func (f *fixture) verifyAsACloud(signed, audience string) error {
	var discovery struct {
		Keys string `json:"jwks_uri"`
	}
	var keys jose.JSONWebKeySet
	var claims jwt.Claims
	token, err := jwt.ParseSigned(signed, []jose.SignatureAlgorithm{jose.ES256})
	if err == nil {
		err = getJSON(f.rig.URL+"/.well-known/openid-configuration", &discovery)
	}
	if err == nil {
		err = getJSON(discovery.Keys, &keys)
	}
	var all map[string]any
	if err == nil {
		err = token.Claims(keys, &claims, &all)
	}
	if err != nil || strings.Contains(fmt.Sprint(all), "dana") {
		return fmt.Errorf("claims %v: %w", all, err)
	}
	return claims.Validate(jwt.Expected{Issuer: f.rig.URL, Subject: "mcp:notes", AnyAudience: jwt.Audience{audience}, Time: time.Now()})
}

// echoHeaders answers as a careless server does.
func echoHeaders(w http.ResponseWriter, r *http.Request) {
	headers, _ := json.Marshal(r.Header)
	if strings.Contains(r.Header.Get("Accept"), "json") {
		answer(string(headers))(w, r)
	} else {
		events(data(response(string(headers))), false)(w, r)
	}
}

// callThirdParty makes a call that is answered as JSON and one that is answered on a
// stream, and checks all that a third party may not see or give away.
func (f *fixture) callThirdParty(presented func(received) string, credential string) {
	f.Helper()
	for _, accept := range []string{"application/json", "text/event-stream"} {
		got := f.post(f.dana, callEcho, "Accept: "+accept)
		sent := got.wantAllowed()
		want(f, "credential", presented(sent), credential)
		want(f, "receipt id", sent.Header.Get(receipt.IDHeader), got.receipt().GetId())
		want(f, "proof", sent.Header.Get(receipt.ProofHeader), "")
		if all := fmt.Sprint(sent.Header, sent.body); strings.Contains(all, "eyJ") || strings.Contains(all, "dana") {
			f.Errorf("the third party got a JWT or a name: %s", all)
		}
		wantIn(f, got.body, "****")
		if all := fmt.Sprint(got.body, got.Header, f.rig.Decisions(), f.rig.Logs()); strings.Contains(all, "marker") {
			f.Errorf("a secret got out: %s", all)
		}
	}
}

func TestOwnServerGetsASessionTokenAndTheProof(t *testing.T) {
	f := start(t, http.HandlerFunc(echoHeaders))
	got := f.post(f.dana, callEcho)
	sent := got.wantAllowed()
	session := strings.TrimPrefix(sent.Header.Get("Authorization"), "Bearer ")
	want(t, "the token that the receipt binds", string(got.receipt().GetDispatch().GetSessionTokenHash()), string(receipt.Hash(session)))
	if session == f.dana || sent.Header.Get(receipt.ProofHeader) == "" || strings.Contains(got.body, session) {
		t.Errorf("sent %v, and the caller got %s", sent.Header, got.body)
	}
}

func TestStoredHeaderGoesToAThirdParty(t *testing.T) {
	f := start(t, http.HandlerFunc(echoHeaders))
	key := func(sent received) string { return sent.Header.Get("Authorization") + sent.Header.Get("X-Api-Key") }
	f.rig.SetSecret("key", "marker-<first>")
	f.rig.Apply(f.server("credential: {header: {name: X-Api-Key, secret: key}}"))
	f.callThirdParty(key, "marker-<first>")
	f.rig.SetSecret("key", "marker-second")
	f.callThirdParty(key, "marker-second")

	for _, name := range []string{"Host", "content-length", "Mcp-Session-Id", receipt.IDHeader} {
		documents, _ := manifest.Parse("test.yaml", []byte(f.server("credential: {header: {name: "+name+", secret: key}}")))
		_, err := f.rig.Resources.ApplyResources(t.Context(), &waybillv1.ApplyResourcesRequest{Resources: []*waybillv1.Resource{documents[0].Resource}})
		wantIn(t, fmt.Sprint(err), "must not be a header that")
	}
}

func TestVendorsCredentialGoesToAThirdParty(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"oauth", "aws", "gcp", "gcp-account"} {
		t.Run(kind, func(t *testing.T) {
			f := start(t, http.HandlerFunc(echoHeaders))
			vendor := vendors.Start(t, f.verifyAsACloud)
			f.rig.SetSecret(vendors.SecretName, vendors.ClientSecret)
			f.rig.Apply(f.server("upstream: {host: notes.example}, credential: " + protojson.Format(vendor.Credentials()[kind])))
			issued := func(sent received) string {
				token, err := vendors.Presented(sent.Request, []byte(sent.body))
				return fmt.Sprint(err == nil && strings.HasPrefix(token, "marker-vendor-token"))
			}
			f.callThirdParty(issued, "true")
			f.rig.Apply(`{kind: McpServer, name: unrelated, gateway: default, url: %q}`, f.upstream.URL)
			f.callThirdParty(issued, "true")
			want(t, "credentials issued to two replicas", vendor.Issued(), 2)

			f.serve(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
			vendor.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
				http.Error(w, r.PostForm.Encode(), http.StatusInternalServerError)
				return true
			})
			for range 2 {
				rejected := f.post(f.dana, callEcho)
				rejected.wantAllowed()
				want(t, "a rejected credential", rejected.Error.Data["reason"], "upstream_refused")
			}
			failed := f.post(f.dana, callEcho)
			failed.wantRefused(502, -32603, receipt.CredentialUnavailable)
			wantIn(t, failed.Error.Message, "answered HTTP 500")
		})
	}
}
