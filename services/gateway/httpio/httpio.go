// Package httpio holds what all of the gateway's HTTP handlers share: the request's connection, its account in the
// memory budget, and the form of answers and errors.
package httpio

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/gateway/service"
)

type connectionKey struct{}

// WithConnection returns a context that carries a request's connection.
func WithConnection(ctx context.Context, conn service.Connection) context.Context {
	return context.WithValue(ctx, connectionKey{}, conn)
}

// Connection returns the connection of a request that has been authenticated. For any other, its Caller is nil.
func Connection(ctx context.Context) service.Connection {
	conn, _ := ctx.Value(connectionKey{}).(service.Connection)
	return conn
}

// BaseURL returns the gateway's address as the request's sender reaches it.
func BaseURL(settings *config.Settings, r *http.Request) string {
	scheme := "http://"
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		scheme = "https://"
	}
	return cmp.Or(settings.PublicURL, scheme+r.Host)
}

// StartSpan starts a request's span, under the client's own if the headers name one.
func StartSpan(r *http.Request, name string) (context.Context, trace.Span) {
	return telemetry.Start(telemetry.Extract(r.Context(), TraceHeaders(r.Header)), name, trace.SpanKindServer)
}

// TraceHeaders returns the W3C trace headers in the form that pkg/telemetry takes.
func TraceHeaders(header http.Header) map[string]string {
	return map[string]string{"traceparent": header.Get("Traceparent"), "tracestate": header.Get("Tracestate")}
}

// WriteJSON answers with a value.
func WriteJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // a client that has left needs no answer
}

// WriteError answers with an api.Failure.
func WriteError(w http.ResponseWriter, status int, message string) {
	WriteJSON(w, status, api.Failure{Error: message})
}

// WriteFailure answers with an error of the service, under the status that fits it.
func WriteFailure(w http.ResponseWriter, err error) {
	code := job.AsError(err, "").Code
	switch {
	case errors.Is(err, service.ErrNotFound):
		WriteError(w, http.StatusNotFound, err.Error())
	case code == job.Busy:
		w.Header().Set("Retry-After", "1")
		WriteError(w, http.StatusServiceUnavailable, err.Error())
	case code == job.StoreError:
		WriteError(w, http.StatusServiceUnavailable, err.Error())
	default:
		WriteError(w, http.StatusBadRequest, err.Error())
	}
}

// WriteTooLarge refuses a request whose body is over the limit.
func WriteTooLarge(w http.ResponseWriter, settings *config.Settings) {
	message := fmt.Sprintf("the request has more than %d bytes (SHIM_MAX_BODY_BYTES)", settings.MaxBodyBytes)
	WriteError(w, http.StatusRequestEntityTooLarge, message)
}
