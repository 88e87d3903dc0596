package claude

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// checkJSON compares a value, as the CLI would decode it, with the wanted JSON.
func checkJSON(t *testing.T, value any, wantJSON string) {
	t.Helper()
	encoded, err := json.Marshal(value)
	testenv.Must(t, err)
	var got, want any
	testenv.Must(t, json.Unmarshal(encoded, &got))
	testenv.Must(t, json.Unmarshal([]byte(wantJSON), &want))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTheSettingsHoldEachPermission(t *testing.T) {
	const (
		common      = `"disableAllHooks": true, "cleanupPeriodDays": 36500`
		denySecrets = `"Read(//data)", "Read(//data/**)", "Edit(//data)", "Edit(//data/**)"`
		sandboxOn   = `"enabled": true, "failIfUnavailable": true, "allowUnsandboxedCommands": false, "autoAllowBashIfSandboxed": true`
	)
	user := agent.Host{UserHome: "/user", Secrets: []string{"/data"}}
	for name, c := range map[string]struct {
		launch agent.Launch
		want   string
	}{
		"confined by the worker": {
			agent.Launch{Permission: job.Read},
			`{` + common + `}`,
		},
		"full": {
			agent.Launch{Host: user, Permission: job.Full},
			`{` + common + `, "permissions": {"deny": [` + denySecrets + `]}}`,
		},
		"edit": {
			agent.Launch{Host: user, Permission: job.Edit},
			`{` + common + `, "permissions": {"deny": [` + denySecrets + `]},
			"sandbox": {` + sandboxOn + `, "filesystem": {"denyRead": ["/data"]}}}`,
		},
		"edit with a broken sandbox": {
			agent.Launch{Host: user, Permission: job.Edit, Sandbox: agent.Sandbox{Problem: "broken"}},
			`{` + common + `, "permissions": {"deny": [` + denySecrets + `], "ask": ["Bash"]}}`,
		},
		"read": {
			agent.Launch{Host: user, Permission: job.Read, Dir: "/work"},
			`{` + common + `, "permissions": {"deny": [` + denySecrets + `, "Agent(isolation:*)"]},
			"sandbox": {` + sandboxOn + `, "filesystem": {"denyRead": ["/data"], "denyWrite": ["/work"]}}}`,
		},
	} {
		t.Run(name, func(t *testing.T) { checkJSON(t, settingsFor(c.launch, userConfig{}), c.want) })
	}
}

func TestAToolThatTheCLIAsksAboutIsAllowedByThePermission(t *testing.T) {
	user := agent.Host{UserHome: "/user"}
	for _, c := range []struct {
		launch agent.Launch
		tool   string
		want   bool
	}{
		{agent.Launch{Host: user, Permission: job.Full}, "Bash", true},
		{agent.Launch{Host: user, Permission: job.Edit}, "Bash", false},
		{agent.Launch{Host: user, Permission: job.Edit}, "Write", false}, // The CLI asks only about a file outside the workspace.
		{agent.Launch{Host: user, Permission: job.Read}, "WebSearch", true},
		{agent.Launch{Host: user, Permission: job.Read}, "mcp__docs__search", true},
		{agent.Launch{Permission: job.Read}, "Bash", true},
		{agent.Launch{Permission: job.Read}, "Write", false},
	} {
		if got := allows(c.launch, c.tool); got != c.want {
			t.Errorf("%s is allowed with %s and confined %v: %v", c.tool, c.launch.Permission, c.launch.Confined(), got)
		}
	}
}

func TestMCPServersHaveTheCLIsFieldNames(t *testing.T) {
	launch := agent.Launch{MCPServers: map[string]config.MCPServer{
		"local":  {Command: []string{"serve"}},
		"remote": {URL: "https://mcp.test"},
	}}
	checkJSON(t, mcpConfig(launch.ResolveMCPServers()), `{"mcpServers": {
		"local": {"command": "serve", "args": [], "env": {}},
		"remote": {"type": "http", "url": "https://mcp.test", "headers": {}}
	}}`)
}
