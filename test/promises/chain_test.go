package promises

// Promise 3: the chain cannot be forged.

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

func TestEachLinkNamesTheHopThatMadeIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, rig.Options{Replicas: 2})
	first := w.expect(receipt.Allowed, w.PersonToken("dana"), "triage", hello)
	subjectToken := w.lastCall().subjectToken()
	for range 2 { // It may be redeemed again, on any replica.
		token := w.Token(subjectToken, w.AgentJWT("triage"))
		exchange := w.LastReceipt()
		second := w.expect(receipt.Allowed, token, "incident", hello)
		if exchange.GetOperation() != receipt.ExtendChain || exchange.GetParentId() != first.GetId() || second.GetParentId() != first.GetId() {
			t.Fatalf("%v\nand %v\ndo not follow from %v", exchange, second, first)
		}
		if second.GetChainId() != first.GetChainId() || second.GetSubject().GetSubject() != "dana" || second.GetActor().GetSubject() != "triage" {
			t.Fatalf("the second hop is %v", second)
		}
	}
}

func TestOnlyTheNamedAgentRedeems(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subjectToken := w.delegate(w.PersonToken("dana"), "triage")

	stolen := w.refuseExchange(receipt.WrongActor, "invalid_request", subjectToken, w.AgentJWT("thief"))
	if stolen.GetSubject().GetSubject() != "dana" || stolen.GetActor().GetSubject() != "thief" {
		t.Errorf("the receipt does not say who tried whose chain: %v", stolen)
	}
	w.refuseExchange(receipt.WrongActor, "invalid_request", subjectToken, "")
	w.refuseExchange(receipt.ProviderMismatch, "invalid_client", subjectToken, w.PersonJWT("triage"))

	other := rig.New(t)
	w.refuseExchange(receipt.UntrustedIssuer, "invalid_client", subjectToken, other.AgentJWT("triage"))
	w.Apply(`{kind: IdentityProvider, name: other, issuer: %q, audiences: [waybill], subjects: ["*"], principalKind: agent}`, other.Agents.URL())
	w.refuseExchange(receipt.WrongActor, "invalid_request", subjectToken, other.AgentJWT("triage"))
	w.expect(receipt.InvalidToken, other.PersonToken("dana"), "triage", hello)

	form := rig.Form(subjectToken, "")
	form.Set("actor_token", w.AgentJWT("triage"))
	form.Set("actor_token_type", "urn:ietf:params:oauth:token-type:jwt")
	if got := w.Exchange(form); got.Token == "" {
		t.Errorf("the named agent's actor_token got %+v", got)
	}
}

func TestACallerCannotPlantASubjectToken(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	danas := w.delegate(w.PersonToken("dana"), "triage")
	w.expect(receipt.Allowed, w.PersonToken("erin"), "triage", message("SendMessage", `{"subject_token":"`+danas+`"}`))
	if call := w.lastCall(); strings.Contains(string(call.body), danas) || part(t, call.subjectToken(), 1)["sub"] != "erin" {
		t.Errorf("the agent got %s", call.body)
	}
}

func TestNoTokenPassesAsAnother(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	person, agent := w.PersonJWT("dana"), w.AgentJWT("triage")
	gateway := w.Token(person, "")
	subject := w.delegate(gateway, "triage")
	session := w.lastCall().sessionToken()

	for _, bearer := range []string{person, agent, subject, session} {
		w.expect(receipt.InvalidToken, bearer, "triage", hello)
	}
	for _, ours := range []string{gateway, session} {
		w.refuseExchange(receipt.InvalidToken, "invalid_request", ours, agent)
	}
	for _, ours := range []string{gateway, session, subject} {
		w.refuseExchange(receipt.InvalidToken, "invalid_client", "", ours)
	}
	w.refuseExchange(receipt.ProviderMismatch, "invalid_request", agent, "")
	w.refuseExchange(receipt.ProviderMismatch, "invalid_client", "", person)
}

func TestATokenWithoutTheGatewaysSignatureIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	encode := func(members map[string]any) string {
		text, _ := json.Marshal(members)
		return base64.RawURLEncoding.EncodeToString(text)
	}
	forgeries := func(genuine string) []string {
		header, claims, parts := part(t, genuine, 0), part(t, genuine, 1), strings.Split(genuine, ".")
		claims["sub"], claims["sub_id"] = "erin", map[string]any{"format": "iss_sub", "iss": w.People.URL(), "sub": "erin"}
		header["alg"] = "none"
		unsigned := encode(header) + "." + encode(claims) + "."
		header["alg"] = "HS256"
		confused := encode(header) + "." + encode(claims)
		mac := hmac.New(sha256.New, w.get("/.well-known/jwks.json"))
		mac.Write([]byte(confused))
		return []string{unsigned, confused + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil)), parts[0] + "." + encode(claims) + "." + parts[2]}
	}
	token := w.PersonToken("dana")
	for _, forged := range forgeries(token) {
		w.expect(receipt.InvalidToken, forged, "triage", hello)
	}
	for _, genuine := range []string{w.delegate(token, "triage"), w.PersonJWT("dana")} {
		for _, forged := range forgeries(genuine) {
			w.refuseExchange(receipt.InvalidToken, "invalid_request", forged, w.AgentJWT("triage"))
		}
	}
}

func TestAChainHoldsOnlySoManyActors(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Apply(`{kind: Gateway, name: default, url: %q, maxActors: 2}`, w.URL)
	two := w.hop(w.hop(w.PersonToken("dana"), "a"), "b")
	w.refuseExchange(receipt.ChainTooDeep, "invalid_request", w.delegate(two, "c"), w.AgentJWT("c"))

	w.Apply(`{kind: Gateway, name: default, url: %q, maxActors: 1}`, w.URL)
	w.expect(receipt.ChainTooDeep, two, "c", hello)
}

func TestNothingOutlivesAChain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first := w.PersonToken("dana")
	subjectToken := w.delegate(first, "triage")

	w.Advance(16 * time.Minute)
	w.expect(receipt.TokenExpired, first, "triage", hello)

	w.Advance(42 * time.Minute) // Two minutes of the default hour are left.
	late := w.Exchange(rig.Form(subjectToken, w.AgentJWT("triage")))
	end := part(t, subjectToken, 1)["exp"]
	onward := w.delegate(late.Token, "incident")
	for _, token := range []string{late.Token, onward, w.lastCall().sessionToken()} {
		if expiry := part(t, token, 1)["exp"]; expiry != end || late.ExpiresIn > 120 {
			t.Errorf("a token expires at %v and its chain at %v; expires_in is %d", expiry, end, late.ExpiresIn)
		}
	}

	w.Advance(2 * time.Minute)
	w.expect(receipt.ChainEnded, late.Token, "incident", hello)
	w.refuseExchange(receipt.ChainEnded, "invalid_request", subjectToken, w.AgentJWT("triage"))
	w.refuseExchange(receipt.ChainEnded, "invalid_request", onward, w.AgentJWT("incident"))
}

func TestAPolicyMayDelegateForLongerButNotPastTheChainsLifetime(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Apply(strings.Replace(allowAll, "effect:", "delegateFor: 100h, effect:", 1))
	subjectToken := w.delegate(w.PersonToken("dana"), "triage")
	w.Advance(11 * time.Hour)
	w.expect(receipt.Allowed, w.Token(subjectToken, w.AgentJWT("triage")), "incident", hello)
	w.Advance(time.Hour)
	w.refuseExchange(receipt.ChainEnded, "invalid_request", subjectToken, w.AgentJWT("triage"))
}

func TestAPersonsJWTIsExchangedOnlyByTheAgentsThatItOrItsProviderNames(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	naming := w.Sign(w.People, map[string]any{"sub": "dana", "may_act": map[string]any{"iss": w.Agents.URL(), "sub": "triage"}})
	w.refuseExchange(receipt.WrongActor, "invalid_request", naming, w.AgentJWT("other"))
	w.refuseExchange(receipt.WrongActor, "invalid_request", naming, "")
	if got := w.expect(receipt.Allowed, w.Token(naming, w.AgentJWT("triage")), "incident", hello); got.GetActor().GetSubject() != "triage" {
		t.Errorf("the receipt is %v", got)
	}

	w.Apply(strings.Replace(w.Providers(), "groupsClaim:", "requiredActor: {provider: cluster, subjects: [front]}, groupsClaim:", 1))
	w.refuseExchange(receipt.WrongActor, "invalid_request", w.PersonJWT("dana"), "")
	w.refuseExchange(receipt.WrongActor, "invalid_request", w.PersonJWT("dana"), w.AgentJWT("triage"))
	w.expect(receipt.Allowed, w.Token(w.PersonJWT("dana"), w.AgentJWT("front")), "incident", hello)
}
