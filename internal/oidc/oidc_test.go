package oidc_test

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/identity"
	"github.com/waybill-gateway/waybill/internal/localidp"
	"github.com/waybill-gateway/waybill/internal/oidc"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
)

const clientSecret = "s3cret/+ &"

func startIssuer(t *testing.T) *localidp.Issuer {
	idp := must.Get(localidp.Start())
	t.Cleanup(idp.Close)
	idp.AddClient("gateway", clientSecret)
	idp.SetPerson("dana", map[string]any{"groups": []string{"responders"}})
	return idp
}

func relyingParty(issuer, ca string) *oidc.RelyingParty {
	spec := &waybillv1.IdentityProvider{
		Name: "corp", Issuer: issuer, Ca: ca, Audiences: []string{"waybill"}, Subjects: []string{"d*"}, PrincipalKind: "person", GroupsClaim: "groups",
		Login: &waybillv1.Login{ClientId: "gateway", ClientSecret: "login"},
	}
	providers := must.Get(identity.NewProviders([]identity.Provider{{Spec: spec, Created: 1}}, identity.NewKeyCache(nil)))
	return oidc.New(providers, map[string]string{"login": clientSecret})
}

func begin(t *testing.T, rp *oidc.RelyingParty) (string, oidc.Attempt) {
	t.Helper()
	location, attempt, err := rp.Begin(t.Context(), oidc.Request{Provider: "corp", RedirectURI: "http://127.0.0.1:1/back", Offline: true})
	if err != nil {
		t.Fatal(err)
	}
	return location, attempt
}

func signIn(t *testing.T, idp *localidp.Issuer, rp *oidc.RelyingParty, subject string) (oidc.Attempt, url.Values) {
	location, attempt := begin(t, rp)
	return attempt, must.Get(url.Parse(must.Get(idp.SignIn(location, subject)))).Query()
}

func wantRefusal(t *testing.T, err error, reason receipt.Reason, text string) {
	t.Helper()
	if err == nil || receipt.AsRefusal(err, receipt.InternalError).Reason != reason || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want %s with %q", err, reason, text)
	}
}

func TestRefreshAsksTheProviderAgain(t *testing.T) {
	idp := startIssuer(t)
	attempt, query := signIn(t, idp, relyingParty(idp.URL(), ""), "dana")
	rp := relyingParty(idp.URL(), "") // as in another process
	person := must.Get(rp.Finish(t.Context(), attempt, query, time.Now()))
	if got := person.Principal; got.Subject != "dana" || !slices.Equal(got.Groups, []string{"responders"}) {
		t.Fatalf("signed in %+v", got)
	}

	idp.SetPerson("dana", map[string]any{"groups": []string{"sales"}})
	person = must.Get(rp.Refresh(t.Context(), person.Principal, person.RefreshToken, time.Now()))
	if !slices.Equal(person.Principal.Groups, []string{"sales"}) {
		t.Fatalf("groups after a refresh: %v", person.Principal.Groups)
	}
	idp.RemovePerson("dana")
	_, err := rp.Refresh(t.Context(), person.Principal, person.RefreshToken, time.Now())
	wantRefusal(t, err, receipt.InvalidToken, "invalid_grant")
	idp.Close()
	_, err = rp.Refresh(t.Context(), person.Principal, person.RefreshToken, time.Now())
	wantRefusal(t, err, receipt.ProviderUnavailable, "could not be reached")
}

func TestFinishRefuses(t *testing.T) {
	idp := startIssuer(t)
	idp.SetPerson("eve", nil)
	idp.SetPerson("d-audience", map[string]any{"aud": "another"})
	idp.SetPerson("d-party", map[string]any{"azp": "another"})
	idp.SetPerson("d-admin", map[string]any{"aud": []string{"gateway", identity.AdminAudience}})
	idp.SetPerson("d-issuer", map[string]any{"iss": "https://other.example.com"})
	idp.SetPerson("d-expired", map[string]any{"exp": 1})
	rp := relyingParty(idp.URL(), "")
	for name, c := range map[string]struct {
		subject string
		change  func(*oidc.Attempt, url.Values)
		reason  receipt.Reason
		text    string
	}{
		"another browser's state": {"dana", func(a *oidc.Attempt, _ url.Values) { a.State = "other" }, receipt.InvalidToken, "another browser"},
		"no state on either side": {"dana", func(a *oidc.Attempt, q url.Values) { a.State = ""; q.Del("state") }, receipt.InvalidToken, "another browser"},
		"a wrong verifier":        {"dana", func(a *oidc.Attempt, _ url.Values) { a.Verifier += "x" }, receipt.InvalidToken, "invalid_grant"},
		"a wrong nonce":           {"dana", func(a *oidc.Attempt, _ url.Values) { a.Nonce = "other" }, receipt.InvalidToken, "another sign-in"},
		"a promised iss left out": {"dana", func(_ *oidc.Attempt, q url.Values) { q.Del("iss") }, receipt.UntrustedIssuer, "not from provider corp"},
		"the person's refusal":    {"dana", func(_ *oidc.Attempt, q url.Values) { q.Set("error", "access_denied") }, receipt.InvalidToken, "access_denied"},
		"an unlisted subject":     {"eve", nil, receipt.ProviderMismatch, "among its subjects"},
		"another audience":        {"d-audience", nil, receipt.WrongAudience, "not issued to"},
		"another party":           {"d-party", nil, receipt.WrongAudience, "not issued to"},
		"the admin audience":      {"d-admin", nil, receipt.WrongAudience, identity.AdminAudience},
		"another issuer":          {"d-issuer", nil, receipt.UntrustedIssuer, "other.example.com"},
		"an expired token":        {"d-expired", nil, receipt.TokenExpired, "expired"},
	} {
		t.Run(name, func(t *testing.T) {
			attempt, query := signIn(t, idp, rp, c.subject)
			if c.change != nil {
				c.change(&attempt, query)
			}
			_, err := rp.Finish(t.Context(), attempt, query, time.Now())
			wantRefusal(t, err, c.reason, c.text)
		})
	}
}

// This provider has a private CA, takes the secret only in the form, and keeps
// groups out of its ID tokens.
func TestUserInfoFillsInAThinIDToken(t *testing.T) {
	signer := startIssuer(t)
	var issuer, nonce, about string
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		var body any = map[string]any{
			"issuer": issuer, "jwks_uri": issuer + "/jwks", "authorization_endpoint": issuer + "/a", "token_endpoint": issuer + "/t", "userinfo_endpoint": issuer + "/u",
		}
		switch {
		case r.URL.Path == "/jwks":
			body = json.RawMessage(signer.JWKS())
		case r.URL.Path == "/u":
			body = map[string]any{"sub": about, "groups": []string{"responders"}}
		case r.URL.Path == "/t" && r.PostFormValue("client_secret") != clientSecret:
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/t":
			body = map[string]any{"access_token": "a", "id_token": must.Get(signer.Sign(map[string]any{"iss": issuer, "aud": "gateway", "sub": "dana", "nonce": nonce}))}
		}
		_ = json.NewEncoder(w).Encode(body)
	}))
	defer server.Close()
	issuer = server.URL
	rp := relyingParty(issuer, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))

	for subject, want := range map[string][]string{"dana": {"responders"}, "dave": nil} {
		_, attempt := begin(t, rp)
		nonce, about = attempt.Nonce, subject
		person := must.Get(rp.Finish(t.Context(), attempt, url.Values{"code": {"c"}, "state": {attempt.State}}, time.Now()))
		if !slices.Equal(person.Principal.Groups, want) {
			t.Errorf("with UserInfo about %s, dana's groups are %v, want %v", subject, person.Principal.Groups, want)
		}
	}
	_, _, err := relyingParty(issuer, "").Begin(t.Context(), oidc.Request{Provider: "corp"})
	wantRefusal(t, err, receipt.ProviderUnavailable, "could not be discovered")
}
