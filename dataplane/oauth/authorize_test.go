package oauth_test

import (
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/dataplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/quota"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

const danaAndDesktop = "dana > desktop"

func TestAPersonSignsInFromAClient(t *testing.T) {
	w := newWorld(t)
	b := w.browser()
	callback := b.callback()
	w.RestartReplicas()
	page := b.get(callback)
	for _, want := range []string{"Allow desktop to act for you?", "dana", w.URL + "/mcp/tickets", redirectURI} {
		if !strings.Contains(page.text, want) {
			t.Errorf("the consent page lacks %q:\n%s", want, page.text)
		}
	}
	answer := b.post("/consent", page.form())
	if !strings.HasPrefix(answer.Header.Get("Location"), redirectURI+"?") || answer.field("state") != clientState || answer.field("iss") != w.URL {
		t.Fatalf("the browser is sent to %q", answer.Header.Get("Location"))
	}
	tokens := w.issued(w.redeem(answer.field("code")))
	renewed := w.issued(w.refresh(tokens))

	read := w.call(renewed, "tickets", "read")
	if read.GetOutcome() != receipt.Allow || read.GetActor().GetIssuer() != "waybill:client" || read.GetSubject().GetIssuer() != w.People.URL() {
		t.Errorf("the call's receipt is %v", read)
	}
	for operation, step := range map[string]reply{receipt.SignIn: answer, receipt.BeginChain: tokens, receipt.RefreshToken: renewed} {
		got := w.recorded(step, receipt.Allowed, danaAndDesktop)
		if got.GetOperation() != operation || got.GetChainId() != read.GetChainId() || got.GetResource() != w.URL+"/mcp/tickets" || w.Result(got.GetId()).GetStatus() != receipt.StatusOK {
			t.Errorf("the receipt of %s is %v", operation, got)
		}
	}

	// Policy tells Dana from her assistant, and the token is for one server.
	herself := reply{new(http.Response), `{"access_token":"` + w.PersonToken("dana", "responders") + `"}`}
	for i, test := range []struct {
		got  *waybillv1.Receipt
		want receipt.Reason
	}{
		{w.call(renewed, "tickets", "close"), receipt.NoMatchingPolicy},
		{w.call(herself, "tickets", "close"), receipt.Allowed},
		{w.call(herself, "tickets", "read"), receipt.NoMatchingPolicy},
		{w.call(renewed, "orders", "read"), receipt.WrongAudience},
	} {
		if test.got.GetReason() != string(test.want) {
			t.Errorf("call %d: want %s, and the receipt is %v", i, test.want, test.got)
		}
	}
}

func TestARequestInDoubtIsNotRedirected(t *testing.T) {
	w := newWorld(t)
	b := w.browser()
	for _, undeclared := range []string{
		"https://elsewhere.example.com/callback", "http://127.0.0.1:49152/callback/", "http://127.0.0.1:49152/callback?x=1",
		"http://127.0.0.1:49152/callback#x", "http://localhost:49152/callback", "https://127.0.0.1:49152/callback",
		"http://127.0.0.1.example.com/callback", "http://127.0.0.1:80@example.com/callback", "https://app.example.com:8443/cb?tenant=1",
	} {
		w.shown(b.authorize("redirect_uri", undeclared), "does not declare the redirect_uri", receipt.RedirectNotAllowed, "")
	}
	w.shown(b.authorize("redirect_uri", ""), "must send a client_id and a redirect_uri", receipt.MalformedRequest, "")
	w.shown(b.authorize("state", strings.Repeat("s", 1025)), "state is over 1024 bytes", receipt.MalformedRequest, "")
	w.shown(b.get(w.URL+"/authorize?client_id=desktop&client_id=other"), "repeats a parameter", receipt.MalformedRequest, "")

	page := b.authorize("client_id", "<script>alert(1)</script>")
	w.shown(page, `has the client_id "<script>alert(1)</script>"`, receipt.UnknownClient, "")
	if strings.Contains(page.text, "<script>") {
		t.Errorf("a client's text became markup:\n%s", page.text)
	}
	w.issued(w.redeem(w.code("state", strings.Repeat("<", 1024))))
}

func TestOnlyTheCodeFlowWithS256IsOffered(t *testing.T) {
	w := newWorld(t)
	b := w.browser()
	w.refused(b.authorize("code_challenge", ""), "invalid_request", receipt.MalformedRequest, "")
	w.refused(b.authorize("code_challenge_method", ""), "invalid_request", receipt.MalformedRequest, "")
	w.refused(b.authorize("code_challenge_method", "plain"), "invalid_request", receipt.MalformedRequest, "")
	w.refused(b.authorize("prompt", "none"), "interaction_required", receipt.UnsupportedOperation, "")
	answer := b.authorize("response_type", "token", "redirect_uri", "https://app.example.com/cb?tenant=1")
	w.refused(answer, "unsupported_response_type", receipt.UnsupportedOperation, "")
	if answer.field("tenant") != "1" || answer.field("iss") != w.URL || answer.field("state") != clientState {
		t.Errorf("the browser is sent to %q", answer.Header.Get("Location"))
	}
}

func TestOnlyAPersonLearnsThatAResourceIsUnknown(t *testing.T) {
	w := newWorld(t)
	b := w.browser()
	w.shown(b.get(b.callback("resource", w.URL+"/mcp/payroll")), "nor an agent or MCP server that it publishes", receipt.UnknownTarget, danaAndDesktop)
	if page := b.get(b.callback("resource", "")); !strings.Contains(page.text, "Every agent and MCP server") {
		t.Errorf("consent to no one resource reads:\n%s", page.text)
	}
}

func TestAStateBelongsToItsBrowser(t *testing.T) {
	w := newWorld(t)
	dana, other := w.browser(), w.browser()
	callback, second, late := dana.callback(), dana.callback(), dana.callback()
	other.authorize()
	w.shown(other.get(callback), "begun in another browser", receipt.InvalidToken, "")
	for _, tab := range []string{callback, second} {
		if page := dana.get(tab); page.StatusCode != http.StatusOK {
			t.Errorf("Dana's own browser got %s", page.text)
		}
	}
	w.shown(dana.get(callback), "is already done", receipt.InvalidToken, "")
	w.Advance(11 * time.Minute)
	w.shown(dana.get(late), "took over 10 minutes", receipt.TokenExpired, "")
}

func TestConsentCannotBeForged(t *testing.T) {
	w := newWorld(t)
	dana, other := w.browser(), w.browser()
	page, othersForm := dana.get(dana.callback()), other.get(other.callback()).form()
	with := func(changes ...string) url.Values { return changed(page.form(), changes) }

	const notShown = "not from a consent page that this gateway showed"
	w.shown(dana.post("/consent", with("consent", "", "key", "")), notShown, receipt.InvalidToken, "")
	w.shown(dana.post("/consent", with("consent", "AAAA"+page.form().Get("consent")[4:])), notShown, receipt.InvalidToken, "")
	w.shown(dana.post("/consent", with("consent", othersForm.Get("consent"))), notShown, receipt.InvalidToken, "")
	w.shown(dana.post("/consent", othersForm), "begun in another browser", receipt.InvalidToken, "")
	w.shown(dana.post("/consent", with(), "Sec-Fetch-Site", "same-site"), "came from another site", receipt.OriginNotAllowed, "")
	w.shown(dana.post("/consent", with(), "Origin", "https://elsewhere.example.com"), "came from another site", receipt.OriginNotAllowed, "")

	// One consent gives one code, even to a browser that keeps its cookie.
	first := dana.post("/consent", with())
	w.shown(w.browser().post("/consent", with(), "Cookie", first.Request.Header.Get("Cookie")), "already given", receipt.TokenReused, danaAndDesktop)
	w.issued(w.redeem(first.field("code")))
}

func TestAPersonMayDecline(t *testing.T) {
	w := newWorld(t)
	b := w.browser()
	for _, answer := range []string{"deny", ""} {
		w.refused(b.post("/consent", changed(b.get(b.callback()).form(), []string{"answer", answer})), "access_denied", receipt.ConsentDeclined, danaAndDesktop)
	}
}

func TestAChangeBindsASignInUnderWay(t *testing.T) {
	w := newWorld(t)
	b := w.browser()
	page, code, tokens := b.get(b.callback()), w.code(), w.signIn()
	w.Apply(`{kind: Client, name: desktop, gateway: default, redirectUris: ["app://callback"]}`)
	w.shown(b.post("/consent", page.form()), "does not declare the redirect_uri", receipt.RedirectNotAllowed, danaAndDesktop)
	w.refused(w.redeem(code), "invalid_grant", receipt.RedirectNotAllowed, danaAndDesktop)

	w.Apply(corp+"\n---\n"+desktop, w.People.URL(), "requiredActor: {provider: cluster, subjects: [triage]}")
	w.shown(b.get(b.callback()), "requires one of its requiredActor", receipt.WrongActor, danaAndDesktop)
	w.refused(w.refresh(tokens), "invalid_grant", receipt.WrongActor, danaAndDesktop)
	w.Apply(corp, w.People.URL(), "requiredActor: {clients: [desktop]}")
	tokens = w.issued(w.refresh(tokens))

	w.Apply(w.Providers())
	w.refused(w.refresh(tokens), "invalid_grant", receipt.ProviderMismatch, danaAndDesktop)
	if page := b.authorize(); !strings.Contains(page.text, "`login`") {
		t.Errorf("with no login, the page is %s", page.text)
	}
}

func TestAPersonChoosesAmongProviders(t *testing.T) {
	w := newWorld(t)
	w.Apply(`{kind: IdentityProvider, name: partners, issuer: %q, audiences: [other], subjects: ["*"], principalKind: person, login: {clientId: gateway}}`, w.Agents.URL())
	b := w.browser()
	page := b.authorize()
	_, link, _ := strings.Cut(page.text, `href="`)
	link, _, _ = strings.Cut(link, `">corp</a>`)
	if sent := b.get(w.URL + "/authorize" + html.UnescapeString(link)); !strings.Contains(page.text, ">partners</a>") || !strings.HasPrefix(sent.Header.Get("Location"), w.People.URL()) {
		t.Errorf("the choice of corp leads to %q from\n%s", sent.Header.Get("Location"), page.text)
	}
}

func TestCookiesAreSafeAndFew(t *testing.T) {
	w := newWorld(t)
	b := w.browser()
	var last reply
	for range 20 {
		last = b.authorize()
	}
	if kept := b.client.Jar.Cookies(last.Request.URL); len(kept) != 12 {
		t.Errorf("the browser holds %d cookies", len(kept))
	}
	w.Apply(`{kind: Gateway, name: default, url: "https://gateway.example.com"}`)
	cookie := w.browser().authorize().Cookies()[0]
	if !strings.HasPrefix(cookie.Name, "__Host-") || !cookie.Secure || !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode || cookie.Path != "/" || cookie.MaxAge != 600 {
		t.Errorf("the cookie is %v", cookie)
	}
}

func TestAPageNeedsRoom(t *testing.T) {
	refused := newWorld(t, rig.Options{Replica: dataplane.Config{Limits: quota.Limits{Memory: 1}}}).browser().authorize()
	if refused.StatusCode != http.StatusServiceUnavailable || refused.Header.Get("Retry-After") == "" || !strings.Contains(refused.text, "<body>") {
		t.Errorf("with no room, the answer is %s %s", refused.Status, refused.text)
	}
}

func TestAStalledProviderKeepsOutOnlyItsOwnSignIns(t *testing.T) {
	w, held := newWorld(t, rig.Options{Replica: dataplane.Config{Limits: quota.Limits{CallsPerCaller: 1}}}), make(chan reply)
	asked, answer := make(chan struct{}), make(chan struct{})
	slow := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		select {
		case asked <- struct{}{}:
		case <-answer:
		}
		<-answer
	}))
	defer slow.Close()
	w.Apply(`{kind: IdentityProvider, name: slow, issuer: %q, jwks: %s, audiences: [waybill], subjects: ["*"], principalKind: person, login: {clientId: c}}`, slow.URL, w.People.JWKS())
	w.Pin(0)
	go func() { held <- w.browser().authorize("provider", "slow") }()
	<-asked
	second, healthy := w.browser().authorize("provider", "slow"), w.browser().authorize("provider", "corp")
	close(answer)
	<-held
	w.shown(second, "too many requests are waiting", receipt.ProviderUnavailable, "")
	if !strings.HasPrefix(healthy.Header.Get("Location"), w.People.URL()) {
		t.Errorf("a sign-in at the other provider got %s %s", healthy.Status, healthy.text)
	}
}
