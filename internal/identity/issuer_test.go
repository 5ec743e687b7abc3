package identity_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/identity"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
)

type object = map[string]any

var (
	now    = time.Unix(1_800_000_000, 0)
	rsaKey = jose.JSONWebKey{Key: must.Get(rsa.GenerateKey(rand.Reader, 2048)), KeyID: "rsa"}
)

func newKey(id, use string) jose.JSONWebKey {
	return jose.JSONWebKey{Key: must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), KeyID: id, Use: use}
}

func jwks(keys ...jose.JSONWebKey) string {
	set := jose.JSONWebKeySet{Keys: []jose.JSONWebKey{}}
	for _, key := range keys {
		set.Keys = append(set.Keys, key.Public())
	}
	return string(must.Get(json.Marshal(set)))
}

func signRaw(key jose.JSONWebKey, options *jose.SignerOptions, payload []byte) string {
	algorithm := jose.HS256
	switch key.Key.(type) {
	case *rsa.PrivateKey:
		algorithm = jose.RS256
	case *ecdsa.PrivateKey:
		algorithm = jose.ES256
	}
	return must.Get(must.Get(must.Get(jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, options)).Sign(payload)).CompactSerialize())
}

// payload lays claims over those of a good token. A nil one is left out.
func payload(claims object) []byte {
	all := object{"iss": "https://idp.example", "sub": "dana", "aud": "waybill", "exp": now.Unix() + 86400}
	maps.Copy(all, claims)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	return must.Get(json.Marshal(all))
}

func sign(key jose.JSONWebKey, claims object) string { return signRaw(key, nil, payload(claims)) }

// spec lays JSON members over a provider that admits a good token.
func spec(format string, args ...any) *pb.IdentityProvider {
	base := &pb.IdentityProvider{Name: "corp", Issuer: "https://idp.example", Audiences: []string{"waybill"}, PrincipalKind: "person"}
	over := new(pb.IdentityProvider)
	must.Do(protojson.Unmarshal([]byte("{"+fmt.Sprintf(format, args...)+"}"), over))
	if proto.Merge(base, over); base.Subjects == nil {
		base.Subjects = []string{"*"}
	}
	return base
}

func providers(specs ...*pb.IdentityProvider) *identity.Providers {
	var list []identity.Provider
	for _, spec := range specs {
		list = append(list, identity.Provider{Spec: spec, Created: 1})
	}
	return must.Get(identity.NewProviders(list, identity.NewKeyCache(nil)))
}

// expect verifies a token some time after now. An empty reason is success.
func expect(t *testing.T, p *identity.Providers, jwt string, after time.Duration, want receipt.Reason) {
	t.Helper()
	var got receipt.Refusal
	if _, err := p.Verify(t.Context(), jwt, now.Add(after)); err != nil {
		got = *receipt.AsRefusal(err, "not a refusal")
	}
	if got.Reason != want || strings.Contains(got.Detail, jwt[len(jwt)-8:]) {
		t.Errorf("got %q, want %q and nothing of the token", got.Error(), want)
	}
}

// A keyServer answers every request with its body, or with 503 if that is empty.
type keyServer struct {
	*httptest.Server
	body, authorization atomic.Value
	requests            atomic.Int32
}

func serve(t *testing.T, start func(http.Handler) *httptest.Server, body string) *keyServer {
	s := new(keyServer)
	s.body.Store(body)
	s.Server = start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		s.authorization.Store(r.Header.Get("Authorization"))
		if s.body.Load() == "" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, s.body.Load())
	}))
	t.Cleanup(s.Close)
	return s
}
