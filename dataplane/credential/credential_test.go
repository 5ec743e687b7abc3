package credential_test

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/dataplane/credential"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/vendors"
)

var (
	body    = []byte(`{"jsonrpc":"2.0","id":1,"method":"ping"}`)
	secrets = map[string]string{vendors.SecretName: vendors.ClientSecret}
)

func sign(audience string) (string, error) { return "marker-jwt-for-" + audience, nil }

func verify(jwt, audience string) error {
	if want, _ := sign(audience); jwt != want {
		return errors.New("wrong JWT")
	}
	return nil
}

func newRequest() *http.Request {
	request := httptest.NewRequest(http.MethodPost, "https://tools.example/mcp?z=1&a=2", nil)
	request.ContentLength = 0
	request.Header.Set("Content-Type", "application/json")
	return request
}

func newSource(t *testing.T, spec *waybillv1.Credential, secrets map[string]string, sign credential.Signer, ca string) *credential.Source {
	t.Helper()
	source, err := credential.New(spec, secrets, sign, ca)
	if err != nil {
		t.Fatal(err)
	}
	return source
}

type fixture struct {
	*testing.T
	*credential.Source
	vendor  *vendors.Server
	elapsed atomic.Int64
}

func forEachVendor(t *testing.T, test func(*fixture)) {
	for _, kind := range []string{"oauth", "aws", "gcp", "gcp-account"} {
		t.Run(kind, func(t *testing.T) {
			f := &fixture{T: t, vendor: vendors.Start(t, verify)}
			f.Source = newSource(t, f.vendor.Credentials()[kind], secrets, sign, "")
			start := time.Now()
			f.SetClock(func() time.Time { return start.Add(time.Duration(f.elapsed.Load())) })
			test(f)
		})
	}
}

func (f *fixture) advance(by time.Duration) { f.elapsed.Add(int64(by)) }

// wantToken checks that a request is authenticated by the vendor's nth credential.
func (f *fixture) wantToken(n int) {
	f.Helper()
	request := newRequest()
	scrub, err := f.Authorize(f.Context(), request, body)
	if err != nil {
		f.Errorf("Authorize: %v", err)
		return
	}
	if got, err := vendors.Presented(request, body); err != nil || got != vendors.Token(n) || !slices.Contains(scrub, got) {
		f.Errorf("presented %q (%v) and would scrub %q, want %q", got, err, scrub, vendors.Token(n))
	}
	if request.URL.RawQuery != "z=1&a=2" {
		f.Errorf("the query became %q", request.URL.RawQuery)
	}
}

func wantFailure(t *testing.T, source *credential.Source, cause string) {
	t.Helper()
	request := newRequest()
	_, err := source.Authorize(t.Context(), request, body)
	refusal, ok := errors.AsType[*receipt.Refusal](err)
	if !ok || refusal.Reason != receipt.CredentialUnavailable || !strings.Contains(refusal.Detail, cause) || strings.Contains(refusal.Detail, "marker") {
		t.Errorf("got %v, want credential_unavailable with %q and no secret", err, cause)
	}
	if len(request.Header) != 1 {
		t.Errorf("a failure left the headers %v", request.Header)
	}
}

// hold makes the vendor wait with its answers until they are released.
func (f *fixture) hold() (asked <-chan struct{}, release func()) {
	arrived, released := make(chan struct{}, 100), make(chan struct{})
	f.vendor.Intercept(func(http.ResponseWriter, *http.Request) bool {
		arrived <- struct{}{}
		<-released
		return false
	})
	release = sync.OnceFunc(func() { close(released) })
	f.Cleanup(release)
	return arrived, release
}

func (f *fixture) answer(status int, text string) (asked *atomic.Int32) {
	asked = new(atomic.Int32)
	f.vendor.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		asked.Add(1)
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		fmt.Fprint(w, strings.ReplaceAll(text, "ECHO", r.PostForm.Encode()))
		if r.URL.Path == "/elsewhere" {
			f.Error("a redirect was followed")
		}
		return true
	})
	return asked
}

func TestCredentialIsReusedThenRenewedBeforeItExpires(t *testing.T) {
	forEachVendor(t, func(f *fixture) {
		f.wantToken(1)
		f.advance(vendors.Life / 2)
		f.wantToken(1)

		asked, release := f.hold()
		f.advance(vendors.Life / 3)
		f.wantToken(1)
		<-asked
		f.wantToken(1)
		release()
		f.Settle()
		f.wantToken(2)

		f.advance(vendors.Life - 10*time.Second)
		f.wantToken(3)
	})
}

func TestConcurrentCallsShareOneRefreshThatNoCallerCanCancel(t *testing.T) {
	forEachVendor(t, func(f *fixture) {
		asked, release := f.hold()
		ctx, leave := context.WithCancel(f.Context())
		go func() { <-asked; leave() }()
		if _, err := f.Authorize(ctx, newRequest(), body); err == nil {
			f.Fatal("a caller that left was given a credential")
		}
		var calls sync.WaitGroup
		for range 32 {
			calls.Go(func() { f.wantToken(1) })
		}
		release()
		calls.Wait()
		if issued := f.vendor.Issued(); issued != 1 {
			f.Errorf("%d credentials were issued", issued)
		}
	})
}

func TestOutageIsRiddenOutUntilTheCredentialExpires(t *testing.T) {
	forEachVendor(t, func(f *fixture) {
		f.wantToken(1)
		asked := f.answer(http.StatusServiceUnavailable, "")
		f.advance(vendors.Life * 4 / 5)
		f.wantToken(1)
		f.Settle()
		f.wantToken(1)

		f.advance(vendors.Life / 5)
		wantFailure(f.T, f.Source, "answered HTTP 503")
		before := asked.Load()
		wantFailure(f.T, f.Source, "answered HTTP 503")
		if asked.Load() != before {
			f.Error("a failing vendor was asked again at once")
		}

		f.vendor.Intercept(nil)
		f.advance(time.Second)
		f.wantToken(2)
	})
}

func TestFailureNamesItsCauseAndRepeatsNoSecret(t *testing.T) {
	forEachVendor(t, func(f *fixture) {
		for _, c := range []struct {
			status      int
			text, cause string
		}{
			{400, `{"error":"invalid_grant","error_description":"ECHO"}`, "answered HTTP 400 (invalid_grant)"},
			{403, `<Code>AccessDenied</Code><Message>ECHO</Message>`, "answered HTTP 403 (AccessDenied)"},
			{400, `{"error":"ECHO"}`, "answered HTTP 400"},
			{307, ``, "answered HTTP 307"},
			{200, `ECHO`, "no usable credential"},
			{200, `{}`, "no usable credential"},
		} {
			f.answer(c.status, c.text)
			wantFailure(f.T, f.Source, c.cause)
			f.advance(time.Second)
		}
		f.hold()
		f.SetTimeout(50 * time.Millisecond)
		wantFailure(f.T, f.Source, "did not answer in time")
	})
}

func TestRejectedCredentialIsReplacedButNotOnEveryCall(t *testing.T) {
	forEachVendor(t, func(f *fixture) {
		f.wantToken(1)
		f.Rejected()
		f.wantToken(2)
		f.Rejected()
		f.wantToken(2)
		f.advance(10 * time.Second)
		f.Rejected()
		f.wantToken(3)
	})
}

func TestAmbientCredentialsAreIgnored(t *testing.T) {
	ambient := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was fetched", r.URL) }))
	defer ambient.Close()
	for _, name := range []string{"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_STS", "AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_CONTAINER_CREDENTIALS_FULL_URI"} {
		t.Setenv(name, ambient.URL)
	}
	t.Setenv("GCE_METADATA_HOST", ambient.Listener.Addr().String())
	t.Setenv("AWS_ACCESS_KEY_ID", "ambient")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "ambient")
	forEachVendor(t, func(f *fixture) { f.wantToken(1) })
}

func TestVendorRefusesWhatItShould(t *testing.T) {
	specs := vendors.Start(t, verify).Credentials()
	forged := func(string) (string, error) { return "marker-forged", nil }
	keyless := func(string) (string, error) { return "", errors.New("marker") }
	wantFailure(t, newSource(t, specs["oauth"], map[string]string{vendors.SecretName: "marker-wrong"}, sign, ""), "the OAuth token endpoint answered HTTP 401 (invalid_client)")
	wantFailure(t, newSource(t, specs["oauth"], nil, sign, ""), `the secret "vendor-secret" is not set`)
	wantFailure(t, newSource(t, specs["aws"], nil, forged, ""), "AWS STS answered HTTP 400 (InvalidIdentityToken)")
	wantFailure(t, newSource(t, specs["gcp"], nil, forged, ""), "Google Cloud answered HTTP 400 (invalid_grant)")
	wantFailure(t, newSource(t, specs["aws"], nil, keyless, ""), "could not sign")
	wantFailure(t, newSource(t, specs["gcp"], nil, keyless, ""), "could not sign")
}

func TestOAuthEndpoint(t *testing.T) {
	var token atomic.Value
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, token.Load())
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	spec := &waybillv1.Credential{Source: &waybillv1.Credential_Oauth{Oauth: &waybillv1.OAuthCredential{
		TokenUrl: server.URL, ClientId: "id", ClientSecret: vendors.SecretName,
	}}}

	token.Store(`{"access_token":"marker","token_type":"Bearer"}`)
	if _, err := newSource(t, spec, secrets, sign, ca).Authorize(t.Context(), newRequest(), body); err != nil {
		t.Errorf("a token with no expiry, behind the server's CA: %v", err)
	}
	wantFailure(t, newSource(t, spec, secrets, sign, ""), "certificate that is not trusted")
	for text, cause := range map[string]string{
		`{"access_token":"marker\r\nX: y","token_type":"Bearer"}`:         "no usable credential",
		`{"access_token":"marker","token_type":"DPoP"}`:                   "no usable credential",
		`{"access_token":"marker","token_type":"Bearer","expires_in":-5}`: "already expired",
	} {
		token.Store(text)
		wantFailure(t, newSource(t, spec, secrets, sign, ca), cause)
	}
}

func TestTryingTheSecretInTheFormHidesNoCause(t *testing.T) {
	type answer struct {
		status int
		code   string
	}
	refused, badScope := answer{401, "invalid_client"}, answer{400, "invalid_scope"}
	for _, c := range []struct {
		toBasic, toForm answer
		cause           string
	}{
		{badScope, refused, "HTTP 400 (invalid_scope)"},
		{answer{503, ""}, refused, "HTTP 503"},
		{refused, badScope, "HTTP 400 (invalid_scope)"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			given := c.toForm
			if _, _, basic := r.BasicAuth(); basic {
				given = c.toBasic
			}
			w.WriteHeader(given.status)
			fmt.Fprintf(w, `{"error":%q}`, given.code)
		}))
		wantFailure(t, newSource(t, &waybillv1.Credential{Source: &waybillv1.Credential_Oauth{Oauth: &waybillv1.OAuthCredential{
			TokenUrl: server.URL, ClientId: "id", ClientSecret: vendors.SecretName,
		}}}, secrets, sign, ""), c.cause)
		server.Close()
	}
}

func TestStoredHeader(t *testing.T) {
	source := func(spec *waybillv1.HeaderCredential) *credential.Source {
		return newSource(t, &waybillv1.Credential{Source: &waybillv1.Credential_Header{Header: spec}},
			map[string]string{"key": "marker", "broken": "marker\nHost: elsewhere"}, nil, "")
	}
	for name, spec := range map[string]*waybillv1.HeaderCredential{
		"Authorization": {Prefix: "Token ", Secret: "key"},
		"X-Api-Key":     {Name: new("x-api-key"), Secret: "key"},
	} {
		request, header := newRequest(), source(spec)
		header.Rejected()
		scrub, err := header.Authorize(t.Context(), request, body)
		if err != nil || request.Header.Get(name) != spec.Prefix+"marker" || !slices.Equal(scrub, []string{"marker"}) {
			t.Errorf("%s: headers %v, secrets %q, error %v", name, request.Header, scrub, err)
		}
	}
	wantFailure(t, source(&waybillv1.HeaderCredential{Secret: "absent"}), `the secret "absent" is not set`)
	wantFailure(t, source(&waybillv1.HeaderCredential{Secret: "broken"}), "line break")
}
