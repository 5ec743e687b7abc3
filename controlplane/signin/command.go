package signin

import (
	"encoding/base32"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"

	"github.com/waybill-gateway/waybill/internal/page"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const maxFormBytes = 4 << 10

// A command is a run of `waybill login`, which is a native OAuth client (RFC 8252).
// Its code goes only to the browser's own machine, so a link that someone else
// sends gains them nothing.
type command struct{ RedirectURI, State, Challenge string }

var (
	loopbackURI = regexp.MustCompile(`^http://127\.0\.0\.1:[0-9]{1,5}/$`)
	randomText  = regexp.MustCompile(`^[A-Za-z0-9_-]{16,128}$`)
)

func readCommand(query url.Values) (*command, error) {
	c := &command{query.Get("redirect_uri"), query.Get("state"), query.Get("code_challenge")}
	if !loopbackURI.MatchString(c.RedirectURI) || !randomText.MatchString(c.State) || !randomText.MatchString(c.Challenge) || query.Get("code_challenge_method") != "S256" {
		return nil, receipt.Refuse(receipt.MalformedRequest, "this link is not from the console, or from `waybill login` on this machine")
	}
	return c, nil
}

// Mark returns a few letters that stand for a PKCE challenge. The terminal and the
// browser both show them, so that a person can tell that the sign-in is their own.
func Mark(challenge string) string {
	sum := receipt.HashParts("login mark", challenge)
	letters := base32.StdEncoding.EncodeToString(sum[:5])
	return letters[:4] + "-" + letters[4:]
}

var confirmation = page.New(`<p>A program on this computer asks to act as you on Waybill's admin API, for an hour.</p>
<dl><dt>You</dt><dd>{{.Author}}</dd><dt>Mark</dt><dd><code>{{.Mark}}</code></dd></dl>
<p class="note">Continue only if you have just run <code>waybill login</code> yourself, and your terminal shows this mark.</p>
<div class="actions"><a class="button" href="{{.Cancel}}">Cancel</a><a class="button primary" href="{{.Continue}}">Continue</a></div>`)

// offerCode waits for a click. A provider may ask nothing of someone who is signed
// in there, and any program on their machine, such as an agent, can open a browser.
func (d *Desk) offerCode(w http.ResponseWriter, r *http.Request, c *command, session Session) error {
	session.Challenge = c.Challenge
	code, err := d.promise(r.Context(), session)
	if err != nil {
		return err
	}
	back := c.RedirectURI + "?state=" + c.State
	confirmation.Write(w, http.StatusOK, "Sign in the command line?", map[string]string{
		"Author": Author(session.Principal), "Mark": Mark(c.Challenge), "Continue": back + "&code=" + code, "Cancel": back + "&error=access_denied",
	})
	return nil
}

// serveToken trades a code for a token, as RFC 6749 section 4.1.3 has it.
func (d *Desk) serveToken(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	var token string
	session, err := d.redeem(r.Context(), r.PostFormValue("code"), r.PostFormValue("code_verifier"))
	if err == nil {
		token, err = d.open(r.Context(), session, "command line")
	}
	status, reply := http.StatusOK, map[string]any{"access_token": token, "token_type": "Bearer", "expires_in": int(TokenLifetime.Seconds())}
	if err != nil {
		refusal := d.explain(err)
		status, reply = http.StatusBadRequest, map[string]any{"error": "invalid_grant", "error_description": refusal.Detail}
		if refusal.Reason == receipt.InternalError {
			status, reply["error"] = http.StatusInternalServerError, "server_error"
		}
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply)
}
