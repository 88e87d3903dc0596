package acp

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

// permissionRequest is an agent's question whether it may make a call.
type permissionRequest struct {
	call    toolCall
	options []sdk.PermissionOption
}

func decodePermissionRequest(message *jsonrpc.Message) permissionRequest {
	var params struct {
		ToolCall json.RawMessage        `json:"toolCall"`
		Options  []sdk.PermissionOption `json:"options"`
	}
	message.Decode(&params)
	return permissionRequest{call: decodeToolCall(params.ToolCall), options: params.Options}
}

// choose selects the option of that kind. If the agent offers none, it cancels the call.
func (r permissionRequest) choose(kind sdk.PermissionOptionKind) sdk.RequestPermissionOutcome {
	for _, option := range r.options {
		if option.Kind == kind {
			return sdk.NewRequestPermissionOutcomeSelected(option.OptionId)
		}
	}
	return sdk.NewRequestPermissionOutcomeCancelled()
}

// allows decides whether a call may run. Short of the full permission, it never allows a command that nothing confines.
func allows(launch agent.Launch, call toolCall) bool {
	writes := call.kind == sdk.ToolKindEdit || call.kind == sdk.ToolKindDelete || call.kind == sdk.ToolKindMove
	if writes && launch.Permission == job.Read {
		return false
	}
	if launch.Unrestricted() || call.kind == sdk.ToolKindThink {
		return true
	}
	for server := range launch.MCPServers {
		if callsMCPServer(call, server) {
			return true // the operator has chosen these servers
		}
	}
	reads := call.kind == sdk.ToolKindRead || call.kind == sdk.ToolKindSearch
	if !reads && !writes {
		return false
	}
	for _, path := range call.paths {
		if !inWorkspace(launch.Dir, path) {
			return false
		}
	}
	return len(call.paths) > 0
}

// inWorkspace does not count .git, whose hooks and settings the user's next git command would run.
func inWorkspace(workspace, path string) bool {
	if !filepath.IsAbs(path) {
		path = filepath.Join(workspace, path)
	}
	path = config.RealPath(path)
	if !config.Contains(workspace, path) {
		return false
	}
	inside := strings.ToLower(filepath.ToSlash(path[len(workspace):]))
	return !slices.Contains(strings.Split(inside, "/"), ".git")
}
