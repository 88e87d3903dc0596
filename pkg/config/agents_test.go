package config_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
)

func loadAgentsFile(t *testing.T, text string) (*config.Settings, error) {
	file := filepath.Join(t.TempDir(), "agents.yaml")
	testenv.Write(t, file, text)
	return config.Load(map[string]string{"SHIM_AGENTS_FILE": file})
}

func TestASlipInTheAgentsFileIsRefusedWithItsLine(t *testing.T) {
	for slip, line := range map[string]int{
		"key_env:\n    url_env:": 4, "state_dir: # .own": 4, "state_files:\n    #  - own.db": 4, "state_files: []": 4, "memory_mb: 1.024": 4,
		"memory_mb: -1": 4, "env: {A: }": 4, "pass_env: ['*']": 4, "pass_env: [SHIM_TOKEN]": 4, "trusted_repos: [example.com]": 4,
		"memory_mb: 1\nrepos:\n  - url: https://example.com\n    setup:": 7, "memory_mb: 1\nrepos:\n  - setup: make": 6,
	} {
		_, err := loadAgentsFile(t, "agents:\n  own:\n    command: [own]\n    "+slip+"\n")
		if err == nil || !strings.Contains(err.Error(), fmt.Sprint("line ", line)) {
			t.Errorf("%q gives %v, want line %d", slip, err, line)
		}
	}
}

func TestTheAgentsFileTakesEmptySectionsAndNumbersAsText(t *testing.T) {
	s, err := loadAgentsFile(t, "repos:\nagents:\n  claude:\n    env: {GO_VERSION: 1.20, EMPTY: ''}\n")
	testenv.Must(t, err)
	if got := fmt.Sprint(s.Custom.Agents["claude"].Env); got != "map[EMPTY: GO_VERSION:1.20]" {
		t.Error(got)
	}
}

func TestABlankThatGivesAnAgentNothingIsTaken(t *testing.T) {
	for _, blank := range []string{
		"", "instructions:", "env:", "mcp_servers:\n    #  docs: {command: [docs]}", "trusted_repos:\n    #  - https://example.com/",
		"pass_env:", "files:", "mcp_servers:\n      docs:\n        command: [docs]\n        env:\n        headers:",
	} {
		if _, err := loadAgentsFile(t, "agents:\n  claude:\n    "+blank+"\n"); err != nil {
			t.Errorf("%q gives %v", blank, err)
		}
	}
}

func TestASlipInASettingWidensNothing(t *testing.T) {
	for _, setting := range []string{
		"SHIM_ALLOWED_REPOS=,", "SHIM_ALLOWED_HOSTS= , ", "SHIM_ALLOWED_REPO=https://example.com",
		"SHIM_PERMISSIONS=read", "shim_permission=read",
		"SHIM_ISOLATON=context", "SHIM_KEEP_CONTEXTS_S=86.400", `SHIM_TOKEN=""`, "SHIM_CLAUDE_TOKEN=${CLAUDE_TOKEN}", "SHIM_TOKEN=$(TOKEN)",
	} {
		name, value, _ := strings.Cut(setting, "=")
		_, err := config.Load(map[string]string{name: value, "SHIM_LISTEN": ":9910"})
		if err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s gives %v", setting, err)
		}
	}
	// Kubernetes sets the first two for a Service named shim.
	_, err := config.Load(map[string]string{"SHIM_PORT": "tcp://10.0.0.1:80", "SHIM_SERVICE_HOST": "10.0.0.1", "SHIM_RETRY_S": "0.001"})
	testenv.Must(t, err)
}

func FuzzAnAgentsFileIsReadOrRefused(f *testing.F) {
	f.Add("agents:\n  own: &own\n    command: [own]\n    memory_mb: 1\n  other: {<<: *own}\nrepos: &r [*r]\n")
	f.Fuzz(func(t *testing.T, text string) {
		s, err := loadAgentsFile(t, text)
		for name, agent := range s.Custom.Agents {
			if err == nil && agent.MemoryMB < 0 {
				t.Errorf("%s has %d MB", name, agent.MemoryMB)
			}
		}
	})
}
