// Package load tests a gateway that has too much to do, is watched, or is stopping.
package load

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/waybill-gateway/waybill/dataplane"
	"github.com/waybill-gateway/waybill/test/rig"
)

// A world has the MCP servers "quick" and "stuck". Only the second waits for release,
// and both answer the tool "big" with bigBytes, of a length that they do not state.
type world struct {
	*rig.Rig
	t        *testing.T
	registry *prometheus.Registry
	release  func()
	// ran counts the requests that reached a server.
	ran         atomic.Int64
	traceparent atomic.Value
}

const bigBytes = 900 << 10

func newWorld(t *testing.T, config dataplane.Config) *world {
	released := make(chan struct{})
	w := &world{t: t, registry: prometheus.NewRegistry(), release: sync.OnceFunc(func() { close(released) })}
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.traceparent.Store(r.Header.Get("Traceparent"))
		if w.ran.Add(1); r.Method == http.MethodGet {
			reply.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintf(reply, "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/message\",\"params\":{\"data\":%q}}\n\n", strings.Repeat("e", 40<<10))
			reply.(http.Flusher).Flush()
			<-r.Context().Done()
			return
		}
		if r.URL.Path == "/stuck" {
			<-released
		}
		text := ""
		if strings.Contains(string(body), `"big"`) {
			text = strings.Repeat("r", bigBytes)
		}
		reply.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(reply, `{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":%q}]}}`, text)
	}))
	t.Cleanup(server.Close)
	config.Metrics = anyReplica{w.registry}
	w.Rig = rig.New(t, rig.Options{Replica: config})
	t.Cleanup(w.release)
	for _, name := range []string{"quick", "stuck"} {
		w.Apply(`{kind: McpServer, name: %s, gateway: default, url: "%s/%[1]s"}
---
{kind: Policy, name: %[1]s, effect: allow, subject: {any: true}, actor: {any: true}, target: {accessType: tool, server: %[1]s, names: [echo, big]}}`, name, server.URL)
	}
	return w
}

// anyReplica keeps the first replica's metrics when the rig restarts it.
type anyReplica struct{ *prometheus.Registry }

func (r anyReplica) MustRegister(collectors ...prometheus.Collector) {
	for _, collector := range collectors {
		_ = r.Register(collector)
	}
}

func (r anyReplica) Register(collector prometheus.Collector) error {
	_ = r.Registry.Register(collector)
	return nil
}

func toolCall(name string, bytes int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":{"text":%q}}}`, name, strings.Repeat("q", bytes))
}

var echo = toolCall("echo", 0)

type reply struct {
	status int
	header http.Header
	body   string
}

func (w *world) request(token, method, path string, body io.Reader) *http.Request {
	request, _ := http.NewRequestWithContext(w.t.Context(), method, w.URL+path, body)
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	return request
}

func (w *world) do(request *http.Request) reply {
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		w.t.Error(err)
		return reply{}
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(body)}
}

func (w *world) call(token, server, body string) reply {
	return w.do(w.request(token, http.MethodPost, "/mcp/"+server, strings.NewReader(body)))
}

// stick leaves a call waiting at the server "stuck". It must succeed in the end.
func (w *world) stick(calls *sync.WaitGroup, token, body string) {
	before := w.ran.Load()
	calls.Go(func() { w.served(w.call(token, "stuck", body)) })
	rig.Eventually(w.t, "the call to reach its server", func() bool { return w.ran.Load() > before })
}

func (w *world) served(got reply) {
	w.t.Helper()
	if got.status != http.StatusOK || !strings.Contains(got.body, `"result"`) {
		w.t.Errorf("want a result, got %d %.300s", got.status, got.body)
	}
}

// refused checks a refusal's form, and that no server saw the call.
func (w *world) refused(status int, words string, call func() reply) reply {
	w.t.Helper()
	before := w.ran.Load()
	got := call()
	if got.status != status || got.header.Get("Retry-After") == "" || !strings.Contains(got.body, words) || w.ran.Load() != before {
		w.t.Errorf("want %d with %q and Retry-After, got %d %v %.300s; the server saw %d", status, words, got.status, got.header, got.body, w.ran.Load()-before)
	}
	return got
}

func (w *world) metrics() string {
	families, err := w.registry.Gather()
	if err != nil {
		w.t.Fatal(err)
	}
	var text strings.Builder
	for _, family := range families {
		_, _ = expfmt.MetricFamilyToText(&text, family)
	}
	return text.String()
}

func (w *world) awaitMetric(lines ...string) {
	w.t.Helper()
	for _, line := range lines {
		rig.Eventually(w.t, line, func() bool { return strings.Contains(w.metrics(), "waybill_replica_"+line+"\n") })
	}
}

func (w *world) awaitIdle() {
	w.t.Helper()
	for _, pool := range []string{"calls", "streams", "request_bytes", "reply_bytes"} {
		w.awaitMetric(`pool_used{pool="` + pool + `"} 0`)
	}
}
