package launcher

import (
	"strings"
	"testing"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/agent"
)

func TestTheSandboxsLimitNamesItsRemedy(t *testing.T) {
	remedy := confinement{settings: &config.Settings{}}.whyNotShare("/usr/bin/cli")
	for chartValues, wants := range map[string][]string{
		"":              {"no /tmp", "allow user namespaces", " SHIM_TRUSTED_CALLERS=true"},
		"workers.codex": {"no /tmp", "workers.codex.mode=pod", " settings.SHIM_TRUSTED_CALLERS=true"},
	} {
		for _, want := range wants {
			if got := describeLimit(remedy, chartValues); !strings.Contains(got, want) {
				t.Errorf("the limit is %q, want it to say %q", got, want)
			}
		}
	}
	if got := describeLimit("", ""); got != "" {
		t.Errorf("where agents share, the limit is %q", got)
	}
}

func TestInASandboxContainerOnlyNpmIsPointedAtHome(t *testing.T) {
	settings := &config.Settings{SandboxSocket: "sandbox", Env: map[string]string{"PATH": "/bin"}}
	launch := agent.Launch{Home: "/home", Temp: "/temp"}
	env := environment(settings, config.Agent{}, launch)
	if env["NPM_CONFIG_PREFIX"] != "/home/.local" || env["PATH"] != "/bin:/home/.local/bin" || env["JAVA_TOOL_OPTIONS"] != "" {
		t.Errorf("the environment is %v", env)
	}
	env = environment(settings, config.Agent{Env: map[string]string{"NPM_CONFIG_PREFIX": "/chosen"}}, launch)
	if got := env["NPM_CONFIG_PREFIX"]; got != "/chosen" {
		t.Errorf("the operator's prefix became %q", got)
	}
}
