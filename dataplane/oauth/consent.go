package oauth

import (
	"crypto/rand"
	_ "embed"
	"net/http"
	"net/url"

	"github.com/waybill-gateway/waybill/dataplane/browser"
	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/internal/clients"
	"github.com/waybill-gateway/waybill/internal/page"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const consentPurpose = "consent"

//go:embed consent.html
var consentBody string

var consentPage = page.New(consentBody)

// askConsent is where a browser arrives from the provider. It asks every time: a
// public client's id proves nothing, so no earlier consent can stand for this one.
//
// The sign-in may be too large for a cookie, so it goes in the form, sealed for one
// key. The cookie of that key ties the form to this browser.
func (s *server) askConsent(w http.ResponseWriter, r *http.Request, arrival browser.Arrival, asked authorization) {
	current, key := arrival.Snapshot, rand.Text()
	signIn, err := s.gate.Propose(r.Context(), arrival.Person, asked.Ask)
	var sealed string
	if err == nil {
		sealed, err = current.Tokens.Seal(consentPurpose+" "+key, signIn)
	}
	if err == nil {
		err = s.desk.Keep(w, r, current, consentPurpose, key, asked.State)
	}
	if err != nil {
		showRefusal(w, err)
		return
	}
	client := signIn.Chain.Actor
	consentPage.Write(w, http.StatusOK, "Allow "+client.Subject+" to act for you?", map[string]any{
		"Person": signIn.Chain.Subject, "Client": client.Subject, "CallsItself": clients.CallsItself(client),
		"Gateway": current.URL, "Resources": signIn.Resources, "End": signIn.Chain.End,
		"RedirectURI": signIn.RedirectURI, "Local": clients.IsLocal(signIn.RedirectURI),
		"Action": current.URL + consentPath, "Key": key, "Sealed": sealed,
	})
}

func (s *server) serveConsent(w http.ResponseWriter, r *http.Request, current *snapshot.Snapshot) {
	var signIn gate.SignIn
	var asked authorization
	agreed, err := s.readConsent(w, r, current, &signIn, &asked.State)
	if err != nil {
		showRefusal(w, s.gate.RefuseSignIn(err))
		return
	}
	asked.Ask = signIn.Ask
	switch code, err := s.gate.Consent(r.Context(), current, &signIn, agreed); {
	case err == nil:
		w.Header().Set(receipt.IDHeader, code.ReceiptID)
		asked.sendBack(w, current, url.Values{"code": {code.Token}})
	case reasonOf(err) == receipt.ConsentDeclined:
		asked.sendError(w, current, "access_denied", err)
	default:
		showRefusal(w, err)
	}
}

func (s *server) readConsent(w http.ResponseWriter, r *http.Request, current *snapshot.Snapshot, signIn *gate.SignIn, state *[]byte) (agreed bool, _ error) {
	if new(http.CrossOriginProtection).Check(r) != nil {
		return false, receipt.Refuse(receipt.OriginNotAllowed, "the answer came from another site, not from the gateway's own consent page")
	}
	_, form, err := readForm(w, r)
	if err != nil {
		return false, err
	}
	key := form.Get("key")
	if !current.Tokens.Unseal(consentPurpose+" "+key, form.Get("consent"), signIn) {
		return false, receipt.Refuse(receipt.InvalidToken, "the answer is not from a consent page that this gateway showed; start again")
	}
	return form.Get("answer") == "allow", s.desk.Take(w, r, current, consentPurpose, key, state)
}
