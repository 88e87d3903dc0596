package telemetry

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/job"
)

// Tracer makes all of agentshim's spans.
func Tracer() trace.Tracer { return otel.Tracer("github.com/agentshim/agentshim") }

// Start starts a span under the one in ctx.
func Start(ctx context.Context, name string, kind trace.SpanKind, attributes ...attribute.KeyValue) (context.Context, trace.Span) {
	return Tracer().Start(ctx, name, trace.WithSpanKind(kind), trace.WithAttributes(attributes...))
}

// End ends a span. Of an error only the code is recorded, since its text may quote a prompt.
func End(span trace.Span, err error) {
	if err != nil {
		Fail(span, string(job.AsError(err, "_OTHER").Code))
	}
	span.End()
}

// Fail marks a span with the type of its error.
func Fail(span trace.Span, errorType string) {
	span.SetAttributes(attribute.String("error.type", errorType))
	span.SetStatus(codes.Error, errorType)
}

// Inject returns the W3C headers that continue the trace in ctx.
func Inject(ctx context.Context) map[string]string {
	headers := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, headers)
	return headers
}

// Extract continues the trace that the W3C headers name, if they name one.
func Extract(ctx context.Context, headers map[string]string) context.Context {
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier(headers))
}

// TraceID returns the ID of the trace in ctx, or "".
func TraceID(ctx context.Context) string {
	if span := trace.SpanContextFromContext(ctx); span.HasTraceID() {
		return span.TraceID().String()
	}
	return ""
}
