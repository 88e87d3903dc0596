package codex

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/pelletier/go-toml/v2"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// userWith returns a host that has two keys, and these files in its user's Codex folder.
func userWith(t *testing.T, files map[string]string) agent.Host {
	host := agent.Host{Env: map[string]string{"OPENAI_API_KEY": "k", "MY_KEY": "k"}, UserHome: t.TempDir()}
	for name, content := range files {
		testenv.Write(t, filepath.Join(host.UserHome, homeDir, name), content)
	}
	return host
}

func TestTheUsersProviderAndLoginComeBeforeAKey(t *testing.T) {
	const ownProvider = "model_provider = 'mine'\n[model_providers.mine]\nenv_key = 'MY_KEY'"
	for _, c := range []struct {
		files     map[string]string
		login     string
		variables []string
	}{
		{nil, "OPENAI_API_KEY", []string{"OPENAI_API_KEY"}},
		{map[string]string{"auth.json": "{}"}, "your Codex login", nil},
		{map[string]string{"auth.json": "{}", "config.toml": ownProvider}, "your model provider mine", []string{"MY_KEY"}},
	} {
		account := Adapter{}.Account(userWith(t, c.files))
		if account.Login != c.login || account.Problem != "" || !slices.Equal(slices.Sorted(maps.Keys(account.Env)), c.variables) {
			t.Errorf("with %v the account is %+v, want %q with %v", c.files, account, c.login, c.variables)
		}
	}
}

func TestTheConfigHasTheUsersModelAndTheOperatorsServersAndHidesTheKey(t *testing.T) {
	launch := agent.Launch{
		Host: userWith(t, map[string]string{"config.toml": "model = 'mine'\nsandbox_mode = 'all'\n[mcp_servers.users]\ncommand = 'x'"}),
		Home: t.TempDir(),
		MCPServers: map[string]config.MCPServer{
			"local":  {Command: []string{"serve", "--all"}},
			"remote": {URL: "https://mcp.test", Headers: map[string]string{"Key": "k"}},
		},
	}
	user, err := readUser(launch.Host)
	testenv.Must(t, err)
	testenv.Must(t, writeConfig(launch, user))
	content, err := os.ReadFile(filepath.Join(launch.Home, configFile))
	testenv.Must(t, err)
	var written table
	testenv.Must(t, toml.Unmarshal(content, &written))

	if written["model"] != "mine" || written["sandbox_mode"] != nil {
		t.Errorf("the config is not the user's model without the user's sandbox:\n%s", content)
	}
	if hidden := written["shell_environment_policy"].(table)["exclude"].([]any); !slices.Contains(hidden, "OPENAI_API_KEY") {
		t.Errorf("commands lack only %v, so they get the key", hidden)
	}
	var want table
	testenv.Must(t, toml.Unmarshal([]byte(`
		[local]
		command = "serve"
		args = ["--all"]
		env = {}
		env_vars = ["`+job.TurnVariable+`"]
		required = true
		default_tools_approval_mode = "approve"
		[remote]
		url = "https://mcp.test"
		http_headers = {Key = "k"}
		required = true
		default_tools_approval_mode = "approve"`), &want))
	if diff := cmp.Diff(want, written["mcp_servers"]); diff != "" {
		t.Errorf("the MCP servers (-want +got):\n%s", diff)
	}
}

func TestSecretsAreHiddenByBubblewrapOrElseByTheProfiles(t *testing.T) {
	secret := t.TempDir()
	launch := agent.Launch{
		Host:       agent.Host{UserHome: "/user", Secrets: []string{secret}},
		Permission: job.Edit,
		Program:    "codex",
		Find:       func(name string) (string, error) { return name, nil },
	}
	rule := func() any { return permissionProfiles(launch)[editProfile].(table)["filesystem"].(table)[secret] }
	if got := rule(); got != "deny" {
		t.Errorf("without bubblewrap, the rule for the secret is %v", got)
	}
	launch.Sandbox.Nests = true
	want := []string{"bwrap", "--dev-bind", "/", "/", "--tmpfs", secret, "codex", "app-server"}
	if got := commandLine(launch, "app-server"); !slices.Equal(got, want) || rule() != nil {
		t.Errorf("with bubblewrap, the command is %q and the rule is %v", got, rule())
	}
}
