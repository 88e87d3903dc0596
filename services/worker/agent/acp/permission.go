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
	// shown is the call as the caller would be asked about it. It has no Text if it cannot be shown exactly.
	shown agent.Call
}

// decodePermissionRequest reads the call and the options apart. A malformed option ends decoding,
// and must not hide what the call would do.
func decodePermissionRequest(message *jsonrpc.Message) permissionRequest {
	var params struct {
		Call    toolCall        `json:"toolCall"`
		Options json.RawMessage `json:"options"`
	}
	message.Decode(&params)
	request := permissionRequest{call: params.Call, shown: describeCall(params.Call, message)}
	_ = json.Unmarshal(params.Options, &request.options)
	return request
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
	writes := call.is(sdk.ToolKindEdit, sdk.ToolKindDelete, sdk.ToolKindMove)
	if writes && launch.Permission == job.Read {
		return false
	}
	if launch.Unrestricted() || call.is(sdk.ToolKindThink) {
		return true
	}
	for server := range launch.MCPServers {
		if callsMCPServer(call, server) {
			return true // the operator has chosen these servers
		}
	}
	if call.is(sdk.ToolKindExecute) {
		return launch.Shell != nil
	}
	if !writes && !call.is(sdk.ToolKindRead, sdk.ToolKindSearch) {
		return false
	}
	locations := call.locations()
	for _, location := range locations {
		if !allowsFile(launch, location.Path, writes) {
			return false
		}
	}
	return len(locations) > 0
}

func allowsFile(launch agent.Launch, path string, writes bool) bool {
	switch {
	case launch.Shell == nil:
		return inWorkspace(launch.Dir, path)
	case writes:
		return launch.Shell.CheckWrite(path) == nil
	}
	return launch.Shell.CheckRead(path) == nil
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
