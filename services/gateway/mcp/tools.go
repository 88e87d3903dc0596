package mcp

import (
	"context"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"
	"github.com/agentshim/agentshim/services/gateway/tools"
)

func describe(tool *tools.Tool) *sdk.Tool {
	return &sdk.Tool{
		Name:        tool.Name,
		Description: tool.Description,
		InputSchema: tool.InputSchema(),
		Annotations: annotationsOf(tool.Effect),
	}
}

// annotationsOf leaves out the hints whose default in MCP is right: a tool may destroy things, and may reach outside.
func annotationsOf(effect tools.Effect) *sdk.ToolAnnotations {
	switch effect {
	case tools.RunsReadingAgent:
		return &sdk.ToolAnnotations{ReadOnlyHint: true}
	case tools.Reads:
		return &sdk.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}
	case tools.Removes, tools.WritesFiles:
		return &sdk.ToolAnnotations{IdempotentHint: true, OpenWorldHint: new(false)}
	case tools.Publishes:
		return &sdk.ToolAnnotations{IdempotentHint: true, DestructiveHint: new(false)}
	default:
		return &sdk.ToolAnnotations{}
	}
}

func handlerOf(s *service.Service, tool *tools.Tool) sdk.ToolHandler {
	return func(ctx context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		conn := httpio.Connection(ctx)
		if token := request.Params.GetProgressToken(); token != nil {
			conn.OnProgress = progressNotifier(ctx, request.Session, token)
		}
		if takesTasks(request.ClientCapabilities()) {
			conn.DeferAfter = taskAfter
		}
		conn.AsksPerson = takesForms(request.ClientCapabilities())

		var result tools.Result
		var last round
		if request.Params.RequestState == "" {
			result = tool.Call(ctx, conn, takeArguments(ctx, request))
		} else {
			result, last = callAgain(ctx, s, conn, tool, request)
		}
		switch {
		case result.Deferred != nil:
			return wrapTask(newTask(conn.Settings, result.Deferred, resultTypeTask)), nil
		case result.Waiting != nil && conn.AsksPerson && last.number < maxRounds:
			return askUser(result.Waiting, last), nil
		}
		return toSDK(ctx, result.ToolResult), nil
	}
}

// progressNotifier numbers its notifications, since MCP demands that progress grows with each.
func progressNotifier(ctx context.Context, session *sdk.ServerSession, token any) func(message string) {
	var mu sync.Mutex
	var sent float64
	return func(message string) {
		mu.Lock()
		defer mu.Unlock()
		sent++
		// A client that has left needs no progress.
		_ = session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: token, Progress: sent, Message: message})
	}
}

func toSDK(ctx context.Context, result api.ToolResult) *sdk.CallToolResult {
	result = httpio.SpliceResult(ctx, result)
	converted := &sdk.CallToolResult{IsError: result.IsError, Meta: metaToSDK(result.Meta)}
	for _, block := range result.Content {
		converted.Content = append(converted.Content, contentToSDK(block))
	}
	if result.Structured != nil {
		converted.StructuredContent = result.Structured
	}
	return converted
}

func metaToSDK(meta *api.ToolMeta) sdk.Meta {
	if meta == nil {
		return nil
	}
	converted := sdk.Meta{}
	if meta.Joined {
		converted["joined"] = true
	}
	if meta.NextCursor != "" {
		converted["nextCursor"] = meta.NextCursor
	}
	return converted
}

func contentToSDK(block api.Content) sdk.Content {
	switch block.Type {
	case api.ContentImage:
		return &sdk.ImageContent{MIMEType: block.MIMEType, Data: block.Data}
	case api.ContentResource:
		file := block.Resource
		return &sdk.EmbeddedResource{Resource: &sdk.ResourceContents{URI: file.URI, MIMEType: file.MIMEType, Blob: file.Blob}}
	default:
		return &sdk.TextContent{Text: block.Text}
	}
}
