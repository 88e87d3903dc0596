package main

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

type object = map[string]any

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}}

// post sends JSON to a gateway and returns the response's body. It uses no SDK, because the clients
// of the bare CLIs and of sandbox-agent use none either.
func post(t testenv.T, url string, body object) string {
	request := newJSONRequest(t, http.MethodPost, url, body)
	request.Header.Set("Authorization", "Bearer "+rig.Token)
	request.Header.Set("Accept", "application/json, text/event-stream")
	request.Header.Set("A2a-Version", "1.0")
	request.Header.Set("Mcp-Protocol-Version", "2025-11-25")
	response, err := httpClient.Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	return string(answer)
}

func newJSONRequest(t testenv.T, method, url string, body object) *http.Request {
	encoded, err := json.Marshal(body)
	testenv.Must(t, err)
	request, err := http.NewRequest(method, url, bytes.NewReader(encoded))
	testenv.Must(t, err)
	request.Header.Set("Content-Type", "application/json")
	return request
}

// rpcID is the id of every JSON-RPC request that is waited for. Only one such request is open at a time.
const rpcID = 1

func rpcRequest(method string, params object) object {
	return object{"jsonrpc": "2.0", "id": rpcID, "method": method, "params": params}
}

// postTool calls an MCP tool, and returns the whole response.
func postTool(t testenv.T, gateway *rig.Service, name string, args object) string {
	return post(t, gateway.URL+"/mcp", rpcRequest("tools/call", object{"name": name, "arguments": args}))
}

// postTurn calls send_message, and checks that the turn completed and was saved.
func postTurn(t testenv.T, gateway *rig.Service, agent, contextID, text string) string {
	response := postTool(t, gateway, "send_message", object{"agent": agent, "context_id": contextID, "text": text})
	rig.Contains(t, response, `"state":"completed"`, `"rawError":null`)
	return response
}
