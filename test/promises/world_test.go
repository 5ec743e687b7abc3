// Package promises holds the tests that fail if the mechanism behind one of
// Waybill's six promises is taken out. They speak plain HTTP to a whole gateway.
package promises

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

const allowAll = `{kind: Policy, name: all, effect: allow, subject: {any: true}, actor: {any: true}, target: {accessType: agent, bridge: ops, names: ["*"]}}`

// A world is a gateway with the bridge "ops", behind which every name is an agent
// that asks to be delegated to under that name.
type world struct {
	*rig.Rig
	t    *testing.T
	host *httptest.Server
	// account comes before an agent's name in its subject.
	account string
	// onCall, if set, runs in the agent. It may answer in the agent's place.
	onCall atomic.Pointer[func(http.ResponseWriter, *http.Request, dispatched) bool]

	mu   sync.Mutex
	seen []dispatched
}

// dispatched is a request as an agent saw it.
type dispatched struct {
	header http.Header
	body   []byte
}

func (d dispatched) sessionToken() string {
	return strings.TrimPrefix(d.header.Get("Authorization"), "Bearer ")
}

func (d dispatched) subjectToken() string {
	var request struct {
		Params struct {
			Message struct{ Metadata map[string]any }
		}
	}
	_ = json.Unmarshal(d.body, &request)
	token, _ := request.Params.Message.Metadata["subject_token"].(string)
	return token
}

func newWorld(t *testing.T, options ...rig.Options) *world {
	w := &world{t: t}
	w.host = httptest.NewServer(http.HandlerFunc(w.serveAgent))
	t.Cleanup(w.host.Close)
	settings := append(options, rig.Options{})[0]
	// On PostgreSQL, changes are made at one controller and calls recorded at another.
	settings.Peer = true
	w.Rig = rig.New(t, settings)
	w.Apply("{kind: Bridge, name: ops, gateway: default, agentHost: %q}\n---\n%s", w.host.URL, allowAll)
	return w
}

func (w *world) serveAgent(reply http.ResponseWriter, request *http.Request) {
	name, rest, _ := strings.Cut(request.URL.Path[1:], "/")
	reply.Header().Set("Content-Type", "application/json")
	if rest == ".well-known/agent-card.json" {
		fmt.Fprintf(reply, `{"name":%q,"description":"","version":"1","skills":[],"defaultInputModes":[],"defaultOutputModes":[],
			"supportedInterfaces":[{"url":%q,"protocolBinding":"JSONRPC","protocolVersion":"1.0"}],
			"capabilities":{"streaming":true,"extensions":[{"uri":"https://api.p0.app/agentic/a2a/extensions/subject-delegation/v1",
			"params":{"actor_identity":{"iss":%q,"sub":%q}}}]}}`, name, w.host.URL+"/"+name, w.Agents.URL(), w.account+name)
		return
	}
	body, _ := io.ReadAll(request.Body)
	call := dispatched{request.Header, body}
	w.mu.Lock()
	w.seen = append(w.seen, call)
	w.mu.Unlock()
	if onCall := w.onCall.Load(); onCall == nil || !(*onCall)(reply, request, call) {
		_, _ = io.WriteString(reply, taskReply())
	}
}

func taskReply() string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"result":{"task":{"id":%q,"contextId":%q,"status":{"state":"TASK_STATE_WORKING"}}}}`, rand.Text(), rand.Text())
}

func (w *world) inAgent(run func(http.ResponseWriter, *http.Request, dispatched) (answered bool)) {
	w.onCall.Store(&run)
}

func (w *world) calls() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.seen)
}

func (w *world) lastCall() dispatched {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seen[len(w.seen)-1]
}

func message(method, metadata string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{"message":{"messageId":"m1","role":"ROLE_USER","parts":[{"text":"hello"}],"metadata":%s}}}`, method, metadata)
}

var hello = message("SendMessage", "{}")

type reply struct {
	status    int
	header    http.Header
	body      string
	receiptID string
}

func (w *world) open(ctx context.Context, token, agent, body string) (*http.Response, error) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, w.URL+"/a2a/ops/agents/"+agent, strings.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("A2A-Version", "1.0")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return http.DefaultClient.Do(request)
}

func (w *world) post(token, agent, body string) reply {
	w.t.Helper()
	response, err := w.open(w.t.Context(), token, agent, body)
	if err != nil {
		w.t.Error(err)
		return reply{}
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(text), response.Header.Get(receipt.IDHeader)}
}

// expect checks the reply and the receipt of a call, and whether the agent saw it.
func (w *world) expect(want receipt.Reason, token, agent, body string) *waybillv1.Receipt {
	w.t.Helper()
	before := w.calls()
	got := w.post(token, agent, body)
	if got.receiptID == "" {
		w.t.Fatalf("want %s, got a reply with no receipt: %d %s", want, got.status, got.body)
	}
	recorded := w.Decision(got.receiptID).GetReceipt()
	allowed := want == receipt.Allowed
	if recorded.GetReason() != string(want) || (recorded.GetOutcome() == receipt.Allow) != allowed {
		w.t.Fatalf("want %s, got the receipt %v", want, recorded)
	}
	if ran := w.calls() > before; ran != allowed || strings.Contains(got.body, `"error"`) == allowed {
		w.t.Fatalf("%s: the agent ran: %v, and the reply is %d %s", want, ran, got.status, got.body)
	}
	if unauthenticated := want.HTTPStatus() == http.StatusUnauthorized; unauthenticated != (got.status == http.StatusUnauthorized) {
		w.t.Fatalf("%s came with status %d", want, got.status)
	}
	return recorded
}

// delegate calls an agent and returns the subject token that it was given.
func (w *world) delegate(token, agent string) string {
	w.t.Helper()
	w.expect(receipt.Allowed, token, agent, hello)
	return w.lastCall().subjectToken()
}

// hop calls an agent and returns the gateway token with which it carries on.
func (w *world) hop(token, agent string) string {
	w.t.Helper()
	return w.Token(w.delegate(token, agent), w.AgentJWT(w.account+agent))
}

// refuseExchange checks that the token endpoint refuses, and records why.
func (w *world) refuseExchange(want receipt.Reason, code, subjectToken, assertion string) *waybillv1.Receipt {
	w.t.Helper()
	got := w.Exchange(rig.Form(subjectToken, assertion))
	if got.Token != "" || got.Error != code || !strings.HasPrefix(got.Description, string(want)) {
		w.t.Fatalf("want %s with %s, got %+v", code, want, got)
	}
	recorded := w.Decision(got.ReceiptID).GetReceipt()
	if recorded.GetOutcome() != receipt.Deny || recorded.GetReason() != string(want) {
		w.t.Fatalf("want a denial for %s, got the receipt %v", want, recorded)
	}
	return recorded
}

// part decodes a JWT's header (0) or claims (1).
func part(t *testing.T, jwt string, index int) map[string]any {
	t.Helper()
	var members map[string]any
	text, _ := base64.RawURLEncoding.DecodeString(strings.Split(jwt, ".")[index])
	if err := json.Unmarshal(text, &members); err != nil {
		t.Fatal(err)
	}
	return members
}

// A valve sits on the replies of one of the controller's streams.
type valve struct {
	method string
	// onWrite, if set, runs before each write.
	onWrite atomic.Pointer[func()]
}

func (v *valve) wrap(controller http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/"+v.method) {
			w = valveWriter{w, v}
		}
		controller.ServeHTTP(w, r)
	})
}

// shut holds back every reply until the returned function is called.
func (v *valve) shut(t *testing.T) (open func()) {
	opened := make(chan struct{})
	v.onWrite.Store(new(func() { <-opened }))
	open = sync.OnceFunc(func() { close(opened) })
	t.Cleanup(open)
	return open
}

type valveWriter struct {
	http.ResponseWriter
	valve *valve
}

func (w valveWriter) Write(data []byte) (int, error) {
	if onWrite := w.valve.onWrite.Load(); onWrite != nil {
		(*onWrite)()
	}
	return w.ResponseWriter.Write(data)
}

func (w valveWriter) Flush()                      { w.ResponseWriter.(http.Flusher).Flush() }
func (w valveWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
