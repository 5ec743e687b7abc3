package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// flushTimeout is how long a process that is stopping tries to export its last spans.
const flushTimeout = 3 * time.Second

// StartTraces returns a tracer if the standard OTEL_ variables ask for traces, and
// otherwise nil. Call stop once the last call has ended.
func StartTraces(ctx context.Context, logger *slog.Logger) (_ trace.Tracer, stop func(), err error) {
	log := errorsOnly{logger.Handler()}
	settings := &settingsLog{errorsOnly: log}
	otel.SetLogger(logr.FromSlogHandler(settings))
	exporter, err := newExporter(ctx)
	otel.SetLogger(logr.FromSlogHandler(log))
	if exporter == nil || err != nil {
		return nil, func() {}, err
	} else if settings.err != nil {
		_ = exporter.Shutdown(ctx)
		return nil, nil, settings.err
	}
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "waybill")), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	warn := func(err error) { logger.Warn("cannot export traces", "error", err) }
	otel.SetErrorHandler(otel.ErrorHandlerFunc(warn))
	// The batcher's queue is bounded, and drops spans sooner than hold up a call.
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(service))
	return provider.Tracer("github.com/waybill-gateway/waybill"), func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			warn(err)
		}
	}, nil
}

// errorsOnly leaves out the library's chatter, which at debug level holds its settings.
type errorsOnly struct{ slog.Handler }

func (errorsOnly) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelError }

// A settingsLog turns the library's complaints about its settings into an error. The library
// would go on without a setting, and so trust the system's CAs in place of one that it cannot read.
type settingsLog struct {
	errorsOnly
	err error
}

// Handle leaves out the cause, which may quote a key that was given in place of its file.
func (l *settingsLog) Handle(_ context.Context, record slog.Record) error {
	variable := "an OTEL_EXPORTER_OTLP_ variable"
	for attr := range record.Attrs {
		if attr.Key == "environment variable" {
			variable = attr.Value.String()
		}
	}
	l.err = fmt.Errorf("%s cannot be used: failed to %s", variable, record.Message)
	return nil
}

// newExporter returns nil if traces are off. Unlike the specification's default, they
// are off until an exporter or an endpoint is named.
func newExporter(ctx context.Context) (sdk.SpanExporter, error) {
	otlp := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	endpoint := strings.TrimSpace(otlp("ENDPOINT"))
	switch kind := strings.ToLower(os.Getenv("OTEL_TRACES_EXPORTER")); {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), kind == "none", kind == "" && endpoint == "":
		return nil, nil
	case kind != "" && kind != "otlp":
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER is %q, and must be otlp or none", kind)
	}
	// Given an endpoint that it cannot use, the library would export to no host or to its default one.
	address, err := url.Parse(endpoint)
	switch protocol := strings.ToLower(otlp("PROTOCOL")); protocol {
	case "", "http/protobuf", "http/json":
		if endpoint != "" && (err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https") {
			return nil, errors.New("the OTLP endpoint must be an http or https URL, such as http://collector:4318")
		}
		return otlptracehttp.New(ctx)
	case "grpc":
		if err != nil {
			return nil, errors.New("the OTLP endpoint must be a URL, such as http://collector:4317")
		}
		return otlptracegrpc.New(ctx)
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q, and must be http/protobuf, http/json or grpc", protocol)
	}
}
