package identity_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/internal/identity"
	"github.com/waybill-gateway/waybill/internal/localidp"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
)

func TestRotation(t *testing.T) {
	old, next := newKey("old", "sig"), newKey("next", "sig")
	server := serve(t, httptest.NewServer, jwks(old))
	p := providers(spec(`"jwksUrl":%q`, server.URL))
	expect(t, p, sign(old, nil), 0, "")

	server.body.Store(jwks(old, next))
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() { expect(t, p, sign(next, nil), 0, "") })
	}
	callers.Wait()
	for range 20 {
		expect(t, p, sign(newKey("unknown", ""), nil), 0, receipt.InvalidToken)
	}
	if n := server.requests.Load(); n != 2 {
		t.Errorf("fetched %d times, want 2", n)
	}

	server.body.Store(jwks(next))
	expect(t, p, sign(old, nil), 5*time.Minute, receipt.InvalidToken)
}

func TestOutage(t *testing.T) {
	down, up := serve(t, httptest.NewServer, jwks(rsaKey)), serve(t, httptest.NewServer, jwks(rsaKey))
	specs := []identity.Provider{{Spec: spec(`"jwksUrl":%q`, down.URL)}, {Spec: spec(`"name":"up","issuer":"up","jwksUrl":%q`, up.URL)}}
	cache, jwt := identity.NewKeyCache(nil), sign(rsaKey, nil)
	expect(t, must.Get(identity.NewProviders(specs, cache)), jwt, 0, "")

	down.body.Store("")
	p := must.Get(identity.NewProviders(specs, cache))
	expect(t, p, jwt, time.Hour, "")
	expect(t, p, sign(newKey("new", ""), nil), time.Hour, receipt.ProviderUnavailable)
	expect(t, p, jwt, 6*time.Hour, receipt.ProviderUnavailable)
	expect(t, p, sign(rsaKey, object{"iss": "up"}), 6*time.Hour, "")
	down.body.Store(jwks(rsaKey))
	expect(t, p, jwt, 7*time.Hour, "")
}

func TestAnOutageThatIsLongOverKeepsNoWithdrawnKeyAlive(t *testing.T) {
	server := serve(t, httptest.NewServer, jwks(rsaKey))
	p, jwt := providers(spec(`"jwksUrl":%q`, server.URL)), sign(rsaKey, nil)
	expect(t, p, jwt, 0, "")
	server.body.Store("")
	expect(t, p, jwt, time.Hour, "")
	server.body.Store(jwks(newKey("next", "sig")))
	expect(t, p, jwt, 5*time.Hour, receipt.InvalidToken)
}

func TestDiscoversLocalIssuer(t *testing.T) {
	issuer := must.Get(localidp.Start())
	defer issuer.Close()
	jwt := must.Get(issuer.Sign(object{"sub": "dana"}))
	if got, err := providers(spec(`"issuer":%q`, issuer.URL())).Verify(t.Context(), jwt, time.Now()); got.Principal.Subject != "dana" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestFetchesOnlyWhatWasDeclared(t *testing.T) {
	issuer, keys := serve(t, httptest.NewTLSServer, ""), serve(t, httptest.NewTLSServer, jwks(rsaKey))
	plain, huge := serve(t, httptest.NewServer, jwks(rsaKey)), serve(t, httptest.NewServer, jwks(rsaKey)+strings.Repeat(" ", 1<<20))
	redirect := httptest.NewServer(http.RedirectHandler(plain.URL, http.StatusFound))
	defer redirect.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw})
	file, bearer := filepath.Join(t.TempDir(), "token"), sign(rsaKey, nil)
	must.Do(os.WriteFile(file, []byte(bearer+"\n"), 0o600))

	for _, c := range []struct {
		named, keys string
		want        receipt.Reason
	}{
		{issuer.URL, keys.URL, ""},
		{issuer.URL + "/", keys.URL, receipt.ProviderUnavailable},
		{issuer.URL, plain.URL, receipt.ProviderUnavailable},
	} {
		issuer.body.Store(fmt.Sprintf(`{"issuer":%q,"jwks_uri":%q}`, c.named, c.keys))
		expect(t, providers(spec(`"issuer":%q,"ca":%q,"tokenFile":%q`, issuer.URL, ca, file)), sign(rsaKey, object{"iss": issuer.URL}), 0, c.want)
	}
	for _, location := range []string{redirect.URL, huge.URL} {
		expect(t, providers(spec(`"jwksUrl":%q`, location)), sign(rsaKey, nil), 0, receipt.ProviderUnavailable)
	}
	if issuer.authorization.Load() != "Bearer "+bearer || keys.authorization.Load() != "" || plain.requests.Load() != 0 {
		t.Errorf("sent %q to the issuer, %q to its keys, and %d plain requests", issuer.authorization.Load(), keys.authorization.Load(), plain.requests.Load())
	}
}

func TestATokenFileMayBeInUTF16(t *testing.T) {
	keys, file, bearer := serve(t, httptest.NewServer, jwks(rsaKey)), filepath.Join(t.TempDir(), "jwt"), sign(rsaKey, nil)
	must.Do(os.WriteFile(file, []byte("\xff\xfe"+strings.Join(strings.Split(bearer+"\r\n", ""), "\x00")+"\x00"), 0o600))
	expect(t, providers(spec(`"jwksUrl":%q,"tokenFile":%q`, keys.URL, file)), bearer, 0, "")
	if got := keys.authorization.Load(); got != "Bearer "+bearer {
		t.Errorf("sent %q", got)
	}
}

func TestATokenFileIsSentOnlyIfItHoldsAJWT(t *testing.T) {
	keys, file := serve(t, httptest.NewServer, jwks(rsaKey)), filepath.Join(t.TempDir(), "replica.token")
	must.Do(os.WriteFile(file, []byte("waybill_MARKER\n"), 0o600))
	expect(t, providers(spec(`"jwksUrl":%q,"tokenFile":%q`, keys.URL, file)), sign(rsaKey, nil), 0, receipt.ProviderUnavailable)
	if keys.requests.Load() != 0 {
		t.Errorf("sent %q", keys.authorization.Load())
	}
}

func TestCheckKeys(t *testing.T) {
	for members, want := range map[string]string{
		`"issuer":"cluster","jwks":` + jwks(rsaKey): "",
		`"tokenFile":"f"`: "",
		`"jwks":{"keys":[` + string(must.Get(json.Marshal(rsaKey))) + `]}`: "jwks",
		`"jwks":{"keys":[{"kty":"oct","k":"AAAA"}]}`:                       "jwks",
		`"jwks":` + jwks(newKey("a", "enc")):                               "jwks",
		`"jwks":{}`:                                                        "jwks",
		`"issuer":"cluster"`:                                               "issuer",
		`"issuer":"https://user:password@idp.example"`:                     "issuer",
		`"ca":"text"`:                                                      "ca",
		`"jwksUrl":"http://idp.example"`:                                   "jwksUrl",
	} {
		if field, err := identity.CheckKeys(spec("%s", members)); field != want || (err == nil) != (want == "") {
			t.Errorf("%.60s: got %q, %v", members, field, err)
		}
	}
}
