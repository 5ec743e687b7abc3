package oauth

import (
	"encoding/json/v2"
	"net/http"

	"github.com/waybill-gateway/waybill/internal/clients"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// maxRedirects is how many redirect URIs one registration may name.
const maxRedirects = 32

// serveRegister is dynamic client registration (RFC 7591). It stores nothing. A
// refusal has a receipt, in which an admin can read what the program asked for.
func (s *server) serveRegister(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	current, err := s.gate.Current()
	if err != nil {
		refuse(w, err)
		return
	}
	var asked, granted clients.Metadata
	body, err := readBody(w, r)
	switch {
	case err != nil:
	case json.Unmarshal(body, &asked) != nil || len(asked.RedirectURIs) == 0 || len(asked.RedirectURIs) > maxRedirects:
		err = malformed("the body must be a JSON object with 1 to %d redirect_uris", maxRedirects)
	default:
		granted, err = current.Clients.Register(asked)
	}
	if err != nil {
		code := "invalid_client_metadata"
		if reasonOf(err) == receipt.RedirectNotAllowed {
			code = "invalid_redirect_uri"
		}
		writeError(w, http.StatusBadRequest, code, s.gate.RefuseSignIn(err))
		return
	}
	writeJSON(w, http.StatusCreated, struct {
		clients.Metadata
		GrantTypes    []string `json:"grant_types"`
		ResponseTypes []string `json:"response_types"`
	}{granted, []string{grantCode, grantRefresh}, []string{"code"}})
}
