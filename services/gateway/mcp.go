package gateway

import (
	"context"
	"log/slog"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

// The first keep-alive also sends a silent call's headers, which some clients and proxies wait
// only briefly for.
const keepAlive = time.Second

func (g *Gateway) mcpHandler() http.Handler {
	return mcp.NewStreamableHTTPHandler(
		func(r *http.Request) *mcp.Server { return g.toolsetFor(connectionFrom(r.Context())).server },
		&mcp.StreamableHTTPOptions{
			Stateless: true, StreamKeepAlive: keepAlive, MaxRequestBodyBytes: int64(g.settings.MaxBodyBytes),
			DisableLocalhostProtection: true, // guard does this, and knows the public URL
		})
}

func (g *Gateway) newServer(name string, tools []*tool) *mcp.Server {
	capabilities := &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}
	capabilities.AddExtension(tasksExtension, nil)
	server := mcp.NewServer(&mcp.Implementation{Name: name, Version: g.version}, &mcp.ServerOptions{
		Capabilities: capabilities,
		// The tool list differs by caller, so no shared cache may keep it.
		SetCacheable: func(_ context.Context, _ mcp.Request, c *mcp.Cacheable) { c.CacheScope = "private" },
	})
	server.AddReceivingMiddleware(traceRequests, recoverPanics, giveTasks)
	g.addTaskMethods(server)
	for _, t := range tools {
		if !t.unlisted {
			server.AddTool(t.describe(), t.handle)
		}
	}
	return server
}

func (t *tool) handle(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	c := &call{connection: connectionFrom(ctx), tool: t, arguments: request.Params.Arguments, takesTasks: takesTasks(request.ClientCapabilities())}
	if token := request.Params.GetProgressToken(); token != nil {
		var mu sync.Mutex
		sent := 0.0
		c.progress = func(message string) {
			mu.Lock()
			defer mu.Unlock()
			sent++
			// A client that has left needs no news.
			_ = request.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: sent, Message: message})
		}
	}
	return c.run(ctx), nil
}

// recoverPanics is needed because the SDK runs handlers outside net/http's own recovery.
func recoverPanics(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (result mcp.Result, err error) {
		defer func() {
			if value := recover(); value != nil {
				slog.ErrorContext(ctx, "a call panicked", "method", method, "panic", value, "stack", string(debug.Stack()))
				err = &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "the gateway hit a bug; its log has the trace " + telemetry.TraceID(ctx)}
			}
		}()
		return next(ctx, method, request)
	}
}

// traceRequests gives each tool call a span, under the client's own if it names one.
func traceRequests(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		call, ok := request.(*mcp.CallToolRequest)
		if !ok || call.Params == nil {
			return next(ctx, method, request)
		}
		name := job.CutChars(call.Params.Name, 64)
		ctx, span := telemetry.Start(telemetry.Extract(ctx, traceHeaders(call)), method+" "+name, trace.SpanKindServer, telemetry.MCPRequest(method, name)...)
		result, err := next(ctx, method, request)
		if reply, ok := result.(*mcp.CallToolResult); ok && reply != nil && reply.IsError {
			telemetry.Fail(span, "tool_error")
		}
		telemetry.End(span, err)
		return result, err
	}
}

// traceHeaders prefers _meta, which is the call's own, to the headers of what carried it.
func traceHeaders(call *mcp.CallToolRequest) map[string]string {
	headers := map[string]string{}
	for _, name := range []string{"traceparent", "tracestate"} {
		if call.Params.Meta["traceparent"] != nil {
			headers[name], _ = call.Params.Meta[name].(string)
		} else if call.Extra != nil {
			headers[name] = call.Extra.Header.Get(name)
		}
	}
	return headers
}
