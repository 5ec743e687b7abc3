package oauth

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

// tokenError words a refusal as RFC 6749 section 5.2 and RFC 8693 section 2.2.2 do: a
// bad subject or actor token is invalid_request, and a bad assertion invalid_client.
func tokenError(err error, badAssertion bool) (status int, code string) {
	switch reason := reasonOf(err); {
	case reason.HTTPStatus() == http.StatusServiceUnavailable, reason == receipt.RateLimited:
		return reason.HTTPStatus(), "temporarily_unavailable"
	case reason == receipt.InternalError:
		return http.StatusInternalServerError, "server_error"
	case reason == receipt.MissingToken || reason == receipt.UnknownClient || badAssertion:
		return http.StatusUnauthorized, "invalid_client"
	case reason == receipt.UnsupportedOperation:
		return http.StatusBadRequest, "unsupported_grant_type"
	case reason == receipt.UnknownTarget:
		return http.StatusBadRequest, "invalid_target"
	case reason == receipt.TooLarge:
		return http.StatusRequestEntityTooLarge, "invalid_request"
	}
	return http.StatusBadRequest, "invalid_request"
}

func reasonOf(err error) receipt.Reason { return receipt.AsRefusal(err, receipt.InternalError).Reason }

// refuse answers a request that is not for a token.
func refuse(w http.ResponseWriter, err error) {
	status, code := tokenError(err, false)
	writeError(w, status, code, err)
}

func writeError(w http.ResponseWriter, status int, code string, err error) {
	receipt.AsRefusal(err, receipt.InternalError).SetRetryAfter(w.Header())
	writeJSON(w, status, map[string]string{"error": code, "error_description": describe(w, err)})
}

// describe returns a refusal's error_description, and names its receipt in a header.
func describe(w http.ResponseWriter, err error) string {
	refusal := receipt.AsRefusal(err, receipt.InternalError)
	if refusal.ReceiptID != "" {
		w.Header().Set(receipt.IDHeader, refusal.ReceiptID)
	}
	return strings.Map(describable, refusal.Error())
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
