package claude

import (
	"encoding/json"
	"io/fs"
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

// workOnly is an agent.Shell that allows the files in /work.
type workOnly struct{ agent.Shell }

func (w workOnly) CheckRead(path string) error { return w.CheckWrite(path) }

func (workOnly) CheckWrite(path string) error {
	if !config.Contains("/work", path) {
		return fs.ErrPermission
	}
	return nil
}

func TestTheSettingsHoldEachPermission(t *testing.T) {
	const (
		common = `"disableAllHooks": true, "disableSkillShellExecution": true, "disableBundledSkills": true, ` +
			`"cleanupPeriodDays": 36500`
		denySecrets   = `"Read(//data)", "Read(//data/**)", "Edit(//data)", "Edit(//data/**)"`
		allowAttached = `"Read(//home/attachments)", "Read(//home/attachments/**)"`
		sandboxOn     = `"enabled": true, "failIfUnavailable": true, "allowUnsandboxedCommands": false, "autoAllowBashIfSandboxed": true`
	)
	user := agent.Host{UserHome: "/user", Secrets: []string{"/data"}}
	rules := agent.Rules{
		Top: "/work", Write: []string{"/work"}, Hide: []string{"/data", "/keys"}, Protect: []string{"/work/hooks"}, Temp: "/temp",
		Reach: []config.Destination{{Host: "registry.test", Port: 443}},
	}
	for name, c := range map[string]struct {
		launch agent.Launch
		want   string
	}{
		"confined by the worker": {
			agent.Launch{Permission: job.Read},
			`{` + common + `}`,
		},
		"full": {
			agent.Launch{Host: user, Permission: job.Full, Rules: agent.Rules{Hide: rules.Hide}},
			`{` + common + `, "permissions": {"deny": [` + denySecrets + `]}}`,
		},
		"edit": {
			agent.Launch{Host: user, Permission: job.Edit, Dir: "/work", Shell: workOnly{}, Rules: agent.Rules{Hide: rules.Hide}},
			`{` + common + `, "permissions": {"ask": ["Skill"], "deny": [` + denySecrets + `]}}`,
		},
		"edit in the CLI's own sandbox": {
			agent.Launch{Host: user, Home: "/home", Permission: job.Edit, Rules: rules},
			`{` + common + `, "permissions": {"ask": ["Skill"],
				"allow": [` + allowAttached + `, "Read(//work)", "Read(//work/**)"], "deny": [` + denySecrets + `,
				"Read(//keys)", "Read(//keys/**)", "Edit(//keys)", "Edit(//keys/**)", "Edit(//work/hooks)", "Edit(//work/hooks/**)"]},
			"sandbox": {` + sandboxOn + `,
				"filesystem": {"allowWrite": ["/temp", "/work"], "denyRead": ["/data", "/keys"], "denyWrite": ["/work/hooks"]},
				"network": {"allowedDomains": ["registry.test"], "allowLocalBinding": true}}}`,
		},
		"edit with a broken sandbox": {
			agent.Launch{Host: user, Home: "/home", Permission: job.Edit, Sandbox: agent.Sandbox{Problem: "broken"}},
			`{` + common + `, "permissions": {"allow": [` + allowAttached + `], "deny": [` + denySecrets + `], "ask": ["Skill", "Bash"]}}`,
		},
		"read": {
			agent.Launch{Host: user, Home: "/home", Permission: job.Read, Dir: "/work", Rules: agent.Rules{Temp: "/temp"}},
			`{` + common + `, "permissions": {"ask": ["Skill"], "allow": [` + allowAttached + `],
				"deny": [` + denySecrets + `, "Agent(isolation:*)"]},
			"sandbox": {` + sandboxOn + `, "network": {},
				"filesystem": {"allowWrite": ["/temp"], "denyRead": ["/data"], "denyWrite": ["/work"]}}}`,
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
		{agent.Launch{Host: user, Permission: job.Edit}, "Bash", true},
		{agent.Launch{Host: user, Permission: job.Edit, Sandbox: agent.Sandbox{Problem: "broken"}}, "Bash", false},
		{agent.Launch{Host: user, Permission: job.Edit, Shell: workOnly{}}, "Write", true},
		{agent.Launch{Host: user, Permission: job.Read, Shell: workOnly{}}, "Write", false},
		{agent.Launch{Host: user, Permission: job.Edit, Shell: workOnly{}}, "Grep", false},
		{agent.Launch{Host: user, Permission: job.Edit, Shell: workOnly{}}, "WebFetch", false},
		{agent.Launch{Host: user, Permission: job.Edit}, "Write", false}, // The CLI asks only about a file outside the workspace.
		{agent.Launch{Host: user, Permission: job.Read}, "WebSearch", true},
		{agent.Launch{Host: user, Permission: job.Read}, "mcp__docs__search", true},
		{agent.Launch{Permission: job.Read}, "Bash", true},
		{agent.Launch{Permission: job.Read}, "Write", false},
	} {
		call := toolUse{Tool: c.tool, Input: toolInput{FilePath: "/work/file", Path: "/elsewhere"}}
		if got := check(c.launch, call) == nil; got != c.want {
			t.Errorf("%s is allowed with %s and confined %v: %v", c.tool, c.launch.Permission, c.launch.Confined(), got)
		}
	}
}

func TestMCPServersHaveTheCLIsFieldNames(t *testing.T) {
	launch := agent.Launch{MCPServers: map[string]config.MCPServer{
		"local":  {Command: []string{"serve"}},
		"remote": {URL: "https://mcp.test"},
	}}
	checkJSON(t, mcpConfig(launch.ResolveMCPServers(), agent.UserServers{"own": map[string]any{"type": "sse"}}), `{"mcpServers": {
		"own": {"type": "sse"},
		"local": {"command": "serve", "args": [], "env": {}},
		"remote": {"type": "http", "url": "https://mcp.test", "headers": {}}
	}}`)
}
