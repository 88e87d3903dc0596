package telemetry

import (
	"context"
	"io"
	"log/slog"

	"github.com/agentshim/agentshim/pkg/redact"
)

// NewLogger returns a logger whose lines carry the trace ID of their context, and none of the secrets.
func NewLogger(out io.Writer, level slog.Level, asJSON bool, secrets redact.Secrets) *slog.Logger {
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if _, isError := a.Value.Any().(error); isError || a.Value.Kind() == slog.KindString {
			a.Value = slog.StringValue(secrets.String(a.Value.String()))
		}
		if a.Value.Kind() == slog.KindAny { // such as a list, which keeps its shape unless it holds a secret
			if masked := secrets.String(a.Value.String()); masked != a.Value.String() {
				a.Value = slog.StringValue(masked)
			}
		}
		return a
	}}
	if asJSON {
		return slog.New(traceHandler{slog.NewJSONHandler(out, options)})
	}
	return slog.New(traceHandler{slog.NewTextHandler(out, options)})
}

type traceHandler struct{ slog.Handler }

func (h traceHandler) Handle(ctx context.Context, record slog.Record) error {
	if id := TraceID(ctx); id != "" {
		record.AddAttrs(slog.String("trace_id", id))
	}
	return h.Handler.Handle(ctx, record)
}

func (h traceHandler) WithAttrs(attributes []slog.Attr) slog.Handler {
	return traceHandler{h.Handler.WithAttrs(attributes)}
}

func (h traceHandler) WithGroup(name string) slog.Handler {
	return traceHandler{h.Handler.WithGroup(name)}
}
