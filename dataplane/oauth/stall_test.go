package oauth_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"golang.org/x/oauth2"

	"github.com/waybill-gateway/waybill/dataplane"
	"github.com/waybill-gateway/waybill/internal/quota"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/rig"
)

func TestAStalledProviderKeepsOutOnlyItsOwnCallers(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{Replica: dataplane.Config{Limits: quota.Limits{CallsPerCaller: 1}}})
	asked, resume := make(chan struct{}), make(chan struct{})
	keys := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		close(asked)
		<-resume
		_, _ = w.Write(r.Agents.JWKS())
	}))
	defer keys.Close()
	r.Apply(`{kind: IdentityProvider, name: slow, issuer: slow, jwksUrl: %q, audiences: [waybill], subjects: ["*"], principalKind: agent}`, keys.URL)
	form := rig.Form("", r.Sign(r.Agents, map[string]any{"iss": "slow", "sub": "nightly"}))

	var first sync.WaitGroup
	var waited rig.TokenReply
	first.Go(func() { waited = r.Exchange(form) })
	<-asked
	second, healthy := r.Exchange(form), r.Exchange(rig.Form("", r.AgentJWT("triage")))
	close(resume)
	first.Wait()

	if second.Status != http.StatusServiceUnavailable || !strings.Contains(second.Description, "too many requests are waiting") {
		t.Fatalf("a second caller of the stalled provider got %+v", second)
	}
	if recorded := r.Decision(second.ReceiptID).GetReceipt(); recorded.GetReason() != string(receipt.ProviderUnavailable) {
		t.Errorf("its receipt is %v", recorded)
	}
	for subject, got := range map[string]rig.TokenReply{"triage": healthy, "nightly": waited} {
		if got.Token == "" || r.Decision(got.ReceiptID).GetReceipt().GetSubject().GetSubject() != subject {
			t.Errorf("%s got %+v", subject, got)
		}
	}
}

func TestASlowRefreshKeepsOutOnlyItsProvidersCallers(t *testing.T) {
	w, tokens, gate := gatedWorld(t, quota.Limits{CallsPerCaller: 1})
	w.Pin(0)
	held := make(chan reply)
	go func() { held <- w.refresh(tokens) }()
	rig.Eventually(t, "the refresh to be held", func() bool { return gate.writesLeft.Load() == 0 })
	second, agent := w.refresh(tokens), w.browser().post("/token", rig.Form("", w.AgentJWT("triage")))
	close(gate.open)

	w.recorded(w.issued(<-held), receipt.Allowed, danaAndDesktop)
	w.refused(second, "temporarily_unavailable", receipt.ProviderUnavailable, danaAndDesktop)
	w.recorded(agent, receipt.Allowed, "triage")
}

func TestAStalledDocumentKeepsOutOnlyItsOwnClient(t *testing.T) {
	w := newWorld(t, rig.Options{Replica: dataplane.Config{Limits: quota.Limits{CallsPerCaller: 1}}})
	asked, resume := make(chan struct{}), make(chan struct{})
	host := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case asked <- struct{}{}:
			<-resume
		case <-r.Context().Done():
		}
		fmt.Fprintf(w, `{"client_id": "https://%s/slow", "redirect_uris": ["http://127.0.0.1/callback"]}`, r.Host)
	}))
	defer host.Close()
	defer close(resume)
	id := host.URL + "/slow"
	w.Apply(`{kind: Client, name: slow, gateway: default, metadataUrl: %q, ca: %q}`, id, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: host.Certificate().Raw}))

	// stalled takes one step of the client's sign-in, while the document has to be fetched.
	stalled := func(step func() reply) reply {
		t.Helper()
		w.RestartReplicas()
		waited := make(chan reply, 1)
		go func() { waited <- step() }()
		<-asked
		w.recorded(w.signIn(), receipt.Allowed, danaAndDesktop)
		w.shown(w.browser().authorize("client_id", id), "too many requests are waiting", receipt.ProviderUnavailable, "")
		resume <- struct{}{}
		return <-waited
	}
	b := w.browser()
	sent := stalled(func() reply { return b.authorize("client_id", id) })
	callback := must.Get(w.People.SignIn(sent.Header.Get("Location"), "dana"))
	page := stalled(func() reply { return b.get(callback) })
	answer := stalled(func() reply { return b.post("/consent", page.form()) })
	tokens := stalled(func() reply { return w.redeem(answer.field("code"), "client_id", id) })
	w.recorded(w.issued(tokens), receipt.Allowed, "dana > slow")
}

func TestAStrangerWhoTakesNoReplyKeepsNoOneOut(t *testing.T) {
	w := newWorld(t, rig.Options{Replica: dataplane.Config{Limits: quota.Limits{CallsPerCaller: 1}}})
	transport := &http.Transport{Protocols: new(http.Protocols), HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 1}}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()

	// The page that offers both providers repeats the query, so it is longer than net/http buffers.
	w.Apply(`{kind: IdentityProvider, name: other, issuer: %q, audiences: [people], subjects: ["*"], principalKind: person, login: {clientId: gateway, clientSecret: corp-login}}`, w.Agents.URL())
	query := url.Values{
		"response_type": {"code"}, "client_id": {"desktop"}, "redirect_uri": {redirectURI}, "padding": {strings.Repeat("x", 8<<10)},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(verifier)}, "code_challenge_method": {"S256"},
	}
	unread := must.Get((&http.Client{Transport: transport}).Get(w.URL + "/authorize?" + query.Encode()))
	defer unread.Body.Close()
	if unread.StatusCode != http.StatusOK {
		t.Fatalf("the stranger got %s", unread.Status)
	}
	w.recorded(w.issued(w.redeem(w.code("provider", "corp"))), receipt.Allowed, danaAndDesktop)
}
