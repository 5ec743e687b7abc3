package accounts_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"golang.org/x/oauth2"

	"github.com/waybill-gateway/waybill/controlplane/signin"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/codeflow"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/rig"
)

const loopback = "http://127.0.0.1:1/"

// A login is what `waybill login` holds.
type login struct {
	*world
	client   *codeflow.Client
	verifier string
}

func (w *world) newLogin() login {
	client := &codeflow.Client{ID: "waybill", AuthorizationURL: w.ControllerURL + signin.LoginPath, TokenURL: w.ControllerURL + signin.TokenPath, HTTP: http.DefaultClient}
	return login{w, client, oauth2.GenerateVerifier()}
}

func (l login) location(redirectURI string) string {
	return l.client.Location(redirectURI, rand.Text(), l.verifier)
}

func (l login) code(person string) string {
	return must.Get(url.Parse(l.link(newBrowser(person).open(l.location(loopback)), "Continue"))).Query().Get("code")
}

func (l login) redeem(code string) (string, error) {
	token, err := l.client.Redeem(l.t.Context(), code, loopback, l.verifier)
	if err != nil {
		return "", err
	}
	return token.AccessToken, nil
}

func (w *world) signIn(person string) string {
	l := w.newLogin()
	return must.Get(l.redeem(l.code(person)))
}

// standing returns who a token stands for and their roles, or the code of its refusal.
func (w *world) standing(token string) string {
	caller, err := waybillv1connect.NewAccessServiceClient(apiclient.At(w.SignedIn(token), w.ControllerURL)).GetCaller(w.t.Context(), &waybillv1.GetCallerRequest{})
	if err != nil {
		return connect.CodeOf(err).String()
	}
	return fmt.Sprint(caller.GetAuthor(), caller.GetRoles())
}

func TestASignInFollowsTheRulesInForce(t *testing.T) {
	w := newWorld(t, rig.Options{})
	dana, eve := w.signIn("dana"), w.signIn("eve")
	w.equal("events", w.events(), "corp/dana signed in command line\ncorp/eve signed in command line\n")
	w.equal("dana", w.standing(dana), "corp/dana[admin]")
	w.equal("eve", w.standing(eve), "corp/eve[]")
	w.equal("a gateway token", w.standing(w.PersonToken("dana", "platform")), "unauthenticated")
	w.equal("an admin token at the gateway", w.Exchange(rig.Form(dana, "")).Status, http.StatusBadRequest)

	w.Delete("RoleBinding", "admins")
	w.equal("dana with no binding", w.standing(dana), "corp/dana[]")
	w.applyProvider("d*")
	w.equal("eve, whom the provider no longer admits", w.standing(eve), "unauthenticated")
	w.contains(newBrowser("eve").open(w.newLogin().location(loopback)), "among its subjects")

	revoked := w.revoke("dana")
	w.equal("dana revoked", w.standing(dana), "permission_denied")
	w.contains(newBrowser("dana").open(w.newLogin().location(loopback)), "is revoked")
	w.equal("the refused sign-in", w.RefusedCalls()[0].GetProcedure(), signin.LoginPath)
	w.Lift(revoked)
	w.equal("a token from before the revocation", w.standing(dana), "unauthenticated")

	dana = w.signIn("dana")
	w.equal("a token from after it", w.standing(dana), "corp/dana[]")
	w.Advance(signin.TokenLifetime + time.Second)
	w.equal("an expired token", w.standing(dana), "unauthenticated")
	if strings.Contains(w.Logs(), dana) {
		t.Error("the token is in the logs")
	}
}

func TestASignInCannotBeLedElsewhere(t *testing.T) {
	w := newWorld(t, rig.Options{})
	l := w.newLogin()
	for _, elsewhere := range []string{"https://example.com/", "http://127.0.0.1.example.com:1/", "http://127.0.0.1:1@example.com/", loopback + "open?to=x", loopback + "\n"} {
		w.contains(newBrowser("dana").open(l.location(elsewhere)), "this link is not from")
	}
	for _, next := range []string{"//example.com", `/\example.com`, "https://example.com", "/\t/example.com"} {
		w.contains(newBrowser("dana").open(w.ControllerURL+signin.BrowserURL(next)), "this link is not from")
	}

	eve, dana := newBrowser("eve"), newBrowser("dana")
	callback := eve.next(eve.next(l.location(loopback)))
	w.contains(dana.open(callback), "begun in another browser")
	dana.next(l.location(loopback))
	w.contains(dana.open(callback), "begun in another browser")

	code := l.code("dana")
	w.equal("a code used as a token", w.standing(code), "unauthenticated")
	_, err := w.newLogin().redeem(code)
	w.contains(fmt.Sprint("a wrong verifier: ", err), "invalid_grant")
	code = l.code("dana")
	must.Get(l.redeem(code))
	_, err = l.redeem(code)
	w.contains(fmt.Sprint("a replayed code: ", err), "invalid_grant")
	w.equal("events", w.events(), "corp/dana signed in command line\n")
}
