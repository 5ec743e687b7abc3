package oauth

import (
	"io"
	"net/http"

	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/dataplane/token"
	"github.com/waybill-gateway/waybill/internal/identity"
)

const (
	logKeyPath    = "/.well-known/waybill-log-key"
	authorizePath = "/authorize"
)

// Mount adds the token endpoint and the public documents to mux.
func Mount(mux *http.ServeMux, g *gate.Gate) {
	s := server{g}
	mux.HandleFunc("POST "+token.EndpointPath, s.serveToken)
	mux.HandleFunc(authorizePath, serveAuthorize)

	publish := func(path string, write func(http.ResponseWriter, *snapshot.Snapshot)) {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) {
			current, err := g.Current()
			if err != nil {
				refuse(w, err, false)
				return
			}
			w.Header().Set("Cache-Control", "public, max-age=300")
			w.Header().Set("Access-Control-Allow-Origin", "*")
			write(w, current)
		})
	}
	publish(token.KeysPath, func(w http.ResponseWriter, current *snapshot.Snapshot) {
		writeJSON(w, http.StatusOK, current.Tokens.Keys())
	})
	publish(token.CardKeysPath, func(w http.ResponseWriter, current *snapshot.Snapshot) {
		writeJSON(w, http.StatusOK, current.Tokens.CardKeys())
	})
	publish(logKeyPath, func(w http.ResponseWriter, current *snapshot.Snapshot) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, current.LogKey+"\n")
	})
	publish("/.well-known/oauth-authorization-server", writeMetadata)
	// RFC 8414 section 3.1 puts an issuer's path after the well-known part.
	publish("/.well-known/oauth-authorization-server/", writeMetadata)
	// Clouds, and most JWT middleware, find an issuer's keys this way.
	publish("/.well-known/openid-configuration", writeMetadata)
}

func writeMetadata(w http.ResponseWriter, current *snapshot.Snapshot) {
	writeJSON(w, http.StatusOK, map[string]any{
		"issuer":                                current.URL,
		"token_endpoint":                        current.URL + token.EndpointPath,
		"jwks_uri":                              current.URL + token.KeysPath,
		"waybill_log_key_uri":                   current.URL + logKeyPath,
		"grant_types_supported":                 []string{grantClientCredentials, grantTokenExchange},
		"token_endpoint_auth_methods_supported": []string{"private_key_jwt", "none"},
		"token_endpoint_auth_signing_alg_values_supported": identity.Algorithms(),
		// MCP clients, OpenID discovery and AWS IAM refuse a document without these.
		"authorization_endpoint":                current.URL + authorizePath,
		"response_types_supported":              []string{"id_token"},
		"claims_supported":                      []string{"iss", "sub", "aud", "iat", "exp", "jti"},
		"code_challenge_methods_supported":      []string{"S256"},
		"subject_types_supported":               []string{"public"},
		"id_token_signing_alg_values_supported": []string{"ES256"},
	})
}

func serveAuthorize(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusBadRequest, map[string]string{
		"error":             "unsupported_response_type",
		"error_description": "this gateway signs no one in; exchange a trusted provider's JWT at its token endpoint",
	})
}
