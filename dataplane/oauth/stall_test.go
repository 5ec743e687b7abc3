package oauth_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/waybill-gateway/waybill/dataplane"
	"github.com/waybill-gateway/waybill/internal/quota"
	"github.com/waybill-gateway/waybill/internal/receipt"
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
