package oauth

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/waybill-gateway/waybill/dataplane/browser"
	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/internal/page"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const maxStateBytes = 1024

// challengeForm is that of a SHA-256 in base64url.
var challengeForm = regexp.MustCompile(`^[\w-]{43}$`)

// An authorization is a client's request, while the person signs in and consents.
type authorization struct {
	gate.Ask
	// State is the client's own, which need not be text.
	State []byte
}

// serveAuthorize begins the code flow (RFC 6749 section 4.1.1). The resource is
// looked up only once the person is known, so that strangers learn no server's name.
func (s *server) serveAuthorize(w http.ResponseWriter, r *http.Request, current *snapshot.Snapshot) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	asked := authorization{State: []byte(query.Get("state")), Ask: gate.Ask{
		ClientID: query.Get("client_id"), RedirectURI: query.Get("redirect_uri"),
		Challenge: query.Get("code_challenge"), Resources: resourcesIn(query),
	}}
	switch {
	case err != nil || repeats(query):
		err = malformed("the app's request is unreadable, or repeats a parameter")
	case asked.ClientID == "" || asked.RedirectURI == "":
		err = malformed("the app must send a client_id and a redirect_uri")
	case len(asked.State) > maxStateBytes:
		err = malformed("the app's state is over %d bytes", maxStateBytes)
	default:
		_, err = current.Clients.Find(r.Context(), asked.ClientID, asked.RedirectURI, s.now())
	}
	if err != nil {
		// RFC 6749 section 4.1.2.1: the browser is not sent to a URI that is in doubt.
		showRefusal(w, s.gate.RefuseSignIn(err))
		return
	}
	if code, err := checkFlow(query); err != nil {
		asked.sendError(w, current, code, s.gate.RefuseSignIn(err))
		return
	}
	s.signIn.SignIn(w, r, current, browser.Options{Offline: true}, asked)
}

// checkFlow refuses any flow but the code's with PKCE, and gives OAuth's word for why.
func checkFlow(query url.Values) (code string, _ error) {
	switch mode := query.Get("response_mode"); {
	case query.Get("response_type") != "code":
		return "unsupported_response_type", receipt.Refuse(receipt.UnsupportedOperation, "response_type must be code")
	case mode != "" && mode != "query":
		return "invalid_request", malformed("response_mode must be query")
	case query.Get("code_challenge_method") != "S256" || !challengeForm.MatchString(query.Get("code_challenge")):
		return "invalid_request", malformed("send a code_challenge of 43 base64url characters, with code_challenge_method S256")
	case query.Get("prompt") == "none":
		return "interaction_required", receipt.Refuse(receipt.UnsupportedOperation, "the person is asked for consent each time")
	}
	return "", nil
}

// sendBack returns the browser to the client, with `iss` as RFC 9207 has it.
func (a authorization) sendBack(w http.ResponseWriter, current *snapshot.Snapshot, answer url.Values) {
	if answer.Set("iss", current.URL); len(a.State) > 0 {
		answer.Set("state", string(a.State))
	}
	separator := "?"
	if strings.Contains(a.RedirectURI, "?") {
		separator = "&"
	}
	page.Redirect(w, a.RedirectURI+separator+answer.Encode())
}

func (a authorization) sendError(w http.ResponseWriter, current *snapshot.Snapshot, code string, err error) {
	a.sendBack(w, current, url.Values{"error": {code}, "error_description": {describe(w, err)}})
}

func showRefusal(w http.ResponseWriter, err error) { page.Refusal(w, "The app is not signed in", err) }
