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

	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/token"
	"github.com/waybill-gateway/waybill/internal/listener"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	grantCode              = "authorization_code"
	grantRefresh           = "refresh_token"
	grantClientCredentials = "client_credentials"
	grantTokenExchange     = "urn:ietf:params:oauth:grant-type:token-exchange"

	typeJWT         = "urn:ietf:params:oauth:token-type:jwt"
	typeAccessToken = "urn:ietf:params:oauth:token-type:access_token"
	typeIDToken     = "urn:ietf:params:oauth:token-type:id_token"

	// maxFormBytes leaves room for three tokens of the largest size.
	maxFormBytes = 4 * token.MaxBytes
)

var grantTypes = []string{grantCode, grantRefresh, grantClientCredentials, grantTokenExchange}

func (s *server) serveToken(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Pragma", "no-cache") // RFC 6749 section 5.1
	grant := &gate.Grant{Header: r.Header}
	var form url.Values
	var redemption *gate.Redemption
	var unfit error
	if grant.Body, form, grant.Unreadable = readForm(w, r); grant.Unreadable == nil {
		grant.Resources = resourcesIn(form)
		if unfit = checkAssertion(r, form); unfit == nil && redeems(form) {
			redemption, grant.Unreadable = readRedemption(r, form)
		} else {
			// Even an unfit grant is read, for its receipt to say what was tried.
			grant.Unreadable = cmp.Or(unfit, readGrant(r, form, grant))
		}
	}

	var issued gate.Issued
	var err error
	if redemption != nil {
		issued, err = s.gate.Redeem(r.Context(), grant, redemption)
	} else {
		issued, err = s.gate.Exchange(r.Context(), grant)
	}
	if err != nil {
		status, code := tokenError(err, unfit != nil || form.Get("client_assertion") != "" && errors.Is(err, gate.ErrActorToken))
		if status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", challenge(r))
		}
		if redemption != nil && code == "invalid_request" {
			code = "invalid_grant" // on which a client signs in again
		}
		writeError(w, status, code, err)
		return
	}
	listener.Vouch(r.Context())
	reply := map[string]any{"access_token": issued.Token, "token_type": "Bearer", "expires_in": int64(issued.ExpiresIn.Seconds())}
	if form.Get("scope") != "" {
		// Without this, RFC 6749 section 3.3 has the token limited to the scope that was asked for.
		reply["scope"] = ""
	}
	if issued.RefreshToken != "" {
		reply["refresh_token"] = issued.RefreshToken
	}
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
	body, err := readBody(w, r)
	if err != nil {
		return body, nil, err
	}
	form, err := url.ParseQuery(string(body))
	if err != nil {
		return body, nil, malformed("the form is unreadable")
	}
	if repeats(form) {
		return body, form, malformed("a parameter other than resource or audience is repeated")
	}
	return body, form, nil
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxFormBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, receipt.Refuse(receipt.TooLarge, "the body is over %d bytes", maxFormBytes)
	} else if err != nil {
		return body, malformed("the body is unreadable")
	}
	return body, nil
}

// repeats applies RFC 6749 section 3.1, with the exceptions of RFC 8693 section 2.1.
func repeats(parameters url.Values) bool {
	for name, values := range parameters {
		if len(values) > 1 && name != "resource" && name != "audience" {
			return true
		}
	}
	return false
}

func resourcesIn(parameters url.Values) []string {
	return slices.DeleteFunc(slices.Concat(parameters["resource"], parameters["audience"]), func(resource string) bool { return resource == "" })
}

// trimmed returns a parameter. A token pasted from a file often ends with a line break.
func trimmed(form url.Values, name string) string { return strings.TrimSpace(form.Get(name)) }

// readGrant fills in a grant from its form. Parameters that decide nothing, such
// as scope, are ignored.
func readGrant(r *http.Request, form url.Values, grant *gate.Grant) error {
	get := func(name string) string { return trimmed(form, name) }
	typed := func(name string, types ...string) error {
		if get(name) != "" && !slices.Contains(types, get(name+"_type")) {
			return malformed("%s_type must be %s", name, strings.Join(types, " or "))
		}
		return nil
	}
	assertion, actorToken := get("client_assertion"), get("actor_token")
	if grant.ActorToken = cmp.Or(assertion, actorToken); assertion != "" {
		grant.ClientID = clientID(r, form)
	}

	switch get("grant_type") {
	case "":
		return malformed("grant_type is missing")
	case grantClientCredentials:
		if get("subject_token") != "" || actorToken != "" {
			return malformed("subject_token and actor_token need grant_type %s", grantTokenExchange)
		}
		return nil
	case grantTokenExchange:
	default:
		return receipt.Refuse(receipt.UnsupportedOperation, "grant_type must be one of %s", grantTypes)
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
	return cmp.Or(typed("subject_token", subjectTypes...), typed("actor_token", typeJWT, typeAccessToken, typeIDToken))
}

func malformed(format string, args ...any) error {
	return receipt.Refuse(receipt.MalformedRequest, format, args...)
}
