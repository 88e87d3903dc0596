package telemetry

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"

	"github.com/agentshim/agentshim/pkg/redact"
)

// NewLogger returns a logger whose lines carry the trace ID of their context, and none of the secrets.
func NewLogger(out io.Writer, level slog.Level, asJSON bool, secrets redact.Secrets) *slog.Logger {
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		a.Value = mask(a.Value, secrets)
		return a
	}}
	if asJSON {
		return slog.New(traceHandler{slog.NewJSONHandler(out, options)})
	}
	return slog.New(traceHandler{slog.NewTextHandler(out, options)})
}

// mask leaves a list or a struct its shape unless it holds a secret.
func mask(value slog.Value, secrets redact.Secrets) slog.Value {
	_, isError := value.Any().(error)
	if isError || value.Kind() == slog.KindString {
		return slog.StringValue(secrets.String(value.String()))
	}
	if value.Kind() != slog.KindAny {
		return value
	}
	// The text handler prints bytes as text, and the JSON handler follows pointers.
	text := value.String()
	if bytes, ok := value.Any().([]byte); ok {
		text = string(bytes)
	}
	encoded, _ := json.Marshal(value.Any()) // what fails here is not printed as JSON either
	for _, form := range []string{text, string(encoded)} {
		if masked := secrets.String(form); masked != form {
			return slog.StringValue(masked)
		}
	}
	return value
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
