package mcp

import (
	"context"
	"log/slog"
	"runtime/debug"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/gateway/httpio"
)

type requestContextKey struct{}

// rememberRequest keeps an HTTP request's context among its own values, for endWithRequest.
func rememberRequest(ctx context.Context) context.Context {
	return context.WithValue(ctx, requestContextKey{}, ctx)
}

// endWithRequest ends a handler's context when the client has gone.
// For clients of older protocol versions, the SDK passes on the HTTP request's values but not its end.
func endWithRequest(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		if httpRequest, ok := ctx.Value(requestContextKey{}).(context.Context); ok {
			unregister := context.AfterFunc(httpRequest, cancel)
			defer unregister()
		}
		return next(ctx, method, request)
	}
}

// recoverPanics is needed because the SDK runs handlers outside net/http's own recovery.
func recoverPanics(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (result sdk.Result, err error) {
		defer func() {
			if value := recover(); value != nil {
				slog.ErrorContext(ctx, "a call panicked", "method", method, "panic", value, "stack", string(debug.Stack()))
				message := "the gateway hit a bug; its log has the trace " + telemetry.TraceID(ctx)
				err = &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: message}
			}
		}()
		return next(ctx, method, request)
	}
}

// traceCalls gives each tool call a span, under the client's own if it names one.
func traceCalls(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		call, ok := request.(*sdk.CallToolRequest)
		if !ok || call.Params == nil {
			return next(ctx, method, request)
		}
		tool := job.CutChars(call.Params.Name, 64)
		ctx = telemetry.Extract(ctx, traceHeaders(call))
		ctx, span := telemetry.Start(ctx, method+" "+tool, trace.SpanKindServer, telemetry.MCPRequest(method, tool)...)
		result, err := next(ctx, method, request)
		if reply, ok := result.(*sdk.CallToolResult); ok && reply != nil && reply.IsError {
			telemetry.Fail(span, "tool_error")
		}
		telemetry.End(span, err)
		return result, err
	}
}

// traceHeaders prefers the call's own _meta to the headers of the HTTP request that carried it.
func traceHeaders(call *sdk.CallToolRequest) map[string]string {
	if meta := call.Params.Meta; meta["traceparent"] != nil {
		parent, _ := meta["traceparent"].(string)
		state, _ := meta["tracestate"].(string)
		return map[string]string{"traceparent": parent, "tracestate": state}
	}
	if call.Extra == nil {
		return nil
	}
	return httpio.TraceHeaders(call.Extra.Header)
}
