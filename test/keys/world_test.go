// Package keys tests key rotation, replica tokens and the walls between gateways,
// on a whole gateway whose upstreams run the real guard.
package keys

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/waybill-gateway/waybill/dataplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/receipt"
	waybill "github.com/waybill-gateway/waybill/sdk/go"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/rig"
)

// A world is a gateway with the agent ops/triage and the MCP server tickets.
type world struct {
	*rig.Rig
	t      *testing.T
	keys   api.KeyServiceClient
	tokens api.ReplicaTokenServiceClient
	host   *httptest.Server

	// guard stands before the agent. It fetches keys only while thawed is set, so
	// that what it has cached is all that it knows.
	guard  *waybill.Guard
	thawed atomic.Bool
	// last is the last call that the guard let in.
	last atomic.Pointer[call]
	// mcpStatus is what the MCP server answers with.
	mcpStatus atomic.Int64
}

type call struct {
	hop                               *waybill.Hop
	sessionToken, proof, subjectToken string
}

func newWorld(t *testing.T, options ...rig.Options) *world {
	t.Parallel()
	w := &world{t: t}
	w.host = httptest.NewServer(http.HandlerFunc(w.serveUpstream))
	t.Cleanup(w.host.Close)
	w.Rig = rig.New(t, options...)
	w.keys, w.tokens = api.NewKeyServiceClient(apiclient.At(w.Admin, w.ControllerURL)), api.NewReplicaTokenServiceClient(apiclient.At(w.Admin, w.ControllerURL))
	w.guard = must.Get(waybill.NewGuard(waybill.GuardConfig{GatewayURL: w.URL, Audience: w.host.URL + "/triage", Now: w.Now, HTTPClient: &http.Client{Transport: w}}))
	w.thawed.Store(true)
	w.mcpStatus.Store(http.StatusOK)
	w.Apply(`
{kind: Bridge, name: ops, gateway: default, agentHost: %q}
---
{kind: McpServer, name: tickets, gateway: default, url: "%[1]s/mcp"}
---
{kind: Policy, name: agents, effect: allow, delegateFor: 12h, subject: {any: true}, actor: {any: true}, target: {accessType: agent, bridge: ops, names: ["*"]}}
---
{kind: Policy, name: tools, effect: allow, subject: {any: true}, actor: {any: true}, target: {accessType: tool, server: tickets, names: ["*"]}}`, w.host.URL)
	return w
}

// RoundTrip is the guard's way to the gateway.
func (w *world) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet && !w.thawed.Load() {
		return nil, fmt.Errorf("the guard may not fetch %s", request.URL.Path)
	}
	return http.DefaultTransport.RoundTrip(request)
}

func (w *world) serveUpstream(reply http.ResponseWriter, request *http.Request) {
	reply.Header().Set("Content-Type", "application/json")
	switch request.URL.Path {
	case "/triage/.well-known/agent-card.json":
		fmt.Fprintf(reply, `{"name":"triage","description":"","version":"1","skills":[],"defaultInputModes":[],"defaultOutputModes":[],
			"supportedInterfaces":[{"url":%q,"protocolBinding":"JSONRPC","protocolVersion":"1.0"}],
			"capabilities":{"streaming":true,"extensions":[{"uri":"https://api.p0.app/agentic/a2a/extensions/subject-delegation/v1",
			"params":{"actor_identity":{"iss":%q,"sub":"triage"}}}]}}`, w.host.URL+"/triage", w.Agents.URL())
	case "/mcp":
		reply.Header().Set("Mcp-Session-Id", "session-1")
		reply.WriteHeader(int(w.mcpStatus.Load()))
		fmt.Fprint(reply, `{"jsonrpc":"2.0","id":1,"result":{"tools":[],"nextCursor":"page-2"}}`)
	default:
		sent := &call{sessionToken: strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer "), proof: request.Header.Get(receipt.ProofHeader)}
		w.guard.Handler(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
			w.serveAgent(reply, request, sent)
		})).ServeHTTP(reply, request)
	}
}

func (w *world) serveAgent(reply http.ResponseWriter, request *http.Request, sent *call) {
	var body struct {
		Method string
		Params struct {
			Message struct{ Metadata map[string]string }
		}
	}
	_ = json.NewDecoder(request.Body).Decode(&body)
	sent.hop, _ = waybill.HopFrom(request.Context())
	sent.subjectToken = body.Params.Message.Metadata["subject_token"]
	w.last.Store(sent)
	task := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"result":{"task":{"id":%q,"contextId":%q,"status":{"state":"TASK_STATE_WORKING"}}}}`, rand.Text(), rand.Text())
	if body.Method != "SendStreamingMessage" {
		fmt.Fprint(reply, task)
		return
	}
	reply.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(reply, "data: %s\n\n", task)
	reply.(http.Flusher).Flush()
	<-request.Context().Done()
}

func (w *world) post(url, token, body string, header ...string) (*http.Response, error) {
	request := must.Get(http.NewRequestWithContext(w.t.Context(), http.MethodPost, url, strings.NewReader(body)))
	header = append(header, "Content-Type", "application/json", "Authorization", "Bearer "+token)
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	return http.DefaultClient.Do(request)
}

func messageBody(method string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{"message":{"messageId":"m1","role":"ROLE_USER","parts":[{"text":"hello"}]}}}`, method)
}

func (w *world) message(gatewayURL, token, method string) *http.Response {
	return must.Get(w.post(gatewayURL+"/a2a/ops/agents/triage", token, messageBody(method), "A2A-Version", "1.0"))
}

// read returns the rest of a reply.
func read(response *http.Response) string {
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return string(text)
}

// expect checks a reply and its receipt, and returns its body.
func (w *world) expect(want receipt.Reason, response *http.Response) string {
	w.t.Helper()
	body, id := read(response), response.Header.Get(receipt.IDHeader)
	if refused := response.StatusCode != http.StatusOK || strings.Contains(body, `"error"`); id == "" || refused == (want == receipt.Allowed) {
		w.t.Fatalf("want %s, got %d %s", want, response.StatusCode, body)
	}
	if recorded := w.Decision(id).GetReceipt(); recorded.GetReason() != string(want) {
		w.t.Fatalf("want %s, got the receipt %v", want, recorded)
	}
	return body
}

// send calls the agent, and returns what got past its guard.
func (w *world) send(token string) *call {
	w.t.Helper()
	w.expect(receipt.Allowed, w.message(w.URL, token, "SendMessage"))
	return w.last.Load()
}

func (c *call) authorize() error {
	return waybill.Authorize(waybill.WithHop(context.Background(), c.hop), "read", "", "")
}

// A listing is a place in an MCP server's list, in a session.
type listing struct{ session, cursor string }

func (w *world) listTools(token string, from listing) *http.Response {
	header := []string{"Accept", "application/json, text/event-stream", "Mcp-Protocol-Version", "2025-06-18"}
	if from.session != "" {
		header = append(header, "Mcp-Session-Id", from.session)
	}
	return must.Get(w.post(w.URL+"/mcp/tickets", token, fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"cursor":%q}}`, from.cursor), header...))
}

func (w *world) firstPage(token string) listing {
	w.t.Helper()
	var page struct{ Result struct{ NextCursor string } }
	response := w.listTools(token, listing{})
	must.Do(json.Unmarshal([]byte(w.expect(receipt.Allowed, response)), &page))
	next := listing{response.Header.Get("Mcp-Session-Id"), page.Result.NextCursor}
	if next.session == "" || next.cursor == "" {
		w.t.Fatalf("the first page leads to %+v", next)
	}
	return next
}

func get(url string) (status int, body string) {
	response := must.Get(http.Get(url))
	return response.StatusCode, read(response)
}

// published returns the ids in a JWKS of the gateway's.
func (w *world) published(path string) (ids []string) {
	var set jose.JSONWebKeySet
	_, body := get(w.URL + path)
	must.Do(json.Unmarshal([]byte(body), &set))
	for _, key := range set.Keys {
		if ids = append(ids, key.KeyID); !key.IsPublic() {
			w.t.Fatal("a private key is published")
		}
	}
	return ids
}

func signer(token string) string {
	return must.Get(jose.ParseSignedCompact(token, []jose.SignatureAlgorithm{jose.ES256})).Signatures[0].Header.KeyID
}

// A replica is one more, with a token and an address of its own.
type replica struct{ url, tokenFile string }

// newToken makes a replica token, and returns the file that holds it.
func (w *world) newToken(gateway, name string) string {
	made := must.Get(w.tokens.CreateReplicaToken(w.t.Context(), &waybillv1.CreateReplicaTokenRequest{Gateway: gateway, Name: name}))
	file := filepath.Join(w.t.TempDir(), "token")
	must.Do(os.WriteFile(file, []byte(made.GetToken()), 0o600))
	return file
}

func (w *world) startReplica(gateway, tokenName string) replica {
	file := w.newToken(gateway, tokenName)
	logs := must.Get(os.Create(file + ".log"))
	started := must.Get(dataplane.Start(dataplane.Config{ControllerURL: w.ControllerURL, TokenFile: file, Name: tokenName, Logger: slog.New(slog.NewTextHandler(logs, nil)), Now: w.Now}))
	server := httptest.NewServer(started)
	w.t.Cleanup(func() {
		started.Drain()
		server.Close()
		started.Close()
		_ = logs.Close()
	})
	r := replica{server.URL, file}
	w.awaitReadiness(r, http.StatusOK, "ok")
	return r
}

func (w *world) awaitReadiness(r replica, wantStatus int, wantText string) {
	w.t.Helper()
	rig.Eventually(w.t, fmt.Sprintf("/readyz to answer %d with %q", wantStatus, wantText), func() bool {
		status, body := get(r.url + "/readyz")
		return status == wantStatus && strings.Contains(body, wantText)
	})
}

// changes returns what the log says was done to a kind, newest first.
func (w *world) changes(kind string) (lines []string) {
	for _, entry := range w.Changes() {
		for _, changed := range entry.GetChange().GetResources() {
			if changed.GetRef().GetKind() == kind {
				lines = append(lines, fmt.Sprint(entry.GetChange().GetAuthor(), " ", changed.GetAction(), " ", changed.GetRef().GetName()))
			}
		}
	}
	return lines
}
