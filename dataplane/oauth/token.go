// Package oauth is the gateway as an OAuth authorization server: it reads requests
// to the token endpoint, words its answers, and publishes keys and metadata.
package oauth

import (
	"cmp"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/token"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	grantClientCredentials = "client_credentials"
	grantTokenExchange     = "urn:ietf:params:oauth:grant-type:token-exchange"

	typeJWT         = "urn:ietf:params:oauth:token-type:jwt"
	typeAccessToken = "urn:ietf:params:oauth:token-type:access_token"
	typeIDToken     = "urn:ietf:params:oauth:token-type:id_token"

	assertionJWT    = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
	assertionSPIFFE = "urn:ietf:params:oauth:client-assertion-type:jwt-spiffe"

	// maxFormBytes leaves room for three tokens of the largest size.
	maxFormBytes = 4 * token.MaxBytes
	formTimeout  = 30 * time.Second
)

type server struct{ gate *gate.Gate }

func (s server) serveToken(w http.ResponseWriter, r *http.Request) {
	grant := &gate.Grant{Header: r.Header}
	var form url.Values
	if grant.Body, form, grant.Unreadable = readForm(w, r); grant.Unreadable == nil {
		grant.Unreadable = readGrant(form, grant)
	}

	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Pragma", "no-cache") // RFC 6749 section 5.1
	issued, err := s.gate.Exchange(r.Context(), grant)
	if err != nil {
		refuse(w, err, form.Get("client_assertion") != "")
		return
	}
	reply := map[string]any{"access_token": issued.Token, "token_type": "Bearer", "expires_in": int64(issued.ExpiresIn.Seconds())}
	if form.Get("grant_type") == grantTokenExchange {
		reply["issued_token_type"] = typeAccessToken
		if form.Get("requested_token_type") == typeJWT {
			reply["issued_token_type"] = typeJWT
		}
	}
	w.Header().Set(receipt.IDHeader, issued.ReceiptID)
	writeJSON(w, http.StatusOK, reply)
}

func readForm(w http.ResponseWriter, r *http.Request) ([]byte, url.Values, error) {
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != "application/x-www-form-urlencoded" {
		return nil, nil, malformed("the body must be application/x-www-form-urlencoded")
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(formTimeout))
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxFormBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, nil, receipt.Refuse(receipt.TooLarge, "the form is over %d bytes", maxFormBytes)
	}
	form, formErr := url.ParseQuery(string(body))
	if err != nil || formErr != nil {
		return body, nil, malformed("the form is unreadable")
	}
	return body, form, nil
}

// readGrant fills in a grant from its form. Parameters that decide nothing, such
// as client_id and scope, are ignored.
func readGrant(form url.Values, grant *gate.Grant) error {
	for name, values := range form {
		// RFC 6749 section 3.2, and RFC 8693 section 2.1 for the exceptions.
		if len(values) > 1 && name != "resource" && name != "audience" {
			return malformed("a parameter other than resource or audience is repeated")
		}
	}
	// A token pasted from a file often ends with a line break.
	get := func(name string) string { return strings.TrimSpace(form.Get(name)) }
	typed := func(name string, types ...string) error {
		if get(name) != "" && !slices.Contains(types, get(name+"_type")) {
			return malformed("%s_type must be %s", name, strings.Join(types, " or "))
		}
		return nil
	}
	assertion, actorToken := get("client_assertion"), get("actor_token")
	grant.ActorToken = cmp.Or(assertion, actorToken)
	grant.Resources = slices.DeleteFunc(slices.Concat(form["resource"], form["audience"]), func(resource string) bool { return resource == "" })

	switch get("grant_type") {
	case "":
		return malformed("grant_type is missing")
	case grantClientCredentials:
		if get("subject_token") != "" || actorToken != "" {
			return malformed("subject_token and actor_token need grant_type %s", grantTokenExchange)
		}
		return typed("client_assertion", assertionJWT, assertionSPIFFE)
	case grantTokenExchange:
	default:
		return receipt.Refuse(receipt.UnsupportedOperation, "grant_type must be %s or %s", grantClientCredentials, grantTokenExchange)
	}

	grant.SubjectToken = get("subject_token")
	subjectTypes := []string{typeJWT, typeAccessToken}
	if !token.Marked(grant.SubjectToken) {
		subjectTypes = append(subjectTypes, typeIDToken)
	}
	switch requested := get("requested_token_type"); {
	case grant.SubjectToken == "":
		return malformed("subject_token is missing")
	case assertion != "" && actorToken != "" && assertion != actorToken:
		return malformed("send the agent's JWT as client_assertion or as actor_token, not two different ones")
	case requested != "" && requested != typeAccessToken && requested != typeJWT:
		return malformed("requested_token_type must be %s or %s", typeAccessToken, typeJWT)
	}
	return cmp.Or(
		typed("subject_token", subjectTypes...),
		typed("actor_token", typeJWT, typeAccessToken, typeIDToken),
		typed("client_assertion", assertionJWT, assertionSPIFFE),
	)
}

func malformed(format string, args ...any) error {
	return receipt.Refuse(receipt.MalformedRequest, format, args...)
}
