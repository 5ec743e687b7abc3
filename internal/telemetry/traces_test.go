package telemetry_test

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/internal/telemetry"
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

func TestASettingThatCannotBeUsedStopsTheStartAndIsNotRepeated(t *testing.T) {
	collector := httptest.NewServer(http.NotFoundHandler())
	defer collector.Close()
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		for _, c := range []struct{ variable, value, want string }{
			{"HEADERS", "Authorization: Bearer hunter2", "OTEL_EXPORTER_OTLP_HEADERS cannot be used"},
			{"TIMEOUT", "5s", "OTEL_EXPORTER_OTLP_TIMEOUT cannot be used"},
			{"CERTIFICATE", "missing.pem", "read tls ca cert file"},
			{"CERTIFICATE", "traces.go", "create tls cert pool"},
			{"CLIENT_KEY", "hunter2", "read tls client key"},
		} {
			t.Run(protocol+" "+c.variable, func(t *testing.T) {
				t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
				t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
				t.Setenv("OTEL_EXPORTER_OTLP_"+c.variable, c.value)
				if c.variable == "CLIENT_KEY" {
					t.Setenv("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", "traces.go")
				}
				var log bytes.Buffer
				_, _, err := telemetry.StartTraces(t.Context(), slog.New(slog.NewJSONHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})))
				if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") || log.Len() > 0 {
					t.Errorf("the error is %v, and the log %s", err, &log)
				}
			})
		}
	}
}
