package decision_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/waybill-gateway/waybill/dataplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/receipt"
	waybill "github.com/waybill-gateway/waybill/sdk/go"
	"github.com/waybill-gateway/waybill/test/rig"
)

const (
	bridge = "{kind: Bridge, name: ops, gateway: default, agents: [{name: incident, url: %q, guarded: true}]}"
	policy = "{kind: Policy, name: %s, subject: {provider: corp, groups: [responders]}, actor: {any: true}, target: {accessType: agent, bridge: ops, names: [incident]}, %s}"
	send   = `"SendMessage","params":{"message":{"messageId":"m1","role":"ROLE_USER","parts":[{"text":"hi"}]}}`
)

// A pair is what an agent received.
type pair struct{ authorization, proof, id string }

type fixture struct {
	*rig.Rig
	t        *testing.T
	agent    string
	received chan pair
}

func newFixture(t *testing.T) *fixture { return newFixtureWith(t, rig.Options{Replicas: 2}) }

func newFixtureWith(t *testing.T, options rig.Options) *fixture {
	t.Parallel()
	f := &fixture{Rig: rig.New(t, options), t: t, received: make(chan pair, 1)}
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.Method == http.MethodGet {
			fmt.Fprintf(w, `{"name":"incident","capabilities":{"extensions":[{"uri":%q}]},"supportedInterfaces":[{"url":"http://%s/","protocolBinding":"JSONRPC","protocolVersion":"1.0"}]}`, waybill.GuardExtension, r.Host)
			return
		}
		f.received <- pair{r.Header.Get("Authorization"), r.Header.Get(receipt.ProofHeader), r.Header.Get(receipt.IDHeader)}
		fmt.Fprint(w, `{"jsonrpc":"2.0","id":1,"error":{"code":-32603,"message":"busy"}}`)
	}))
	t.Cleanup(agent.Close)
	f.agent = agent.URL
	f.Apply(bridge, agent.URL)
	f.Apply(policy, "close", "skills: [close], effect: allow")
	return f
}

func (f *fixture) hop(person, call string) pair {
	f.t.Helper()
	request, _ := http.NewRequest(http.MethodPost, f.URL+"/a2a/ops/agents/incident", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":`+call+`}`))
	request.Header = http.Header{"Authorization": {"Bearer " + f.PersonToken(person, "responders")}, "Content-Type": {"application/json"}, "A2a-Version": {"1.0"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		f.t.Fatal(err)
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); len(f.received) == 0 {
		f.t.Fatalf("the agent was not called: %s", body)
	}
	return <-f.received
}

func (f *fixture) ask(hop pair, skill string) (*waybillv1.AuthorizeResponse, error) {
	ctx, call := connect.NewClientContext(f.t.Context())
	call.RequestHeader().Set("Authorization", hop.authorization)
	return waybillv1connect.NewDecisionServiceClient(apiclient.At(http.DefaultClient, f.URL)).Authorize(ctx, &waybillv1.AuthorizeRequest{Receipt: hop.proof, Skill: skill})
}

// want checks the answer, a reason or an error's code, and the reason in its receipt.
func (f *fixture) want(hop pair, skill, answer string) *waybillv1.Receipt {
	f.t.Helper()
	response, err := f.ask(hop, skill)
	r := f.LastReceipt()
	if got := cmp.Or(response.GetReason(), connect.CodeOf(err).String()); got != answer {
		f.t.Fatalf("got %v, %v; want %s", response, err, answer)
	}
	if r.GetOperation() != receipt.Authorize || (r.GetOutcome() == receipt.Allow) != (answer == "allowed") ||
		err == nil && (r.GetId() != response.GetReceiptId() || r.GetReason() != answer || r.GetParentId() != hop.id) {
		f.t.Fatalf("the answer %v has the receipt %v", response, r)
	}
	return r
}

func TestOnlyAMessageWithItsOwnTokenRunsASkill(t *testing.T) {
	f := newFixture(t)
	dana, erik := f.hop("dana", send), f.hop("erik", send)
	child := f.want(dana, "close", "allowed")
	if status := f.Result(child.GetId()).GetStatus(); status != receipt.StatusOK || child.GetChainId() != f.Decision(dana.id).GetReceipt().GetChainId() {
		t.Errorf("the child %v has the status %s", child, status)
	}
	f.want(dana, "delete", "no_matching_policy")
	f.want(dana, "", "malformed_request")
	f.want(f.hop("dana", `"GetExtendedAgentCard"`), "close", "unsupported_operation")

	f.want(pair{erik.authorization, dana.proof, ""}, "close", "unauthenticated")
	f.want(pair{"", dana.proof, ""}, "close", "unauthenticated")
	f.want(pair{dana.authorization, dana.proof[:len(dana.proof)-8], ""}, "close", "unauthenticated")
	found, err := f.Log.GetReceipt(t.Context(), &waybillv1.GetReceiptRequest{Id: child.GetId()})
	if err != nil {
		t.Fatal(err)
	}
	childProof, _ := receipt.EncodeProof(found.GetProof())
	f.want(pair{dana.authorization, childProof, ""}, "close", "unauthenticated")
}

func TestAPairLastsUntilItsChainEnds(t *testing.T) {
	f := newFixture(t)
	hop := f.hop("dana", send)
	f.Advance(2 * time.Hour)
	f.RestartReplicas()
	f.want(hop, "close", "allowed")
	f.Apply("{kind: Gateway, name: default, url: %q, chainLifetime: 1h}", f.URL)
	f.want(hop, "close", "chain_ended")
	f.Apply("{kind: Gateway, name: default, url: %q, chainLifetime: 24h}", f.URL)
	f.Advance(10 * time.Hour)
	f.want(hop, "close", "chain_ended")
}

func TestTheCurrentStateDecides(t *testing.T) {
	f := newFixture(t)
	hop := f.hop("dana", send)
	f.Apply(policy, "later", `when: "operation == 'SendMessage'", effect: deny`)
	f.want(hop, "close", "denied_by_policy")
	f.Apply(policy, "later", `when: "message.text == 'other'", effect: deny`)
	if detail := f.want(hop, "close", "denied_by_policy").GetDetail(); !strings.Contains(detail, "unknown to Authorize") {
		t.Errorf("the detail is %q", detail)
	}
	f.Apply(policy, "later", `when: "message.text == 'hi'", effect: allow`)
	f.want(hop, "delete", "no_matching_policy")
	f.want(hop, "close", "allowed")

	f.Apply(bridge, f.agent+"/moved")
	f.want(hop, "close", "unknown_target")
	f.Apply(strings.Replace(f.Providers(), `subjects: ["*"]`, `subjects: [erik]`, 1))
	f.want(hop, "close", "provider_mismatch")
}

func TestNoSkillIsAllowedWhileNoControllerAnswers(t *testing.T) {
	f := newFixtureWith(t, rig.Options{Replica: dataplane.Config{Wait: 2 * time.Second}})
	hop := f.hop("dana", send)
	f.want(hop, "close", "allowed")
	f.StopController()
	if response, err := f.ask(hop, "close"); connect.CodeOf(err) != connect.CodeUnavailable {
		t.Fatalf("got %v, %v", response, err)
	}
	f.StartController()
	rig.Eventually(t, "an allow", func() bool {
		response, _ := f.ask(hop, "close")
		return response.GetOutcome() == receipt.Allow
	})
}

func TestARequestThatCannotBeDecodedHasAReceipt(t *testing.T) {
	f := newFixture(t)
	for procedure, authorization := range map[string]string{
		waybillv1connect.DecisionServiceAuthorizeProcedure:  f.hop("dana", send).authorization,
		waybillv1connect.GrantServiceRequestAccessProcedure: "Bearer " + f.PersonToken("dana"),
	} {
		for _, sent := range [][2]string{
			{"application/json", "{"},
			{"application/json", strings.Repeat(" ", 257<<10)},
			{"application/grpc-web", "\x00\x00\x00\x00\x01\xff"},
			{"text/plain", "close"},
		} {
			request, _ := http.NewRequest(http.MethodPost, f.URL+procedure, strings.NewReader(sent[1]))
			request.Header = http.Header{"Authorization": {authorization}, "Content-Type": {sent[0]}}
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				t.Fatal(err)
			}
			_ = response.Body.Close()
			r := f.LastReceipt()
			if r.GetId() != response.Header.Get(receipt.IDHeader) || r.GetReason() != "malformed_request" ||
				r.GetOperation() != path.Base(procedure) || r.GetCredentialHash() == "" {
				t.Errorf("%s as %s got %v, and the last receipt is %v", procedure, sent[0], response.Header, r)
			}
		}
	}
}
