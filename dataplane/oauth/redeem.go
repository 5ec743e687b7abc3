package oauth

import (
	"net/http"
	"net/url"

	"github.com/waybill-gateway/waybill/dataplane/gate"
)

// The sizes of a code_verifier (RFC 7636 section 4.1).
const minVerifier, maxVerifier = 43, 128

func redeems(form url.Values) bool {
	grantType := form.Get("grant_type")
	return grantType == grantCode || grantType == grantRefresh
}

// readRedemption reads the grant of a client that a person signed in from.
func readRedemption(r *http.Request, form url.Values) (*gate.Redemption, error) {
	asked := &gate.Redemption{ClientID: clientID(r, form)}
	if form.Get("grant_type") == grantRefresh {
		if asked.RefreshToken = form.Get("refresh_token"); asked.ClientID == "" || asked.RefreshToken == "" {
			return nil, malformed("send client_id and refresh_token")
		}
		return asked, nil
	}
	asked.Code, asked.Verifier, asked.RedirectURI = form.Get("code"), form.Get("code_verifier"), form.Get("redirect_uri")
	if size := len(asked.Verifier); asked.ClientID == "" || asked.Code == "" || size < minVerifier || size > maxVerifier {
		return nil, malformed("send client_id, code, and a code_verifier of %d to %d characters", minVerifier, maxVerifier)
	}
	return asked, nil
}
