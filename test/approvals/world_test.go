// Package approvals tests reviews, grants and observing policies on a whole gateway.
package approvals

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"connectrpc.com/connect/v2"

	"github.com/waybill-gateway/waybill/dataplane/a2a"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/evidence"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

const (
	anyone  = `subject: {any: true}, actor: {any: true}`
	leads   = `approvers: {provider: corp, groups: [leads]}`
	tickets = `target: {accessType: tool, server: tickets, names: ["*"]}`
	agents  = `target: {accessType: agent, bridge: ops, names: ["*"]}`
)

// A world is two replicas in front of the MCP server "tickets" and the guarded
// agent "incident", which anyone is allowed to call.
type world struct {
	*rig.Rig
	t    *testing.T
	dana string
	// ran counts the calls that reached an upstream, and last is the headers of the newest.
	ran  atomic.Int64
	last atomic.Pointer[http.Header]
}

func newWorld(t *testing.T, options ...rig.Options) *world {
	t.Parallel()
	w := &world{t: t}
	upstream := httptest.NewServer(http.HandlerFunc(w.serve))
	t.Cleanup(upstream.Close)
	settings := append(options, rig.Options{})[0]
	settings.Replicas, settings.Peer = 2, true
	w.Rig = rig.New(t, settings)
	w.Apply(`
{kind: McpServer, name: tickets, gateway: default, url: "%[1]s/mcp", facts: [{names: ["*"], action: arguments.op, resource: "'incident/' + string(arguments.id)"}]}
---
{kind: Bridge, name: ops, gateway: default, agentHost: %[1]q, agents: [{name: incident, guarded: true}]}
---
{kind: Policy, name: tools, effect: allow, %[2]s, %[3]s}
---
{kind: Policy, name: agents, effect: allow, %[2]s, %[4]s}`, upstream.URL, anyone, tickets, agents)
	w.dana = w.PersonToken("dana", "leads")
	t.Cleanup(w.audit)
	return w
}

func (w *world) serve(reply http.ResponseWriter, request *http.Request) {
	reply.Header().Set("Content-Type", "application/json")
	if request.Method == http.MethodGet {
		fmt.Fprintf(reply, `{"name":"incident","description":"","version":"1","skills":[],"defaultInputModes":[],"defaultOutputModes":[],
			"supportedInterfaces":[{"url":"http://%s/incident","protocolBinding":"JSONRPC","protocolVersion":"1.0"}],
			"capabilities":{"extensions":[{"uri":%q}]}}`, request.Host, a2a.GuardExtension)
		return
	}
	w.ran.Add(1)
	w.last.Store(&request.Header)
	result := `{"content":[]}`
	switch body, _ := io.ReadAll(request.Body); {
	case request.URL.Path != "/mcp":
		result = `{"message":{"messageId":"r","role":"ROLE_AGENT","parts":[{"text":"done"}]}}`
	case bytes.Contains(body, []byte("asTask")):
		result = `{"resultType":"task","taskId":"t1"}`
	case bytes.Contains(body, []byte("stateless")) && !bytes.Contains(body, []byte("inputResponses")):
		result = `{"resultType":"input_required","inputRequests":{}}`
	case bytes.Contains(body, []byte("forever")), bytes.Contains(body, []byte("confirm")) && !bytes.Contains(body, []byte("requestState")):
		result = `{"resultType":"input_required","requestState":"s"}`
	}
	fmt.Fprintf(reply, `{"jsonrpc":"2.0","id":1,"result":%s}`, result)
}

// audit holds every test's log to an offline verifier, which decides each call again.
func (w *world) audit() {
	ctx, bundle := context.Background(), new(bytes.Buffer)
	exported, err := evidence.Export(ctx, api.NewLogServiceClient(apiclient.At(w.Admin, w.ControllerURL)), &waybillv1.ReadLogRequest{}, bundle, evidence.Options{})
	w.must(err)
	report, err := evidence.VerifyBundle(ctx, bundle, evidence.Options{Key: exported.Key})
	w.must(err)
	w.must(report.Decisions.FirstContradiction)
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) want(what string, got, want any) {
	w.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// review applies a review of the tools, with more members of its `review`.
func (w *world) review(name, members string) {
	w.t.Helper()
	w.Apply(`{kind: Policy, name: %s, effect: review, %s, %s, review: {%s, %s}}`, name, anyone, tickets, leads, members)
}

type reply struct {
	receiptID string
	Error     struct {
		Message string
		Data    json.RawMessage
	}
}

func (w *world) post(token, path, body string, headers ...string) (got reply) {
	request, _ := http.NewRequestWithContext(w.t.Context(), http.MethodPost, w.URL+path, strings.NewReader(body))
	for _, header := range append(headers, "Authorization: Bearer "+token, "Content-Type: application/json", "Accept: application/json, text/event-stream") {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		w.t.Error(err)
		return got
	}
	defer response.Body.Close()
	_ = json.NewDecoder(response.Body).Decode(&got)
	got.receiptID = response.Header.Get(receipt.IDHeader)
	return got
}

// call calls the tool "close" in the stateless revision, with more members of its params.
func (w *world) call(token, arguments string, more ...string) reply {
	params := append([]string{`"name":"close"`, `"arguments":` + arguments, `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}`}, more...)
	return w.post(token, "/mcp/tickets", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{`+strings.Join(params, ",")+`}}`,
		"Mcp-Protocol-Version: 2026-07-28", "Mcp-Method: tools/call", "Mcp-Name: close")
}

func (w *world) send(token string) reply {
	return w.post(token, "/a2a/ops/agents/incident",
		`{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"messageId":"m","role":"ROLE_USER","parts":[{"text":"hi"}]}}}`, "A2A-Version: 1.0")
}

func (w *world) expect(want receipt.Reason, got reply) *waybillv1.Receipt {
	w.t.Helper()
	recorded := w.Decision(got.receiptID).GetReceipt()
	if recorded.GetReason() != string(want) || (got.Error.Message == "") != (want == receipt.Allowed) {
		w.t.Fatalf("want %s, got %q and the receipt %v", want, got.Error.Message, recorded)
	}
	return recorded
}

// held returns the request that a reply names, as its receipt does.
func (w *world) held(got reply) string {
	w.t.Helper()
	ids := w.expect(receipt.ReviewRequired, got).GetRequestIds()
	if len(ids) == 0 || !strings.Contains(got.Error.Message, ids[0]) || !bytes.Contains(got.Error.Data, []byte(`"requestId":"`+ids[0])) {
		w.t.Fatalf("the receipt names %v, and the reply is %s %s", ids, got.Error.Message, got.Error.Data)
	}
	return ids[0]
}

// as returns a client for a credential, or for admin.token if that is empty.
func (w *world) as(credential string) api.ApprovalServiceClient {
	if credential == "" {
		return api.NewApprovalServiceClient(apiclient.At(w.Admin, w.ControllerURL))
	}
	return api.NewApprovalServiceClient(apiclient.At(w.SignedIn(credential), w.ControllerURL))
}

func (w *world) answer(credential, id, answer string) error {
	_, err := w.as(credential).AnswerAccessRequest(w.t.Context(), &waybillv1.AnswerAccessRequestRequest{Id: id, Answer: answer})
	return err
}

func (w *world) approve(id string) string {
	w.t.Helper()
	w.must(w.answer(w.AdminJWT("lee", "leads"), id, "approved"))
	return id
}

func (w *world) request(id string) *waybillv1.AccessRequest {
	w.t.Helper()
	found, err := w.as("").GetAccessRequest(w.t.Context(), &waybillv1.GetAccessRequestRequest{Id: id})
	w.must(err)
	return found.GetRequest()
}

func (w *world) list(credential, state string) (requests []*waybillv1.AccessRequest) {
	w.t.Helper()
	client := w.as(credential)
	for request := (&waybillv1.ListAccessRequestsRequest{State: state, PageSize: 7}); ; {
		page, err := client.ListAccessRequests(w.t.Context(), request)
		w.must(err)
		requests = append(requests, page.GetRequests()...)
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
			return requests
		}
	}
}

func bearing(token string) connect.ClientInterceptor {
	return func(next connect.ClientFunc) connect.ClientFunc {
		return func(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
			call, _ := connect.CallInfoForClientContext(ctx)
			call.RequestHeader().Set("Authorization", "Bearer "+token)
			return next(ctx, spec)
		}
	}
}

// authorize asks as the guard of the hop that an upstream saw last.
func (w *world) authorize(skill, resource string) *waybillv1.AuthorizeResponse {
	w.t.Helper()
	header := *w.last.Load()
	client := api.NewDecisionServiceClient(apiclient.At(http.DefaultClient, w.URL, bearing(strings.TrimPrefix(header.Get("Authorization"), "Bearer "))))
	answer, err := client.Authorize(w.t.Context(), &waybillv1.AuthorizeRequest{Receipt: header.Get(receipt.ProofHeader), Skill: skill, Resource: resource})
	w.must(err)
	return answer
}
