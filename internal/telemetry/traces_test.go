package telemetry_test

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/internal/telemetry"
	"github.com/waybill-gateway/waybill/test/must"
)

func TestAnEndpointThatIsNoURLStopsTheStart(t *testing.T) {
	for _, endpoint := range []string{"collector:4318", "127.0.0.1:4318", "collector", "http://user:hunter2@[", "grpc://collector:4317"} {
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
		if _, _, err := telemetry.StartTraces(t.Context(), slog.Default()); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", endpoint, err)
		}
	}
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "127.0.0.1:4318")
	if _, _, err := telemetry.StartTraces(t.Context(), slog.Default()); err == nil {
		t.Error("gRPC would export to the library's default host")
	}
}

func TestASettingThatIsPassedOverIsInTheServersOwnLog(t *testing.T) {
	collector := httptest.NewServer(http.NotFoundHandler())
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization: Bearer hunter2")
	var log bytes.Buffer
	_, stop, err := telemetry.StartTraces(t.Context(), slog.New(slog.NewJSONHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})))
	must.Succeed(t, err)
	stop()
	if text := log.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, "OTEL_EXPORTER_OTLP_HEADERS") || strings.Contains(text, "hunter2") {
		t.Errorf("the log is %s", text)
	}
}
