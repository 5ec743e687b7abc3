package oauth

import (
	"io"
	"net/http"
	"strings"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/dataplane/token"
	"github.com/waybill-gateway/waybill/internal/identity"
)

const (
	logKeyPath   = "/.well-known/waybill-log-key"
	metadataPath = "/.well-known/oauth-authorization-server"
)

// publish adds the public documents to mux.
func (s *server) publish(mux *http.ServeMux) {
	publish := func(path string, write func(http.ResponseWriter, *snapshot.Snapshot)) {
		share(mux, http.MethodGet, path, func(w http.ResponseWriter, r *http.Request) {
			current, err := s.gate.Current()
			if err != nil {
				refuse(w, err)
				return
			}
			// RFC 8414 section 3 puts an issuer's path after the well-known part, so any other path is another issuer's.
			if rest, ok := strings.CutPrefix(r.URL.Path, metadataPath); ok && rest != "" && strings.TrimSuffix(rest, "/") != current.Path {
				http.NotFound(w, r)
				return
			}
			w.Header().Set("Cache-Control", "public, max-age=300")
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
	publish(metadataPath, writeMetadata)
	publish(metadataPath+"/", writeMetadata)
	// Clouds, and most JWT middleware, find an issuer's keys this way.
	publish("/.well-known/openid-configuration", writeMetadata)
}

func writeMetadata(w http.ResponseWriter, current *snapshot.Snapshot) {
	writeJSON(w, http.StatusOK, map[string]any{
		"issuer":                 current.URL,
		"authorization_endpoint": current.URL + authorizePath,
		"token_endpoint":         current.URL + token.EndpointPath,
		"registration_endpoint":  current.URL + registerPath,
		"jwks_uri":               current.URL + token.KeysPath,
		"waybill_log_key_uri":    current.URL + logKeyPath,
		"grant_types_supported":  grantTypes,

		"response_modes_supported":                         []string{"query"},
		"code_challenge_methods_supported":                 []string{"S256"},
		"authorization_response_iss_parameter_supported":   true,
		"token_endpoint_auth_methods_supported":            []string{"private_key_jwt", "none"},
		"token_endpoint_auth_signing_alg_values_supported": identity.Algorithms(),
		// A client that sees this does not register, though its redirect URI may be declared.
		"client_id_metadata_document_supported": current.Clients.HasDocuments(),

		// OpenID discovery and AWS IAM refuse a document without these, id_token among them.
		"response_types_supported":              []string{"code", "id_token"},
		"claims_supported":                      []string{"iss", "sub", "aud", "iat", "exp", "jti"},
		"subject_types_supported":               []string{"public"},
		"id_token_signing_alg_values_supported": []string{"ES256"},
	})
}
