package connect

import (
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
)

func signInSetup(url string) Setup {
	setup := newSetup(url)
	delete(setup.Variables, "SHIM_TOKEN")
	setup.OAuth = api.OAuthClient{ClientID: "team-client", Scopes: []string{"openid", "api://app/access"}}
	setup.CallbackPort = DefaultCallbackPort
	return setup
}

// Operators have registered these addresses, so a change to one breaks their users' sign-in.
func TestEachClientSignsInWithTheClientIDAndAFixedRedirectAddress(t *testing.T) {
	redirects := map[string]string{
		"claude-code": "http://localhost:9911/callback",
		"codex":       "http://localhost:9911/callback/V1zffK7uBu4s",
		"cursor":      "http://localhost:8787/callback",
		"gemini":      "http://localhost:9911/oauth/callback",
		"hermes":      "http://127.0.0.1:9911/callback",
		"opencode":    "http://127.0.0.1:9911/callback",
		"vscode":      "http://127.0.0.1:33418/",
	}
	for _, client := range Clients() {
		if clients[client].onlyStdio {
			continue
		}
		for _, url := range []string{gatewayURL, "https://Agents.Example.com:443"} {
			snippet, err := Config(client, signInSetup(url))
			testenv.Must(t, err)
			if snippet.SignIn.RedirectURL != redirects[client] {
				t.Errorf("%s returns to %s, want %s", client, snippet.SignIn.RedirectURL, redirects[client])
			}
			for part, want := range map[string]bool{"team-client": true, "max_chars=": true, "SHIM_TOKEN": false, "/mcp?": false} {
				if strings.Contains(snippet.Text, part) != want {
					t.Errorf("%s should have %s: %v, but got:\n%s", client, part, want, snippet.Text)
				}
			}
		}
	}
}

func TestAClientOnStdioFindsTheCommandLinesLogin(t *testing.T) {
	setup := signInSetup(gatewayURL)
	setup.Variables["SHIM_DATA_DIR"] = "/data"
	snippet, err := Config("claude-desktop", setup)
	testenv.Must(t, err)
	if !strings.Contains(snippet.SignIn.Step, "agentshim login") || !strings.Contains(snippet.Text, `"SHIM_DATA_DIR": "/data"`) {
		t.Errorf("got %+v and:\n%s", snippet.SignIn, snippet.Text)
	}
}

func TestAGatewayCannotMakeTheConfigReferToAVariable(t *testing.T) {
	for _, oauth := range []api.OAuthClient{
		{ClientID: "$GEMINI_API_KEY"},
		{ClientID: "client", Scopes: []string{"openid", "{env:OPENAI_API_KEY}"}},
	} {
		setup := signInSetup(gatewayURL)
		setup.OAuth = oauth
		if snippet, err := Config("gemini", setup); err == nil {
			t.Errorf("got:\n%s", snippet.Text)
		}
	}
}
