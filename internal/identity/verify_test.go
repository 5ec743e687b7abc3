package identity_test

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/identity"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
)

func TestTokenShapes(t *testing.T) {
	svid := newKey("svid", "jwt-svid")
	keys := serve(t, httptest.NewServer, jwks(newKey("x", "x509-svid"), newKey("rsa", "enc"), rsaKey, svid))
	svid.KeyID = ""
	const google = `"issuer":"https://accounts.google.com","requiredClaims":{"hd":"example.com","email_verified":"true"}`
	for name, c := range map[string]struct {
		key          jose.JSONWebKey
		spec, claims string
		want         string // subject, display and groups
	}{
		"Kubernetes":     {rsaKey, `"requiredClaims":{"kubernetes.io.namespace":"a"}`, `{"sub":"system:serviceaccount:a:b","aud":["api","waybill"],"kubernetes.io":{"namespace":"a"}}`, "system:serviceaccount:a:b  null"},
		"GitHub":         {rsaKey, `"requiredClaims":{"repository_owner_id":"12"},"subjects":["repo:o@12/*"]`, `{"sub":"repo:o@12/r@3:ref:main","repository_owner_id":"12"}`, "repo:o@12/r@3:ref:main  null"},
		"SPIFFE":         {svid, `"spiffeTrustDomain":"example.org"`, `{"iss":null,"sub":"spiffe://example.org/a"}`, "spiffe://example.org/a  null"},
		"Okta":           {rsaKey, `"subjectClaim":"uid","displayClaim":"sub","groupsClaim":"groups","requiredClaims":{"scp":"b"}`, `{"uid":"00u1","scp":["a","b"],"groups":[]}`, "00u1 dana []"},
		"Entra overage":  {rsaKey, `"subjectClaim":"oid","groupsClaim":"groups"`, `{"oid":"0-1","groups":["some"],"_claim_names":{"groups":"src1"}}`, "0-1  null"},
		"Google":         {rsaKey, google, `{"iss":"https://accounts.google.com","sub":"108","hd":"example.com","email_verified":true}`, "108  null"},
		"Google, bare":   {rsaKey, google, `{"iss":"accounts.google.com","sub":"108","hd":"example.com","email_verified":true}`, "108  null"},
		"Keycloak":       {rsaKey, `"groupsClaim":"realm_access.roles"`, `{"realm_access":{"roles":["ops"]}}`, `dana  ["ops"]`},
		"a long display": {rsaKey, `"displayClaim":"name"`, `{"name":"` + strings.Repeat("€", 30) + `"}`, "dana " + strings.Repeat("€", 21) + " null"},
	} {
		var claims object
		must.Do(json.Unmarshal([]byte(c.claims), &claims))
		provider := spec(`"jwksUrl":%q,%s`, keys.URL, c.spec)
		p := providers(provider)
		assertion, err := p.Verify(t.Context(), sign(c.key, claims), now)
		got := assertion.Principal
		if err != nil || got.Issuer != provider.GetIssuer() || fmt.Sprintf("%s %s %s", got.Subject, got.Display, must.Get(json.Marshal(got.Groups))) != c.want {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
		again, err := p.Readmit(chain.Principal{Identity: got.Identity, Provider: "corp", ProviderCreated: 1, Claims: got.Claims})
		if !reflect.DeepEqual(again, got) {
			t.Errorf("%s: readmitted as %+v, %v", name, again, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	encryption := newKey("enc", "enc")
	keys := jwks(rsaKey, encryption)
	p := providers(spec(`"jwks":%s,"subjects":["d*"]`, keys), spec(`"name":"other","jwks":%s,"subjects":["double"]`, keys))
	public := must.Get(x509.MarshalPKIXPublicKey(rsaKey.Public().Key))
	encode := base64.RawURLEncoding.EncodeToString
	for want, tokens := range map[receipt.Reason][]string{
		"": {sign(rsaKey, nil), sign(rsaKey, object{"exp": now.Unix() - 10, "nbf": now.Unix() + 10})},
		receipt.InvalidToken: {
			"gho_0123456789",
			encode([]byte(`{"alg":"none"}`)) + "." + encode(payload(nil)) + ".",
			sign(jose.JSONWebKey{Key: public, KeyID: "rsa"}, nil),
			sign(newKey("rsa", ""), nil),
			sign(encryption, nil),
			signRaw(newKey("", ""), &jose.SignerOptions{EmbedJWK: true}, payload(nil)),
			signRaw(rsaKey, new(jose.SignerOptions).WithType("application/Waybill-gateway+jwt"), payload(nil)),
			signRaw(rsaKey, nil, append([]byte(`{"sub":"root",`), payload(nil)[1:]...)),
			signRaw(rsaKey, new(jose.SignerOptions).WithBase64(false), payload(nil)),
			signRaw(rsaKey, new(jose.SignerOptions).WithHeader("b64", false), payload(nil)),
			signRaw(rsaKey, new(jose.SignerOptions).WithHeader("x", 1).WithCritical("x"), payload(nil)),
			sign(rsaKey, object{"exp": nil}),
			sign(rsaKey, object{"iss": nil}),
			sign(rsaKey, object{"nbf": now.Unix() + 60}),
			sign(rsaKey, object{"act": object{"sub": "agent"}}),
			sign(rsaKey, object{"cnf": object{"jkt": "thumbprint"}}),
			sign(rsaKey, object{"events": object{"http://schemas.openid.net/event/backchannel-logout": object{}}}),
			sign(rsaKey, object{"may_act": "agent"}),
			sign(rsaKey, object{"pad": strings.Repeat("x", 16<<10)}),
		},
		receipt.TokenExpired:    {sign(rsaKey, object{"exp": now.Unix() - 60})},
		receipt.UntrustedIssuer: {sign(rsaKey, object{"iss": "idp.example"}), sign(rsaKey, object{"iss": nil, "sub": "spiffe://other/d"})},
		receipt.WrongAudience:   {sign(rsaKey, object{"aud": nil}), sign(rsaKey, object{"aud": []string{"waybill-admin"}})},
		receipt.ProviderMismatch: {
			sign(rsaKey, object{"sub": "eve"}), sign(rsaKey, object{"sub": "double"}), sign(rsaKey, object{"sub": strings.Repeat("d", 257)}),
		},
	} {
		for i, jwt := range tokens {
			t.Run(fmt.Sprint(want, i), func(t *testing.T) { expect(t, p, jwt, 0, want) })
		}
	}
}

func TestAnSVIDKeepsToItsStandard(t *testing.T) {
	edwards := jose.JSONWebKey{Key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), KeyID: "ed"}
	keys, claims := jwks(rsaKey, edwards), payload(object{"sub": "spiffe://example.org/a"})
	spiffe, other := providers(spec(`"jwks":%s,"spiffeTrustDomain":"example.org"`, keys)), providers(spec(`"jwks":%s`, keys))
	expect(t, spiffe, signRaw(rsaKey, new(jose.SignerOptions).WithType("JOSE"), claims), 0, "")
	for _, jwt := range []string{
		must.Get(must.Get(must.Get(jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: edwards}, nil)).Sign(claims)).CompactSerialize()),
		signRaw(rsaKey, new(jose.SignerOptions).WithType("at+jwt"), claims),
	} {
		expect(t, spiffe, jwt, 0, receipt.InvalidToken)
		expect(t, other, jwt, 0, "")
	}
}

func TestReadmit(t *testing.T) {
	first := providers(spec(`"jwks":%s,"keepClaims":["id","org"],"requiredActor":{"any":true}`, jwks(rsaKey)))
	assertion := must.Get(first.Verify(t.Context(), sign(rsaKey, object{
		"id": int64(1<<53 + 1), "org": object{"n": 1.5, "teams": []string{"a"}}, "extra": "x", "may_act": object{"sub": "bot"},
	}), now))
	if *assertion.MayAct != (chain.Identity{Issuer: "https://idp.example", Subject: "bot"}) || !assertion.RequiredActor.GetAny() {
		t.Errorf("got %+v", assertion)
	}
	was := assertion.Principal
	var carried object
	must.Do(json.Unmarshal(must.Get(json.Marshal(must.Get(structpb.NewStruct(was.Claims)).AsMap())), &carried))
	if !reflect.DeepEqual(carried, was.Claims) || carried["id"] != "9007199254740993" || len(carried) != 3 {
		t.Errorf("%v was carried as %v", was.Claims, carried)
	}

	got := must.Get(providers(spec(`"groupsClaim":"org.teams","principalKind":"agent"`)).Readmit(was))
	if got.Kind != chain.Agent || len(got.Groups) != 1 || got.Claims["id"] != nil {
		t.Errorf("the current settings gave %+v", got)
	}
	changed := []*identity.Providers{must.Get(identity.NewProviders([]identity.Provider{{Spec: spec(""), Created: 2}}, identity.NewKeyCache(nil)))}
	for _, change := range []string{`"name":"x"`, `"issuer":"x"`, `"subjects":["eve"]`, `"subjectClaim":"id"`, `"requiredClaims":{"extra":"*"}`, `"spiffeTrustDomain":"x"`} {
		changed = append(changed, providers(spec("%s", change)))
	}
	for i, p := range changed {
		if _, err := p.Readmit(was); receipt.AsRefusal(err, "").Reason != receipt.ProviderMismatch {
			t.Errorf("change %d: got %v", i, err)
		}
	}
}

// Entra lets people choose their own email, and leaves email_verified out.
func TestAnEmailNamesASubjectOnlyIfItIsVerified(t *testing.T) {
	p := providers(spec(`"jwks":%s,"subjectClaim":"email"`, jwks(rsaKey)))
	for verified, want := range map[any]receipt.Reason{true: "", "true": "", false: receipt.ProviderMismatch, nil: receipt.ProviderMismatch} {
		expect(t, p, sign(rsaKey, object{"email": "dana@example.com", "email_verified": verified}), 0, want)
	}
	was := must.Get(p.Verify(t.Context(), sign(rsaKey, object{"email": "dana@example.com", "email_verified": true}), now)).Principal
	if _, err := p.Readmit(was); err != nil {
		t.Error(err)
	}
}
