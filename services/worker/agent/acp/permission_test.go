package acp

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

func TestAnUnconfinedAgentIsHeldToItsPermission(t *testing.T) {
	workspace := config.RealPath(t.TempDir())
	if err := os.Symlink(t.TempDir(), filepath.Join(workspace, "link")); err != nil {
		t.Fatal(err)
	}
	tests := []struct {
		permission job.Permission
		call       string
		want       bool
	}{
		{job.Read, `{"kind":"read","locations":[{"path":"file"}]}`, true},
		{job.Read, `{"kind":"edit","locations":[{"path":"file"}]}`, false},
		{job.Read, `{"kind":"think"}`, true},
		{job.Edit, `{"kind":"edit","locations":[{"path":"file"}]}`, true},
		{job.Edit, `{"kind":"edit"}`, false},
		{job.Edit, `{"kind":"move","locations":[{"path":"file"},{"path":"../file"}]}`, false},
		{job.Edit, `{"kind":"edit","locations":[{"path":"../file","line":"one"},{"path":"file"}]}`, false},
		{job.Edit, `{"kind":"edit","locations":[{"path":"file"},7,{"path":"../file"}]}`, false},
		{job.Edit, `{"kind":"edit","locations":[{"path":"link/file"}]}`, false},
		{job.Edit, `{"kind":"edit","locations":[{"path":"sub/.GIT/config"}]}`, false},
		{job.Edit, `{"kind":"execute","locations":[{"path":"file"}]}`, false},
		{job.Edit, `{"kind":"other","toolCallId":"mcp_docs_search-1"}`, true},
		{job.Edit, `{"kind":"other","toolCallId":"mcp_unknown_search-1"}`, false},
		{job.Edit, `{"kind":"new_kind","toolCallId":"mcp_docs_search-1"}`, false},
		{job.Full, `{"kind":"execute"}`, true},
	}
	for _, test := range tests {
		launch := agent.Launch{
			Host:       agent.Host{UserHome: "/home/user"},
			Permission: test.permission,
			Dir:        workspace,
			MCPServers: map[string]config.MCPServer{"docs": {}},
		}
		// The malformed option must not hide the call that follows it.
		request := decodePermissionRequest(&jsonrpc.Message{Params: json.RawMessage(`{"options":[7],"toolCall":` + test.call + `}`)})
		if got := allows(launch, request.call); got != test.want {
			t.Errorf("with %s, allows(%s) = %v, want %v", test.permission, test.call, got, test.want)
		}
	}
}
