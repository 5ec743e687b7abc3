package a2a_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	a2agrpc "github.com/a2aproject/a2a-go/v2/a2agrpc/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/waybill-gateway/waybill/dataplane/a2a"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/rig"
)

// A fixture is a gateway whose bridge "ops" lets responders call the agent "echo".
type fixture struct {
	*rig.Rig
	t     *testing.T
	ctx   context.Context
	agent *agent
	// base is the agent's public URL, and token a responder's.
	base, token string
}

// TestMain runs more tests at once than there are cores, since they mostly wait.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "12")
	m.Run()
}

const (
	hooks       = `pushUrls: ["https://hooks.example.com/team/*"]`
	allowPolicy = `{kind: Policy, name: responders, effect: allow, subject: {provider: corp, groups: [responders]}, actor: {any: true},
  target: {accessType: agent, bridge: ops, names: ["*"]}, %s}`
)

func setUp(t *testing.T, options ...rig.Options) *fixture {
	t.Parallel()
	f := &fixture{Rig: rig.New(t, options...), t: t, agent: startAgent(t, (*httptest.Server).Start)}
	ctx, cancel := context.WithTimeout(context.Background(), 2*rig.Patience)
	t.Cleanup(cancel)
	f.ctx, f.base, f.token = ctx, f.URL+"/a2a/ops/agents/echo", f.PersonToken("dana", "responders")
	f.bridge(hooks)
	f.Apply(allowPolicy, "")
	return f
}

// bridge applies the bridge with further settings.
func (f *fixture) bridge(settings string, args ...any) {
	f.t.Helper()
	f.Apply(`{kind: Bridge, name: ops, gateway: default, agentHost: %q, %s}`, f.agent.URL, fmt.Sprintf(settings, args...))
}

func (f *fixture) delegation(actor string) sdk.AgentExtension {
	return sdk.AgentExtension{URI: a2a.DelegationExtension, Required: true, Params: map[string]any{
		"actor_identity": map[string]any{"iss": f.Agents.URL(), "sub": actor},
	}}
}

var dialects = map[string]a2aclient.FactoryOption{
	"1.0 JSON-RPC":  a2aclient.WithJSONRPCTransport(nil),
	"1.0 HTTP+JSON": a2aclient.WithRESTTransport(nil),
	"1.0 gRPC":      a2agrpc.WithGRPCTransport(grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()),
	"0.3 JSON-RPC":  a2av0.WithJSONRPCTransport(a2av0.JSONRPCTransportConfig{}),
	"0.3 HTTP+JSON": a2av0.WithRESTTransport(a2av0.RESTTransportConfig{}),
}

// inEveryDialect runs a test with each binding and version, on a gateway of two replicas.
func inEveryDialect(t *testing.T, test func(f *fixture, dialect string)) {
	t.Parallel()
	for dialect := range dialects {
		t.Run(dialect, func(t *testing.T) { test(setUp(t, rig.Options{Replicas: 2}), dialect) })
	}
}

// bearer is a credentials service that has one token, for the card's scheme.
type bearer string

func (b bearer) Get(context.Context, a2aclient.SessionID, sdk.SecuritySchemeName) (a2aclient.AuthCredential, error) {
	return a2aclient.AuthCredential(b), nil
}

// client discovers the agent as a stock client does, and follows its card.
func (f *fixture) client(dialect, token string) *a2aclient.Client {
	f.t.Helper()
	f.ctx = a2aclient.AttachSessionID(f.ctx, "test")
	card := must.Get(agentcard.DefaultResolver.Resolve(f.ctx, f.base))
	client := must.Get(a2aclient.NewFromCard(f.ctx, card, a2aclient.WithDefaultsDisabled(), dialects[dialect],
		a2aclient.WithCallInterceptors(&a2aclient.AuthInterceptor{Service: bearer(token)})))
	f.t.Cleanup(func() { _ = client.Destroy() })
	return client
}

func say(text string, changes ...func(*sdk.Message)) *sdk.SendMessageRequest {
	message := sdk.NewMessage(sdk.MessageRoleUser, sdk.NewTextPart(text))
	for _, change := range changes {
		change(message)
	}
	return &sdk.SendMessageRequest{Message: message}
}

func (f *fixture) send(client *a2aclient.Client, request *sdk.SendMessageRequest) *sdk.Task {
	f.t.Helper()
	return must.Get(client.SendMessage(f.ctx, request)).(*sdk.Task)
}

// wantReceipt checks the newest receipt.
func (f *fixture) wantReceipt(operation string, reason receipt.Reason) *waybillv1.Receipt {
	f.t.Helper()
	r := f.LastReceipt()
	if r.GetOperation() != operation || r.GetReason() != string(reason) || (r.GetOutcome() == receipt.Allow) != (reason == receipt.Allowed) {
		f.t.Errorf("the receipt is %s %s: %s (%s); want %s: %s", r.GetOutcome(), r.GetOperation(), r.GetReason(), r.GetDetail(), operation, reason)
	}
	return r
}

// A response is read whole.
type response struct {
	*http.Response
	text string
}

func (r response) receiptID() string { return r.Header.Get(receipt.IDHeader) }

// open sends a responder's 1.0 request below the agent's URL. headers are names and
// values in turn, and an empty value leaves a header out.
func (f *fixture) open(method, path, body string, headers ...string) *http.Response {
	f.t.Helper()
	request := must.Get(http.NewRequestWithContext(f.ctx, method, f.base+path, strings.NewReader(body)))
	headers = append([]string{"Authorization", "Bearer " + f.token, "Content-Type", "application/json", "A2A-Version", "1.0"}, headers...)
	for i := 0; i < len(headers); i += 2 {
		if request.Header.Set(headers[i], headers[i+1]); headers[i+1] == "" {
			request.Header.Del(headers[i])
		}
	}
	opened := must.Get(http.DefaultClient.Do(request))
	f.t.Cleanup(func() { _ = opened.Body.Close() })
	return opened
}

func (f *fixture) do(method, path, body string, headers ...string) response {
	f.t.Helper()
	opened := f.open(method, path, body, headers...)
	return response{opened, string(must.Get(io.ReadAll(opened.Body)))}
}

func rpc(method, params string) string {
	return `{"jsonrpc":"2.0","id":7,"method":"` + method + `","params":` + params + `}`
}

// message returns the parameters of a send, with more members in its message.
func message(text, more string) string {
	return `{"message":{"messageId":"m1","role":"ROLE_USER","parts":[{"text":"` + text + `"}]` + more + `}}`
}

func (f *fixture) hello(headers ...string) response {
	f.t.Helper()
	return f.do("POST", "", rpc("SendMessage", message("hello", "")), headers...)
}

func (f *fixture) wantText(got string, wants ...string) {
	f.t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			f.t.Errorf("%.2000s\nlacks %s", got, want)
		}
	}
}

func (f *fixture) wantNoText(got string, unwanted ...string) {
	f.t.Helper()
	for _, text := range unwanted {
		if strings.Contains(got, text) {
			f.t.Errorf("%.2000s\nholds %s", got, text)
		}
	}
}

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func reply(status int, contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}
