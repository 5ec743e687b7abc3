package oauth

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// refuse words a refusal as RFC 6749 section 5.2 and RFC 8693 section 2.2.2 do: a
// bad subject or actor token is invalid_request, and a bad assertion invalid_client.
func refuse(w http.ResponseWriter, err error, byAssertion bool) {
	refusal := receipt.AsRefusal(err, receipt.InternalError)
	status, code := http.StatusBadRequest, "invalid_request"
	switch reason := refusal.Reason; {
	case reason.HTTPStatus() == http.StatusServiceUnavailable:
		status, code = http.StatusServiceUnavailable, "temporarily_unavailable"
		w.Header().Set("Retry-After", "1")
	case reason == receipt.InternalError:
		status, code = http.StatusInternalServerError, "server_error"
	case reason == receipt.MissingToken || byAssertion && errors.Is(err, gate.ErrActorToken):
		status, code = http.StatusUnauthorized, "invalid_client"
		w.Header().Set("WWW-Authenticate", `Bearer error="invalid_client"`)
	case reason == receipt.UnsupportedOperation:
		code = "unsupported_grant_type"
	case reason == receipt.UnknownTarget:
		code = "invalid_target"
	case reason == receipt.TooLarge:
		status = http.StatusRequestEntityTooLarge
	}
	if refusal.ReceiptID != "" {
		w.Header().Set(receipt.IDHeader, refusal.ReceiptID)
	}
	writeJSON(w, status, map[string]string{"error": code, "error_description": strings.Map(describable, refusal.Error())})
}

// describable keeps to the characters that RFC 6749 allows in error_description.
func describable(r rune) rune {
	switch {
	case r == '"':
		return '\''
	case r < ' ' || r > '~' || r == '\\':
		return '?'
	}
	return r
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
