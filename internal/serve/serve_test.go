package serve

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/daemon"
	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/config"
)

func TestTheOwnersTokenIsMadeOnceAndKeptPrivate(t *testing.T) {
	settings := &config.Settings{DataDir: t.TempDir() + "/my data"}
	first, err := OwnerToken(settings, "")
	testenv.Must(t, err)
	second, err := OwnerToken(settings, "")
	testenv.Must(t, err)
	if len(first.Value) < 20 || second != first || first.Expression != "$(cat '"+settings.TokenFile()+"')" {
		t.Errorf("got %+v, and then %+v", first, second)
	}
	info, err := os.Stat(settings.TokenFile())
	testenv.Must(t, err)
	if info.Mode().Perm() != 0o600 {
		t.Errorf("the file's mode is %v", info.Mode())
	}

	testenv.Write(t, settings.TokenFile(), "\ufeffedited\r\n")
	if edited, err := OwnerToken(settings, ""); edited.Value != "edited" {
		t.Errorf("the edited file gave %+v (%v)", edited, err)
	}
}

func TestAGivenTokenIsShownByWhereItCameFrom(t *testing.T) {
	for file, expression := range map[string]string{"": "$SHIM_TOKEN", "/run/token": "$(cat /run/token)"} {
		token, err := OwnerToken(&config.Settings{Token: "given"}, file)
		if want := (Token{Value: "given", Expression: expression}); token != want {
			t.Errorf("got %+v (%v), want %+v", token, err, want)
		}
	}
}

func TestOtherCallersNeedIsolation(t *testing.T) {
	for _, settings := range []config.Settings{{CallersFile: "callers.yaml"}, {OIDCIssuer: "https://id.example.com"}} {
		settings.Isolation = config.IsolateUser
		if CheckIsolation(&settings) == nil {
			t.Errorf("%q %q was accepted", settings.CallersFile, settings.OIDCIssuer)
		}
		settings.Isolation = config.IsolateContext
		testenv.Must(t, CheckIsolation(&settings))
	}
	testenv.Must(t, CheckIsolation(&config.Settings{Isolation: config.IsolateUser}))
}

func TestOnASharedNATSOnlyInstalledAgentsAreServed(t *testing.T) {
	t.Setenv("PATH", "")
	installed, err := os.Executable()
	testenv.Must(t, err)
	settings := &config.Settings{
		Env:    map[string]string{"SHIM_CODEX_BIN": installed},
		Custom: config.Custom{Agents: map[string]config.Agent{"own": {Command: []string{installed, "--acp"}}}},
	}
	if got := Agents(settings); !slices.Equal(got, []string{"claude", "codex", "gemini", "own"}) {
		t.Errorf("with the embedded NATS the agents are %v", got)
	}
	settings.NATSURL = "nats://shared.example.com"
	if got := Agents(settings); !slices.Equal(got, []string{"codex", "own"}) {
		t.Errorf("with a shared NATS the agents are %v", got)
	}
}

type fakeWorker struct {
	daemon.Worker
	readiness bus.Readiness
}

func (w fakeWorker) Readiness(context.Context) bus.Readiness { return w.readiness }

func TestTheWelcomeSaysHowToConnectWithoutShowingTheToken(t *testing.T) {
	var out strings.Builder
	Welcome{Out: &out, Token: Token{Value: "secret", Expression: "$SHIM_TOKEN"}}.Print(t.Context(), "[::]:9910", map[string]daemon.Worker{
		"codex":  fakeWorker{readiness: bus.Readiness{Problem: "install it"}},
		"claude": fakeWorker{readiness: bus.Readiness{Ready: true, Version: "2.0", Login: "a key", Limits: []string{"it is untested"}}},
	})
	for _, want := range []string{
		"  claude  ready: version 2.0, using a key\n          it is untested\n  codex   not ready: install it\n",
		`agentshim http://127.0.0.1:9910/mcp --header "Authorization: Bearer $SHIM_TOKEN"`,
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is not in:\n%s", want, out.String())
		}
	}
	if strings.Contains(out.String(), "secret") {
		t.Errorf("the token is in:\n%s", out.String())
	}
}
