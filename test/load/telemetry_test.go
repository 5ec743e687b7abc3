package load

import (
	"encoding/hex"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	traces "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/waybill-gateway/waybill/dataplane"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/telemetry"
)

const (
	callersTrace, callersSpan = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	callersTraceparent        = "00-" + callersTrace + "-" + callersSpan + "-01"
)

func (w *world) traced(token, body string) (receiptID string) {
	request := w.request(token, http.MethodPost, "/mcp/quick", strings.NewReader(body))
	request.Header.Set("Traceparent", callersTraceparent)
	return w.do(request).header.Get(receipt.IDHeader)
}

func TestTracesMetricsAndLogsTellOfACallButNotWhatItSaid(t *testing.T) {
	var mu sync.Mutex
	exported := new(collector.ExportTraceServiceRequest)
	mock := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(body, exported); err != nil || r.URL.Path != "/v1/traces" {
			t.Errorf("the collector got %s: %v", r.URL, err)
		}
	}))
	defer mock.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", mock.URL)
	tracer, flush, err := telemetry.StartTraces(t.Context(), slog.Default())
	if err != nil {
		t.Fatal(err)
	}

	w := newWorld(t, dataplane.Config{Tracer: tracer})
	token := w.PersonToken("dana")
	allowed := w.traced(token, toolCall("echo", 64))
	upstreams := w.traceparent.Load()
	denied := w.traced(token, `{"jsonrpc":"2.0","id":1,"method":"`+strings.Repeat("q", 64)+`"}`)
	w.awaitMetric(
		`decisions_total{outcome="allow",reason="allowed"} 2`, `decisions_total{outcome="deny",reason="unsupported_operation"} 1`,
		`results_total{reason="",status="ok",upstream="quick"} 1`, `upstream_seconds_count{upstream="quick"} 1`, `commit_seconds_count 3`, `ready 1`,
		`unrecorded_refusals_total{reason="log_unavailable"} 0`, `unrecorded_refusals_total{reason="overloaded"} 0`,
	)
	flush()

	mu.Lock()
	defer mu.Unlock()
	spans := map[string]*traces.Span{}
	for _, batch := range exported.GetResourceSpans() {
		for _, span := range batch.GetScopeSpans()[0].GetSpans() {
			spans[span.GetName()] = span
		}
	}
	for name, id := range map[string]string{"tools/call": allowed, "refused": denied} {
		span := spans[name]
		if hex.EncodeToString(span.GetTraceId()) != callersTrace || hex.EncodeToString(span.GetParentSpanId()) != callersSpan || !strings.Contains(span.String(), id) {
			t.Errorf("the span %q of receipt %s is %v", name, id, span)
		}
		if !strings.Contains(w.Logs(), "receipt="+id+" trace="+callersTrace) {
			t.Errorf("no log line names receipt %s", id)
		}
	}
	if want := "00-" + callersTrace + "-" + hex.EncodeToString(spans["tools/call"].GetSpanId()) + "-01"; upstreams != want || spans["commit receipt"] == nil {
		t.Errorf("the upstream got the traceparent %s, want %s; the spans are %v", upstreams, want, spans)
	}
	for name, text := range map[string]string{"traces": exported.String(), "metrics": w.metrics(), "logs": w.Logs()} {
		if strings.Contains(text, "qqqq") || strings.Contains(text, token[len(token)-20:]) {
			t.Errorf("the %s hold a message's text or a token", name)
		}
	}
}

func TestWithTracesOffTheCallersTraceparentGoesUpstream(t *testing.T) {
	t.Setenv("OTEL_SDK_DISABLED", "true")
	t.Setenv("OTEL_TRACES_EXPORTER", "otlp")
	tracer, _, err := telemetry.StartTraces(t.Context(), slog.Default())
	if tracer != nil || err != nil {
		t.Fatalf("got %v, %v", tracer, err)
	}
	w := newWorld(t, dataplane.Config{})
	id := w.traced(w.PersonToken("dana"), echo)
	if got := w.traceparent.Load(); got != callersTraceparent || w.Decision(id).GetReceipt().GetTraceId() != callersTrace {
		t.Errorf("the upstream got %s", got)
	}
}
