package connect

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
)

const gatewayURL = "https://agents.example.com"

func newSetup(url string) Setup {
	variables := map[string]string{
		"HOME":           "/home/user",
		"PATH":           "/shell/bin",
		"LC_ALL":         "C",
		"HTTPS_PROXY":    "http://user:secret@proxy",
		"OPENAI_API_KEY": "secret",
		"SHIM_TOKEN":     "secret",
		"SHIM_GIT_TOKEN": "secret",
		"SHIM_IDLE_S":    "77",
	}
	if url != "" {
		variables["SHIM_URL"] = url
	}
	return Setup{
		Settings:       &config.Settings{URL: url, Env: maps.Clone(variables)},
		Program:        "/bin/agentshim",
		Variables:      variables,
		RawEnvironment: map[string]string{"SHIM_GIT_TOKEN_FILE": "/run/git"},
	}
}

func TestEveryConfigParsesAndHoldsNoSecret(t *testing.T) {
	viaStdio := newSetup(gatewayURL)
	viaStdio.ViaStdio = true
	for _, client := range Clients() {
		parse := yaml.Unmarshal // It reads JSON too.
		if client == "codex" {
			parse = toml.Unmarshal
		}
		for _, setup := range []Setup{newSetup(""), newSetup(gatewayURL), viaStdio} {
			snippet, err := Config(client, setup)
			testenv.Must(t, err)
			testenv.Must(t, parse([]byte(snippet.Text), new(map[string]any)))
			if strings.Contains(snippet.Text, "secret") || strings.Contains(snippet.Text, "%!") {
				t.Errorf("%s got:\n%s", client, snippet.Text)
			}
		}
	}
}

func TestAConfigSuitsItsClient(t *testing.T) {
	for _, test := range []struct {
		client string
		url    string
		has    []string
		lacks  []string
	}{
		{"Claude", "", []string{`"stdio"`, `"${OPENAI_API_KEY}"`, `"77"`, `"/run/git"`}, nil},
		{"claude-code", "", nil, []string{"wait-s", "PATH", "HOME", "LC_", "SHIM_TOKEN"}},
		{"claude_desktop", "", []string{`"--wait-s"`, `"100000"`, "/shell/bin"}, []string{"OPENAI_API_KEY"}},
		{"claude-desktop", gatewayURL, []string{`"SHIM_URL": "` + gatewayURL}, []string{"PATH", "SHIM_IDLE_S"}},
		{"codex", "", []string{"env_vars = ['HTTPS_PROXY', 'OPENAI_API_KEY', 'AGENTSHIM_TURN']"}, []string{"OPENAI_API_KEY ="}},
		{"codex", gatewayURL, []string{"bearer_token_env_var = 'SHIM_TOKEN'", "tool_timeout_sec = 3600"}, nil},
		{"cursor", "", []string{`"45"`}, nil},
		{"cursor", gatewayURL, []string{"Bearer ${env:SHIM_TOKEN}"}, nil},
		{"gemini-cli", gatewayURL, []string{`"httpUrl"`, "/mcp?max_chars=30000&wait_s=3500", "3600000"}, []string{`"url"`}},
		{"hermes", "", []string{"timeout: 3600"}, nil},
		{"hermes", gatewayURL, []string{"Bearer ${SHIM_TOKEN}"}, nil},
		{"opencode", "", []string{`"type": "local"`}, nil},
		{"opencode", gatewayURL, []string{`"type": "remote"`, "wait_s=45"}, nil},
		{"VS Code", "", []string{`"servers"`}, nil},
		{"vscode", gatewayURL, []string{`"type": "http"`}, nil},
	} {
		snippet, err := Config(test.client, newSetup(test.url))
		testenv.Must(t, err)
		for _, part := range slices.Concat(test.has, test.lacks) {
			if want := slices.Contains(test.has, part); strings.Contains(snippet.Text, part) != want {
				t.Errorf("%s should have %s: %v, but got:\n%s", test.client, part, want, snippet.Text)
			}
		}
	}
}

func TestOnlyAClientWithoutReferencesIsToldOfMissingSecrets(t *testing.T) {
	for client, want := range map[string][]string{"claude-desktop": {"HTTPS_PROXY", "OPENAI_API_KEY"}, "cursor": nil} {
		if snippet, err := Config(client, newSetup("")); err != nil || !slices.Equal(snippet.MissingSecrets, want) {
			t.Errorf("%s misses %v (%v), want %v", client, snippet.MissingSecrets, err, want)
		}
	}
}

func TestAnUnknownClientIsToldTheChoices(t *testing.T) {
	if _, err := Config("emacs", newSetup("")); err == nil || !strings.Contains(err.Error(), "use one of claude-code") {
		t.Errorf("got %v", err)
	}
}
