package keys

import (
	"bytes"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"

	"github.com/waybill-gateway/waybill/controlplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/rig"
)

func (w *world) revokeToken(name string) error {
	_, err := w.tokens.RevokeReplicaToken(w.t.Context(), &waybillv1.RevokeReplicaTokenRequest{Name: name})
	return err
}

func TestARevokedTokenCutsItsReplicaOffAndNoOther(t *testing.T) {
	w := newWorld(t)
	extra, dana := w.startReplica("default", "extra"), w.PersonToken("dana")
	text := must.Get(os.ReadFile(extra.tokenFile))
	stream := w.message(extra.url, dana, "SendStreamingMessage")
	idle := must.Get(api.NewReplicaServiceClient(apiclient.At(w.SignedIn(string(text)), w.ControllerURL)).Commit(t.Context()))
	defer idle.Close()
	must.Do(idle.Send(&waybillv1.CommitRequest{}))
	must.Get(idle.Receive())

	must.Do(w.revokeToken("extra"))
	if _, err := idle.Receive(); connect.CodeOf(err) != connect.CodeUnauthenticated {
		t.Errorf("an idle stream of receipts ended with %v", err)
	}
	w.awaitReadiness(extra, http.StatusServiceUnavailable, "has been revoked")
	if rest := read(stream); !strings.Contains(rest, string(receipt.StreamEnded)) {
		t.Errorf("its caller's stream ended with %s", rest)
	}
	if keys := must.Get(http.Get(extra.url + "/.well-known/jwks.json")); strings.Contains(read(keys), "kid") || keys.StatusCode != http.StatusServiceUnavailable {
		t.Errorf("it answers %d for keys that it would never learn were withdrawn", keys.StatusCode)
	}
	w.send(dana)

	must.Do(os.Rename(w.newToken("default", "extra-2"), extra.tokenFile))
	w.awaitReadiness(extra, http.StatusOK, "ok")
	w.expect(receipt.Allowed, w.message(extra.url, dana, "SendMessage"))

	if logged := w.changes("Token"); !slices.Equal(logged, []string{"admin.token created extra-2", "admin.token deleted extra", "admin.token created extra"}) {
		t.Errorf("logged %q", logged)
	}
	current := must.Get(os.ReadFile(extra.tokenFile))
	for _, file := range must.Get(filepath.Glob(filepath.Join(w.DataDir, "*.*"))) {
		if bytes.Contains(must.Get(os.ReadFile(file)), current) || strings.Contains(w.Logs(), string(current)) {
			t.Errorf("%s or the controller's output holds the token", file)
		}
	}
}

func TestReplacingATokenInterruptsNothing(t *testing.T) {
	w := newWorld(t)
	extra, dana := w.startReplica("default", "extra"), w.PersonToken("dana")
	must.Do(os.Rename(w.newToken("default", "extra-2"), extra.tokenFile))
	must.Do(w.revokeToken("extra"))
	w.expect(receipt.Allowed, w.message(extra.url, dana, "SendMessage"))
	if logs := string(must.Get(os.ReadFile(extra.tokenFile + ".log"))); !strings.Contains(logs, "stream=snapshots") || strings.Contains(logs, "not ready") {
		t.Errorf("want a reconnection and no loss of readiness, got:\n%s", logs)
	}
}

func TestReplicaTokensAreListedAndMistakesRefused(t *testing.T) {
	w := newWorld(t)
	w.Apply(`{kind: Gateway, name: far, url: "https://far.example.com"}`)
	w.newToken("far", "far-1")
	list := func(gateway string) (lines []string) {
		for _, token := range must.Get(w.tokens.ListReplicaTokens(t.Context(), &waybillv1.ListReplicaTokensRequest{Gateway: gateway})).GetTokens() {
			lines = append(lines, token.GetGateway()+" "+token.GetName()+" by "+token.GetAuthor())
		}
		return lines
	}
	if all := list(""); !slices.Equal(all, []string{"default replica.token by first start", "far far-1 by admin.token"}) || !slices.Equal(list("far"), all[1:]) {
		t.Errorf("listed %q, and %q for far", all, list("far"))
	}
	create := func(gateway, name string) error {
		_, err := w.tokens.CreateReplicaToken(t.Context(), &waybillv1.CreateReplicaTokenRequest{Gateway: gateway, Name: name})
		return err
	}
	for mistake, c := range map[string]struct {
		err  error
		want connect.Code
	}{
		"a name that is taken":      {create("default", "far-1"), connect.CodeAlreadyExists},
		"the admin token's name":    {create("default", controlplane.AdminTokenFile), connect.CodeInvalidArgument},
		"no such gateway":           {create("near", "near-1"), connect.CodeNotFound},
		"revoking the admin's":      {w.revokeToken(controlplane.AdminTokenFile), connect.CodeNotFound},
		"revoking what is not made": {w.revokeToken("near-1"), connect.CodeNotFound},
	} {
		if connect.CodeOf(c.err) != c.want {
			t.Errorf("%s: got %v, want %v", mistake, c.err, c.want)
		}
	}
}

func TestOneGatewaysTokensAreUselessAtAnother(t *testing.T) {
	w := newWorld(t)
	// With the same URL, only their keys and names keep the two apart.
	w.Apply(`
{kind: Gateway, name: far, url: %q}
---
{kind: Bridge, name: far-ops, gateway: far, agentHost: %q}
---
{kind: Policy, name: far, effect: allow, subject: {any: true}, actor: {any: true}, target: {accessType: agent, bridge: far-ops, names: ["*"]}}`, w.URL, w.host.URL)
	far, dana := w.startReplica("far", "far-1"), w.PersonToken("dana")
	near := w.send(dana)
	exchange := func(form url.Values) *http.Response { return must.Get(http.PostForm(far.url+"/token", form)) }

	for _, bearer := range []string{dana, near.subjectToken, near.sessionToken, string(must.Get(os.ReadFile(far.tokenFile)))} {
		w.expect(receipt.InvalidToken, w.message(far.url, bearer, "SendMessage"))
	}
	w.expect(receipt.InvalidToken, exchange(rig.Form(near.subjectToken, w.AgentJWT("triage"))))
	question := `{"skill":"read","receipt":"` + near.proof + `"}`
	for gatewayURL, want := range map[string]receipt.Reason{w.URL: receipt.Allowed, far.url: receipt.InvalidToken} {
		read(must.Get(w.post(gatewayURL+api.DecisionServiceAuthorizeProcedure, near.sessionToken, question)))
		if got := w.LastReceipt(); got.GetOperation() != receipt.Authorize || got.GetReason() != string(want) {
			t.Errorf("Authorize: want %s, got %v", want, got)
		}
	}

	// Its own token reaches none of the other's targets, and a guard that trusts
	// the other refuses its session token.
	_, theirs, _ := strings.Cut(w.expect(receipt.Allowed, exchange(rig.Form(w.PersonJWT("dana"), ""))), `"access_token":"`)
	theirs, _, _ = strings.Cut(theirs, `"`)
	w.expect(receipt.UnknownTarget, w.message(far.url, theirs, "SendMessage"))
	w.expect(receipt.InvalidToken, w.message(w.URL, theirs, "SendMessage"))
	refused := read(must.Get(w.post(far.url+"/a2a/far-ops/agents/triage", theirs, messageBody("SendMessage"), "A2A-Version", "1.0")))
	if !strings.Contains(refused, string(receipt.UpstreamRefused)) || w.last.Load() != near {
		t.Errorf("the guard let the other gateway in: %s", refused)
	}

	// Nor does an emergency at one touch the other.
	must.Get(w.keys.RotateKeys(t.Context(), &waybillv1.RotateKeysRequest{Gateway: "far", Emergency: true}))
	w.send(dana)
}
