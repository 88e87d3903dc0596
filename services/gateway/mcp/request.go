package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/services/gateway/budget"
	"github.com/agentshim/agentshim/services/gateway/httpio"
)

const (
	// The SDK keeps this many copies of a request until it has answered, which may be in an hour.
	// So the arguments of a call that is longer than longestKeptCall go past it.
	keptCopies      = 3
	longestKeptCall = 2 << 10

	// maxBatch bounds the messages in one request, since the SDK starts a goroutine for each. Only MCP 2025-03-26 has batches.
	maxBatch = 100
)

type argumentsKey struct{}

// prepareRequest returns the request as the SDK is to get it.
func prepareRequest(r *http.Request) (*http.Request, error) {
	ctx := rememberRequest(r.Context())
	body := httpio.TakeBody(r)
	if err := checkBatch(body); err != nil {
		return nil, err
	}
	if len(body) > longestKeptCall {
		var arguments json.RawMessage
		body, arguments = splitCall(body)
		ctx = context.WithValue(ctx, argumentsKey{}, &arguments)
	}
	budget.KeepRequest(ctx, int64(keptCopies*len(body)))
	r = r.WithContext(ctx)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return r, nil
}

func checkBatch(body []byte) error {
	if !bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		return nil
	}
	var messages []struct{}
	_ = json.Unmarshal(body, &messages) // the SDK reports what is malformed
	if len(messages) > maxBatch {
		return fmt.Errorf("a batch may have at most %d messages", maxBatch)
	}
	return nil
}

// splitCall takes the arguments out of a tool call. It returns any other message as it is.
func splitCall(body []byte) (rest []byte, arguments json.RawMessage) {
	var message, params map[string]json.RawMessage
	isCall := json.Unmarshal(body, &message) == nil && string(message["method"]) == `"tools/call"`
	if !isCall || json.Unmarshal(message["params"], &params) != nil {
		return body, nil
	}
	arguments = params["arguments"]
	delete(params, "arguments")
	// What has just been decoded can be encoded.
	message["params"], _ = json.Marshal(params)
	rest, _ = json.Marshal(message)
	return rest, arguments
}

// takeArguments returns a call's arguments, and leaves no reference to them if they went past the SDK.
func takeArguments(ctx context.Context, request *sdk.CallToolRequest) json.RawMessage {
	apart, _ := ctx.Value(argumentsKey{}).(*json.RawMessage)
	if apart == nil || *apart == nil {
		return request.Params.Arguments
	}
	arguments := *apart
	*apart = nil
	return arguments
}
