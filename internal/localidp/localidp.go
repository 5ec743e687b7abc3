// Package localidp is a small OpenID issuer for the demo, tests and the benchmark.
// It serves discovery and its keys on loopback, and signs whatever its own
// process asks it to.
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

// An Issuer is a running identity provider with one ES256 key. It is safe for
// concurrent use.
type Issuer struct {
	url    string
	jwks   []byte
	signer jose.Signer
	server *http.Server
}

// Start makes a key and serves it on a free loopback port.
func Start() (*Issuer, error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("make the issuer's key: %w", err)
	}
	key := jose.JSONWebKey{Key: private, KeyID: rand.Text(), Algorithm: string(jose.ES256), Use: "sig"}
	issuer := new(Issuer)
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
	mux.Handle("GET /.well-known/openid-configuration", document(fmt.Appendf(nil,
		`{"issuer":%q,"jwks_uri":%q,"id_token_signing_alg_values_supported":["ES256"]}`, issuer.url, issuer.url+"/jwks")))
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
