// Package localidp is a small OpenID issuer for the demo, tests and the benchmark.
// It serves discovery, its keys and the authorization code flow on loopback. It asks
// for no password, and signs whatever its own process asks it to.
package localidp

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

const tokenLifetime = time.Hour

const metadata = `{
	"issuer": "%[1]s",
	"jwks_uri": "%[1]s/jwks",
	"authorization_endpoint": "%[1]s/authorize",
	"token_endpoint": "%[1]s/token",
	"userinfo_endpoint": "%[1]s/userinfo",
	"response_types_supported": ["code"],
	"subject_types_supported": ["public"],
	"scopes_supported": ["openid", "profile", "email", "offline_access"],
	"code_challenge_methods_supported": ["S256"],
	"id_token_signing_alg_values_supported": ["ES256"],
	"authorization_response_iss_parameter_supported": true
}`

// An Issuer is a running identity provider with one ES256 key. It is safe for
// concurrent use.
type Issuer struct {
	url    string
	jwks   []byte
	signer jose.Signer
	server *http.Server

	accounts
}

// Start makes a key and serves it on a free loopback port.
func Start() (*Issuer, error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("make the issuer's key: %w", err)
	}
	key := jose.JSONWebKey{Key: private, KeyID: rand.Text(), Algorithm: string(jose.ES256), Use: "sig"}
	issuer := &Issuer{accounts: newAccounts()}
	issuer.signer, err = jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: key}, new(jose.SignerOptions).WithType("JWT"))
	if err != nil {
		return nil, fmt.Errorf("make the issuer's signer: %w", err)
	}
	if issuer.jwks, err = json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{key.Public()}}); err != nil {
		return nil, fmt.Errorf("encode the issuer's key: %w", err)
	}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the issuer: %w", err)
	}
	issuer.url = "http://" + listener.Addr().String()
	mux := http.NewServeMux()
	mux.Handle("GET /jwks", document(issuer.jwks))
	mux.Handle("GET /.well-known/openid-configuration", document(fmt.Appendf(nil, metadata, issuer.url)))
	mux.HandleFunc("GET /authorize", issuer.authorize)
	mux.HandleFunc("POST /token", issuer.token)
	mux.HandleFunc("GET /userinfo", issuer.userInfo)
	issuer.server = &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = issuer.server.Serve(listener) }() // until Close
	return issuer, nil
}

func document(text []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(text)
	}
}

// URL returns the issuer's name, under which it serves discovery.
func (i *Issuer) URL() string { return i.url }

// JWKS returns its public key as a JWK Set, which it also serves at /jwks.
func (i *Issuer) JWKS() []byte { return i.jwks }

// Sign returns a JWT. Unless claims has them, it sets iss, iat, an exp in an hour
// and the aud "waybill". A claim given as nil is left out.
func (i *Issuer) Sign(claims map[string]any) (string, error) {
	now := time.Now()
	all := map[string]any{"iss": i.url, "aud": "waybill", "iat": now.Unix(), "exp": now.Add(tokenLifetime).Unix()}
	maps.Copy(all, claims)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	return jwt.Signed(i.signer).Claims(all).Serialize()
}

// Close stops the server. The issuer can still sign.
func (i *Issuer) Close() { _ = i.server.Close() }
