// Package telemetry sets up traces, metrics and logs. None ever holds a prompt, an answer or a secret.
package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
)

// StartTracing exports spans as the OTEL_* variables say. Without an endpoint nothing is
// recorded, but each call still gets a trace ID for its log lines. Call stop last, to flush.
func StartTracing(ctx context.Context, service, version string) (stop func(context.Context) error, err error) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { slog.Warn("traces are not getting out", "error", err) }))
	about, err := resource.New(ctx,
		resource.WithAttributes(semconv.ServiceName(service), semconv.ServiceVersion(version)),
		resource.WithTelemetrySDK(), resource.WithHost(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("read OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	exporter, err := newExporter(ctx)
	if err != nil {
		return nil, err
	}
	export := sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.NeverSample()))
	if exporter != nil {
		export = sdktrace.WithBatcher(exporter)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithResource(about), export)
	otel.SetTracerProvider(provider)
	return provider.Shutdown, nil
}

// CheckExporter exports one span, if tracing is on.
func CheckExporter(ctx context.Context) (on bool, err error) {
	exporter, err := newExporter(ctx)
	if exporter == nil || err != nil {
		return false, err
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithSampler(sdktrace.AlwaysSample()),
		sdktrace.WithResource(resource.NewSchemaless(semconv.ServiceName("agentshim-doctor"))))
	_, span := provider.Tracer("doctor").Start(ctx, "doctor")
	span.End()
	if err := provider.ForceFlush(ctx); err != nil {
		return true, fmt.Errorf("%w: check OTEL_EXPORTER_OTLP_ENDPOINT, "+
			"whose port is usually 4318 for http/protobuf and 4317 for grpc", err)
	}
	return true, provider.Shutdown(ctx)
}

// newExporter returns nil if tracing is off. The exporters read their other variables themselves.
func newExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	kind := strings.ToLower(os.Getenv("OTEL_TRACES_EXPORTER"))
	switch {
	case kind == "none", strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), kind == "" && otlpSetting("ENDPOINT") == "":
		return nil, nil
	case kind != "" && kind != "otlp":
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER is %q: use otlp or none", kind)
	}
	switch protocol := strings.ToLower(otlpSetting("PROTOCOL")); protocol {
	case "", "http/protobuf":
		return otlptracehttp.New(ctx)
	case "grpc":
		return otlptracegrpc.New(ctx)
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q: use http/protobuf or grpc", protocol)
	}
}

func otlpSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}
