package oauth_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

func TestAnAssertionAloneSaysWhoTheClientIs(t *testing.T) {
	w := newWorld(t)
	w.Apply(`{kind: IdentityProvider, name: apps, issuer: apps, jwks: %s, audiences: [waybill], subjects: ["*"], subjectClaim: app, principalKind: agent}`, w.Agents.JWKS())
	agent := w.Sign(w.Agents, map[string]any{"iss": "apps", "sub": "4711", "app": "triage"})
	ask := func(basic string, changes ...string) reply {
		var headers []string
		if basic != "" {
			headers = []string{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte(basic))}
		}
		return w.browser().post("/token", changed(rig.Form("", agent), changes), headers...)
	}
	for _, got := range []reply{ask(""), ask("", "client_id", "4711"), ask("", "client_id", "triage"), ask("4711:")} {
		if w.recorded(got, receipt.Allowed, "triage"); got.field("access_token") == "" {
			t.Errorf("no token: %s", got.text)
		}
	}

	w.refused(ask("", "client_id", "other"), "invalid_client", receipt.WrongActor, "triage")
	w.refused(ask("", "client_secret", "secret"), "invalid_client", receipt.MalformedRequest, "")
	w.refused(ask("4711:secret"), "invalid_client", receipt.MalformedRequest, "")
	w.refused(ask("", "client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:saml2-bearer"), "invalid_client", receipt.MalformedRequest, "")
	other := ask("other:")
	if w.refused(other, "invalid_client", receipt.WrongActor, "triage"); !strings.HasPrefix(other.Header.Get("WWW-Authenticate"), "Basic ") {
		t.Errorf("the challenge is %q", other.Header.Get("WWW-Authenticate"))
	}

	// An actor_token does not authenticate the client, so it need not be the client's.
	delegated := changed(rig.Form(w.PersonJWT("dana"), ""), []string{"actor_token", agent, "actor_token_type", tokenType + "jwt", "client_id", "other"})
	w.recorded(w.browser().post("/token", delegated), receipt.Allowed, "dana > triage")
}

func TestAnAssertionIsNotPassedOverBesideACode(t *testing.T) {
	w := newWorld(t)
	code, assertion := w.code(), rig.Form("", "not a JWT")
	w.refused(w.redeem(code, "client_assertion", assertion.Get("client_assertion"), "client_assertion_type", assertion.Get("client_assertion_type")),
		"invalid_client", receipt.MalformedRequest, "")
	w.recorded(w.issued(w.redeem(code)), receipt.Allowed, "dana > desktop")
}
