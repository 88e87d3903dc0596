package acp

import (
	"encoding/json"
	"testing"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

func TestUsageIsCountedOnceHoweverAnAgentAddsItUp(t *testing.T) {
	want := job.Usage{InputTokens: 100, CachedTokens: 40, OutputTokens: 57}
	for _, usage := range []string{
		`{"inputTokens":100,"cachedReadTokens":40,"outputTokens":57,"thoughtTokens":50,"totalTokens":157}`,
		`{"inputTokens":100,"cachedReadTokens":40,"outputTokens":7,"thoughtTokens":50,"totalTokens":157}`,
		`{"inputTokens":55,"cachedReadTokens":40,"cachedWriteTokens":5,"outputTokens":7,"thoughtTokens":50,"totalTokens":157}`,
		`{"inputTokens":60,"cachedReadTokens":40,"outputTokens":57}`,
	} {
		response := decodeResponse(&jsonrpc.Message{Result: json.RawMessage(`{"usage":` + usage + `}`)})
		if response.Usage != want {
			t.Errorf("%s comes to %+v, want %+v", usage, response.Usage, want)
		}
	}
}

func TestOnlyARefusalOfTheContentDropsATurn(t *testing.T) {
	tests := []struct {
		failure     jsonrpc.Error
		seenStatus  int
		wantCode    job.Code
		wantRefused bool
	}{
		{jsonrpc.Error{Code: 400, Message: "The input token count (1401) exceeds the maximum."}, 0, job.ModelError, true},
		{jsonrpc.Error{Code: 400, Message: "API key not valid. Please pass a valid API key."}, 0, job.AuthError, false},
		{jsonrpc.Error{Code: 400, Message: `{"status":"FAILED_PRECONDITION"}`}, 0, job.ModelError, false},
		{jsonrpc.Error{Code: 400, Message: "Your project has exceeded its monthly spending cap."}, 0, job.ModelError, false},
		{jsonrpc.Error{Code: codeAuthRequired}, 0, job.AuthError, false},
		{jsonrpc.Error{Code: 500, Message: "ENOSPC: no space left on device"}, 0, job.StoreError, false},
		{jsonrpc.Error{Code: -32603, Data: json.RawMessage(`{"details":"429 slow down"}`)}, 200, job.RateLimited, false},
		{jsonrpc.Error{Code: -32603, Message: "line 401 is wrong"}, 413, job.ModelError, true},
		{jsonrpc.Error{Code: -32603, Message: "Internal error"}, 200, job.CLIError, false},
	}
	for _, test := range tests {
		code, refused := classify(&test.failure, test.seenStatus)
		if code != test.wantCode || refused != test.wantRefused {
			t.Errorf("classify(%v, %d) = %s, %v; want %s, %v",
				&test.failure, test.seenStatus, code, refused, test.wantCode, test.wantRefused)
		}
	}
}
