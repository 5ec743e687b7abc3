package oidc_test

import (
	"encoding/json"
	"encoding/pem"
	"maps"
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

type claims = map[string]any

func startIssuer(t *testing.T) *localidp.Issuer {
	idp := must.Get(localidp.Start())
	t.Cleanup(idp.Close)
	idp.AddClient("gateway", clientSecret)
	idp.SetPerson("dana", map[string]any{"groups": []string{"responders"}})
	return idp
}

func relyingParty(issuer, ca string, changes ...func(*waybillv1.IdentityProvider)) *oidc.RelyingParty {
	spec := &waybillv1.IdentityProvider{
		Name: "corp", Issuer: issuer, Ca: ca, Audiences: []string{"waybill"}, Subjects: []string{"d*"}, PrincipalKind: "person", GroupsClaim: "groups",
		Login: &waybillv1.Login{ClientId: "gateway", ClientSecret: "login"},
	}
	for _, change := range changes {
		change(spec)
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

// A thinIssuer has a private CA, takes the secret only in the form, and keeps
// groups out of its ID tokens.
type thinIssuer struct {
	url, ca           string
	idToken, userInfo claims
}

func startThinIssuer(t *testing.T) *thinIssuer {
	signer, idp := startIssuer(t), new(thinIssuer)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		var body any = claims{
			"issuer": idp.url, "jwks_uri": idp.url + "/jwks", "authorization_endpoint": idp.url + "/a", "token_endpoint": idp.url + "/t", "userinfo_endpoint": idp.url + "/u",
		}
		switch {
		case r.URL.Path == "/jwks":
			body = json.RawMessage(signer.JWKS())
		case r.URL.Path == "/u":
			body = idp.userInfo
		case r.URL.Path == "/t" && r.PostFormValue("client_secret") != clientSecret:
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/t":
			body = claims{"access_token": "a", "id_token": must.Get(signer.Sign(idp.idToken))}
		}
		_ = json.NewEncoder(w).Encode(body)
	}))
	t.Cleanup(server.Close)
	idp.url, idp.ca = server.URL, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	return idp
}

// signIn lays idToken over the claims of dana's.
func (idp *thinIssuer) signIn(t *testing.T, rp *oidc.RelyingParty, idToken, userInfo claims) (oidc.Person, error) {
	_, attempt := begin(t, rp)
	idp.idToken, idp.userInfo = claims{"iss": idp.url, "aud": "gateway", "sub": "dana", "nonce": attempt.Nonce}, userInfo
	maps.Copy(idp.idToken, idToken)
	return rp.Finish(t.Context(), attempt, url.Values{"code": {"c"}, "state": {attempt.State}}, time.Now())
}

func TestUserInfoFillsInAThinIDToken(t *testing.T) {
	idp := startThinIssuer(t)
	rp := relyingParty(idp.url, idp.ca)
	for subject, want := range map[string][]string{"dana": {"responders"}, "dave": nil} {
		person := must.Get(idp.signIn(t, rp, nil, claims{"sub": subject, "groups": []string{"responders"}}))
		if !slices.Equal(person.Principal.Groups, want) {
			t.Errorf("with UserInfo about %s, dana's groups are %v, want %v", subject, person.Principal.Groups, want)
		}
	}
	_, _, err := relyingParty(idp.url, "").Begin(t.Context(), oidc.Request{Provider: "corp"})
	wantRefusal(t, err, receipt.ProviderUnavailable, "could not be discovered")
}

func TestOneAddressIsNotVerifiedByAnother(t *testing.T) {
	idp := startThinIssuer(t)
	rp := relyingParty(idp.url, idp.ca, func(spec *waybillv1.IdentityProvider) {
		spec.RequiredClaims = map[string]string{"email": "dana@example.com", "email_verified": "true"}
	})
	for _, c := range []struct {
		idToken, userInfo claims
		admitted          bool
	}{
		{claims{"email": "dana@example.com"}, claims{"email": "dana@example.com", "email_verified": true}, true},
		{claims{}, claims{"email": "dana@example.com", "email_verified": true}, true},
		{claims{"email": "dana@example.com"}, claims{"email": "eve@example.com", "email_verified": true}, false},
		{claims{"email_verified": true}, claims{"email": "dana@example.com"}, false},
	} {
		c.userInfo["sub"] = "dana"
		if _, err := idp.signIn(t, rp, c.idToken, c.userInfo); (err == nil) != c.admitted {
			t.Errorf("ID token %v and UserInfo %v: %v", c.idToken, c.userInfo, err)
		}
	}
}
