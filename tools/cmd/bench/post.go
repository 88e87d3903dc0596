package main

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

var plainClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}}

// post is a client with no SDK, like the ones that drive the bare CLIs and sandbox-agent.
func post(t testenv.T, url string, body any) string {
	encoded, _ := json.Marshal(body) // plain data
	request, _ := http.NewRequest(http.MethodPost, url, bytes.NewReader(encoded))
	request.Header = http.Header{
		"Authorization": {"Bearer " + rig.Token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		"A2a-Version": {"1.0"}, "Mcp-Protocol-Version": {"2025-11-25"},
	}
	response, err := plainClient.Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	return string(answer)
}

func rpc(method string, params object) object {
	return object{"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
}

// postTool returns the whole of an MCP response.
func postTool(t testenv.T, gateway *rig.Service, name string, args object) string {
	return post(t, gateway.URL+"/mcp", rpc("tools/call", object{"name": name, "arguments": args}))
}

// postTurn is postTool for a message that must complete and be saved.
func postTurn(t testenv.T, gateway *rig.Service, agent, contextID, text string) string {
	response := postTool(t, gateway, "send_message", object{"agent": agent, "context_id": contextID, "text": text})
	rig.Contains(t, response, `"state":"completed"`, `"rawError":null`)
	return response
}
