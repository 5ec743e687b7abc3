package mcp_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/waybill-gateway/waybill/dataplane"
	"github.com/waybill-gateway/waybill/dataplane/sse"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

const (
	stateless = "2026-07-28"

	// People reach all on the server "notes" whose name does not hold "private".
	policies = `
{kind: Policy, name: tools, subject: {principalKind: person}, actor: {any: true}, target: {accessType: tool, server: notes, names: ["*"]}, effect: allow}
---
{kind: Policy, name: prompts, subject: {principalKind: person}, actor: {any: true}, target: {accessType: prompt, server: notes, names: [public]}, effect: allow}
---
{kind: Policy, name: resources, subject: {principalKind: person}, actor: {any: true}, target: {accessType: resource, server: notes, names: ["note://*"]}, effect: allow}
---
{kind: Policy, name: private-tools, subject: {any: true}, actor: {any: true}, target: {accessType: tool, names: ["private*"]}, effect: deny}
---
{kind: Policy, name: private-resources, subject: {any: true}, actor: {any: true}, target: {accessType: resource, names: ["note://private*"]}, effect: deny}
`
	shutOut = `
{kind: Policy, name: no-tools, subject: {any: true}, actor: {any: true}, target: {accessType: tool}, effect: deny}
---
{kind: Policy, name: no-prompts, subject: {any: true}, actor: {any: true}, target: {accessType: prompt}, effect: deny}
---
{kind: Policy, name: no-resources, subject: {any: true}, actor: {any: true}, target: {accessType: resource}, effect: deny}
`
)

// A fixture is two replicas, taken in turn, in front of the server "notes".
type fixture struct {
	*testing.T
	rig      *rig.Rig
	url      string
	upstream *httptest.Server
	// dana and eli are gateway tokens of two people with the same access.
	dana, eli string

	mu       sync.Mutex
	handler  http.Handler
	received []received
}

type received struct {
	*http.Request
	body string
}

func start(t *testing.T, handler http.Handler, config ...dataplane.Config) *fixture {
	t.Parallel()
	f := &fixture{T: t, handler: handler}
	f.upstream = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		f.mu.Lock()
		f.received = append(f.received, received{r.Clone(context.Background()), string(body)})
		handler := f.handler
		f.mu.Unlock()
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(f.upstream.Close)
	f.rig = rig.New(t, rig.Options{Replicas: 2, Replica: append(config, dataplane.Config{})[0]})
	f.rig.Apply(f.server("") + "---" + policies)
	f.url, f.dana, f.eli = f.rig.URL+"/mcp/notes", f.rig.PersonToken("dana"), f.rig.PersonToken("eli")
	return f
}

// server returns the server's resource, with more of its fields.
func (f *fixture) server(fields string) string {
	return fmt.Sprintf("{kind: McpServer, name: notes, gateway: default, url: %q, %s}\n", f.upstream.URL+"/rpc", fields)
}

func (f *fixture) serve(handler http.HandlerFunc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.handler = handler
}

// dispatched returns the requests that reached the upstream since it was last called.
func (f *fixture) dispatched() []received {
	f.mu.Lock()
	defer f.mu.Unlock()
	requests := f.received
	f.received = nil
	return requests
}

func answer(result string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, response(result))
	}
}

// events answers with a stream of this text. With stay, it then stays open.
func events(text string, stay bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", sse.ContentType)
		_ = sse.Flush(w, []byte(text))
		if stay {
			<-r.Context().Done()
		}
	}
}

func request(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":7,"method":%q,"params":%s}`, method, params)
}

func response(result string) string { return `{"jsonrpc":"2.0","id":7,"result":` + result + `}` }

func notification(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":%q,"params":%s}`, method, params)
}

func data(message string) string { return "data: " + message + "\n\n" }

var callEcho = request("tools/call", `{"name":"echo","arguments":{"text":"hi"}}`)

type reply struct {
	*http.Response
	f      *fixture
	stream *sse.Reader
	body   string
	Error  struct {
		Code    int
		Message string
		Data    map[string]any
	}
	ID json.RawMessage
}

// open sends a request with headers given as "Name: value", and leaves the reply unread.
func (f *fixture) open(method, token, body string, headers ...string) *reply {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.Context(), rig.Patience)
	f.Cleanup(cancel)
	r, _ := http.NewRequestWithContext(ctx, method, f.url, strings.NewReader(body))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	for name, value := range map[string]string{"Content-Type": "application/json", "Accept": "application/json, text/event-stream"} {
		if r.Header[name] == nil {
			r.Header.Set(name, value)
		}
	}
	if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	got, err := http.DefaultClient.Do(r)
	if err != nil {
		f.Fatal(err)
	}
	return &reply{Response: got, f: f, stream: sse.NewReader(got.Body, 1<<20)}
}

func (f *fixture) send(method, token, body string, headers ...string) *reply {
	f.Helper()
	r := f.open(method, token, body, headers...)
	text, err := io.ReadAll(r.Body)
	if err != nil {
		f.Fatal(err)
	}
	r.body, r.stream = string(text), sse.NewReader(bytes.NewReader(text), 1<<20)
	_ = json.Unmarshal(text, r)
	return r
}

func (f *fixture) post(token, body string, headers ...string) *reply {
	f.Helper()
	return f.send(http.MethodPost, token, body, headers...)
}

func (r *reply) next() sse.Event {
	r.f.Helper()
	event, err := r.stream.Next()
	if err != nil {
		r.f.Fatalf("no event: %v", err)
	}
	return event
}

func (r *reply) wantEnd() {
	r.f.Helper()
	if event, err := r.stream.Next(); !errors.Is(err, io.EOF) {
		r.f.Errorf("got %q and %v, want the end of the stream", event.Encode(), err)
	}
}

func (r *reply) receipt() *waybillv1.Receipt {
	r.f.Helper()
	return r.f.rig.Decision(r.Header.Get(receipt.IDHeader)).GetReceipt()
}

func (r *reply) result() *waybillv1.Result {
	r.f.Helper()
	return r.f.rig.Result(r.Header.Get(receipt.IDHeader))
}

// wantAllowed checks that the request has an allow and was sent once, and returns what was sent.
func (r *reply) wantAllowed() received {
	r.f.Helper()
	sent := r.f.dispatched()
	if got := r.receipt(); got.GetOutcome() != receipt.Allow || len(sent) != 1 {
		r.f.Fatalf("%d dispatches, and the receipt says %s: %s", len(sent), got.GetReason(), got.GetDetail())
	}
	return sent[0]
}

// wantRefused checks the reply, its receipt, and that nothing was sent.
func (r *reply) wantRefused(status, code int, reason receipt.Reason) {
	r.f.Helper()
	got := r.receipt()
	if r.StatusCode != status || r.Error.Code != code || !strings.Contains(r.body, string(reason)) || !strings.Contains(r.body, got.GetId()) {
		r.f.Errorf("got %d %s, want %d with code %d, %s and the receipt's id", r.StatusCode, r.body, status, code, reason)
	}
	if got.GetOutcome() != receipt.Deny || got.GetReason() != string(reason) {
		r.f.Errorf("the receipt says %s, %s; want a denial for %s", got.GetOutcome(), got.GetReason(), reason)
	}
	if sent := r.f.dispatched(); len(sent) > 0 {
		r.f.Errorf("the upstream received %s", sent[0].body)
	}
}

// summary returns what a receipt decided, on one line.
func summary(r *waybillv1.Receipt) string {
	return strings.Join(strings.Fields(fmt.Sprintln(r.GetOperation(), r.GetTarget().GetAccessType(), r.GetTarget().GetName(), r.GetBasis(), r.GetReason())), " ")
}

func want[T comparable](t testing.TB, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s: got %v, want %v", what, got, wanted)
	}
}

func wantIn(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in %q", part, text)
		}
	}
}
