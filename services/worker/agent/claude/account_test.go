package claude

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/services/worker/agent"
)

func TestTheLoginIsChosenInTheCLIsOwnOrder(t *testing.T) {
	type texts = map[string]string
	login := texts{".claude/.credentials.json": "{}"}
	for name, c := range map[string]struct {
		env, files     texts
		login, problem string
	}{
		"nothing":                {problem: "not signed in"},
		"a saved login":          {files: login, login: "your Claude login"},
		"a login in a keychain":  {files: texts{".claude.json": `{"oauthAccount":{}}`}, login: "your Claude login"},
		"a key before a login":   {env: texts{"ANTHROPIC_API_KEY": "k"}, files: login, login: "ANTHROPIC_API_KEY"},
		"a key from the console": {files: texts{".claude.json": `{"primaryApiKey":"k"}`}, login: "ANTHROPIC_API_KEY"},
		"a key in the settings":  {files: texts{settingsFile: `{"env":{"ANTHROPIC_AUTH_TOKEN":"k"}}`}, login: "ANTHROPIC_AUTH_TOKEN"},
		"a cloud before a key":   {env: texts{"ANTHROPIC_API_KEY": "k", "CLAUDE_CODE_USE_VERTEX": "1"}, login: "CLAUDE_CODE_USE_VERTEX"},
		"faulty settings":        {files: texts{settingsFile: "{"}, problem: "cannot read"},
	} {
		host := agent.Host{Env: texts{}, UserHome: t.TempDir()}
		if c.env != nil {
			host.Env = c.env
		}
		for file, content := range c.files {
			testenv.Write(t, filepath.Join(host.UserHome, file), content)
		}
		account := Adapter{}.Account(host)
		if account.Login != c.login || !strings.HasPrefix(account.Problem, c.problem) || c.problem == "" && account.Problem != "" {
			t.Errorf("%s: the account is %+v, want the login %q and the problem %q", name, account, c.login, c.problem)
		}
	}
}

func TestOnlyTheCLIsOwnVariablesArePassedOn(t *testing.T) {
	host := agent.Host{Env: map[string]string{
		"ANTHROPIC_API_KEY":      "k",
		"CLAUDE_CODE_ENTRYPOINT": "cli",
		"OPENAI_API_KEY":         "k",
		"AWS_SECRET_ACCESS_KEY":  "k",
	}}
	if diff := cmp.Diff(map[string]string{"ANTHROPIC_API_KEY": "k"}, Adapter{}.Account(host).Env); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	host.Env["CLAUDE_CODE_USE_BEDROCK"] = "1"
	if env := (Adapter{}).Account(host).Env; env["AWS_SECRET_ACCESS_KEY"] == "" {
		t.Errorf("with Bedrock the variables are %v, want AWS's among them", env)
	}
}

func TestTheCLIIsToldThatTheProxyLeadsToAnthropicOnlyIfThatIsSafe(t *testing.T) {
	const anthropic = "https://" + apiHost
	policy := []byte("{}")
	for name, c := range map[string]struct {
		modelURL, variable string
		policy             []byte
		want, wantFile     bool
	}{
		"no proxy":               {modelURL: "", variable: "ANTHROPIC_API_KEY"},
		"a gateway":              {modelURL: "https://gateway.test", variable: "ANTHROPIC_API_KEY", policy: policy},
		"a key and no policy":    {modelURL: anthropic, variable: "ANTHROPIC_API_KEY", want: true},
		"a token and no policy":  {modelURL: anthropic, variable: "CLAUDE_CODE_OAUTH_TOKEN"},
		"a token and its policy": {modelURL: anthropic, variable: "CLAUDE_CODE_OAUTH_TOKEN", policy: policy, want: true, wantFile: true},
	} {
		launch := agent.Launch{Host: agent.Host{ModelURL: c.modelURL}, Home: t.TempDir()}
		launch.ReadDocument = func(string, http.Header) []byte { return c.policy }
		got, err := prepareFirstParty(launch, userConfig{env: map[string]string{c.variable: "stand-in"}})
		testenv.Must(t, err)
		if hasFile := agent.Exists(filepath.Join(launch.Home, policyFile)); got != c.want || hasFile != c.wantFile {
			t.Errorf("%s: first party is %v, and the policy's file exists: %v", name, got, hasFile)
		}
	}
}
