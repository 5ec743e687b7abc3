package gate

import (
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// Calls that are cut short get this many warnings a second, after a burst.
const (
	warningRate  = 1
	warningBurst = 20
)

// An observer tells metrics, traces and the log of each call. It says only what
// receipts and results do, so none of them can hold a credential or a message's text.
type observer struct {
	// metrics and tracer are nil when they are off.
	metrics  *metrics
	tracer   trace.Tracer
	logger   *slog.Logger
	warnings *rate.Limiter
}

// An observation is the observer's part of a docket.
type observation struct {
	observer *observer
	// traceparent goes upstream: span's if there is one, or else the caller's.
	traceparent string
	span        trace.Span
	// upstream is the route of an allowed hop, and stream says that it has no usual length.
	upstream  *snapshot.Route
	stream    bool
	committed time.Time
}

// trace puts the docket in the caller's trace, which may be empty.
func (d *docket) trace(traceparent string) {
	if tracer := d.observer.tracer; tracer == nil {
		d.traceparent = traceparent
	} else if d.span == nil {
		carrier := propagation.MapCarrier{"traceparent": traceparent}
		ctx := propagation.TraceContext{}.Extract(context.Background(), carrier)
		ctx, d.span = tracer.Start(ctx, "refused", trace.WithSpanKind(trace.SpanKindServer))
		propagation.TraceContext{}.Inject(ctx, carrier)
		d.traceparent = carrier["traceparent"]
	}
	d.receipt.TraceId = traceID(d.traceparent)
}

func (d *docket) traced() bool { return d.span != nil && d.span.IsRecording() }

// observeDecision notes a receipt that has been durable since now, and was submitted at since.
func (d *docket) observeDecision(since, now time.Time) {
	o, r := d.observer, d.receipt
	if d.committed = now; o.metrics != nil {
		o.metrics.decisions.WithLabelValues(r.GetOutcome(), r.GetReason()).Inc()
		o.metrics.commit.Observe(now.Sub(since).Seconds())
	}
	if o.logger.Enabled(context.Background(), slog.LevelDebug) {
		o.logger.Debug("decided a call", "receipt", r.GetId(), "trace", r.GetTraceId(), "outcome", r.GetOutcome(), "reason", r.GetReason())
	}
	if !d.traced() {
		return
	}
	_, commit := o.tracer.Start(trace.ContextWithSpan(context.Background(), d.span), "commit receipt", trace.WithTimestamp(since))
	commit.End(trace.WithTimestamp(now))
	d.span.SetAttributes(
		attribute.String("waybill.receipt.id", r.GetId()), attribute.String("waybill.gateway", r.GetGateway()),
		attribute.String("waybill.outcome", r.GetOutcome()), attribute.String("waybill.reason", r.GetReason()),
		attribute.Int64("waybill.policy_version", r.GetPolicyVersion()),
	)
	if r.GetOutcome() != receipt.Allow {
		d.span.End()
		return
	}
	// Only now is the operation known to be one of a fixed set.
	d.span.SetName(r.GetOperation())
	if d.upstream != nil {
		d.span.SetAttributes(attribute.String("waybill.upstream", upstreamName(d.upstream)))
	}
}

// observeUnrecorded ends the span of a call that is refused with no receipt.
func (d *docket) observeUnrecorded(reason receipt.Reason) {
	if d.traced() {
		d.span.SetAttributes(attribute.String("waybill.reason", string(reason)))
		d.span.SetStatus(codes.Error, "no receipt")
		d.span.End()
	}
}

// observeResult notes how an allowed call ended.
func (d *docket) observeResult(result *waybillv1.Result) {
	o, status, reason := d.observer, result.GetStatus(), result.GetReason()
	if status == receipt.StatusOpen || d.committed.IsZero() {
		return
	}
	upstream := upstreamName(d.upstream)
	if o.metrics != nil {
		o.metrics.results.WithLabelValues(upstream, status, reason).Inc()
		if d.upstream != nil && !d.stream {
			o.metrics.upstream.WithLabelValues(upstream).Observe(time.Since(d.committed).Seconds())
		}
	}
	level, faulty := slog.LevelDebug, reason != "" && reason != string(receipt.CallerLeft) && reason != string(receipt.StreamEnded)
	if faulty && o.warnings.Allow() {
		level = slog.LevelWarn
	}
	if ctx := context.Background(); o.logger.Enabled(ctx, level) {
		o.logger.Log(ctx, level, "a call ended", "receipt", d.receipt.GetId(), "trace", d.receipt.GetTraceId(), "upstream", upstream, "status", status, "reason", reason)
	}
	if d.traced() {
		d.span.SetAttributes(attribute.String("waybill.result", status))
		if faulty || status == receipt.StatusError {
			d.span.SetStatus(codes.Error, reason)
		}
		d.span.End()
	}
}
