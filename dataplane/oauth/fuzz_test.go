package oauth

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

func FuzzAFormIsReadAsNetHTTPReadsItOrRefused(f *testing.F) {
	f.Add("grant_type=" + grantTokenExchange + "&subject_token=s%0A&subject_token_type=" + typeJWT + "&actor_token=a&actor_token_type=" + typeJWT + "&resource=a&resource=b")
	f.Add("grant_type=client_credentials&client_assertion=a&client_assertion_type=" + assertionJWT)
	f.Add("grant_type=authorization_code&client_id=c&code=c&code_verifier=" + strings.Repeat("v", minVerifier))
	f.Add("grant_type=refresh_token&client_id=c&refresh_token=r")
	f.Add("response_type=code&code_challenge_method=S256&code_challenge=" + strings.Repeat("A", 43))
	// A base64 decoder skips a line break, but no verifier would match this.
	f.Add("response_type=code&code_challenge_method=S256&code_challenge=%0A" + strings.Repeat("A", 43))
	f.Fuzz(func(t *testing.T, body string) {
		post := func() *http.Request {
			r, _ := http.NewRequest(http.MethodPost, "/token", strings.NewReader(body))
			r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			return r
		}
		accepted := func(err error) bool {
			if _, refused := errors.AsType[*receipt.Refusal](err); err != nil && !refused {
				t.Fatalf("%v is not a refusal", err)
			}
			return err == nil
		}
		_, form, err := readForm(httptest.NewRecorder(), post())
		if !accepted(err) {
			return
		}
		reference := post()
		// Servers differ on which of several values counts, so there must be only one.
		sent := func(name string) string {
			reference.PostFormValue(name)
			return strings.Join(reference.PostForm[name], "&")
		}
		if grant := new(gate.Grant); accepted(readGrant(post(), form, grant)) {
			for _, actor := range []string{sent("client_assertion"), sent("actor_token")} {
				if actor = strings.TrimSpace(actor); actor != "" && actor != grant.ActorToken || grant.SubjectToken != strings.TrimSpace(sent("subject_token")) {
					t.Fatalf("%q was read as %+v", body, grant)
				}
			}
		}
		if asked, err := readRedemption(post(), form); accepted(err) && (asked.ClientID != sent("client_id") || (asked.Code == "") == (asked.RefreshToken == "")) {
			t.Fatalf("%q was read as %+v", body, asked)
		}
		if _, err := checkFlow(form); accepted(err) && len(sent("code_challenge")) != 43 {
			t.Fatalf("the challenge %q passed", sent("code_challenge"))
		}
	})
}
