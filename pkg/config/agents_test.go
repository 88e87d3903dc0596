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

func TestAMistakeInTheAgentsFileIsRefusedWithItsLine(t *testing.T) {
	for mistake, line := range map[string]int{
		"key_env:\n    url_env:":        4,
		"state_dir: # .own":             4,
		"state_files:\n    #  - own.db": 4,
		"state_files: []":               4,
		"memory_mb: 1.024":              4,
		"memory_mb: -1":                 4,
		"env: {A: }":                    4,
		"pass_env: ['*']":               4,
		"pass_env: [SHIM_TOKEN]":        4,
		"trusted_repos: [example.com]":  4,

		"memory_mb: 1\nrepos:\n  - url: https://example.com\n    setup:": 7,
		"memory_mb: 1\nrepos:\n  - setup: make":                          6,
	} {
		_, err := loadAgentsFile(t, "agents:\n  own:\n    command: [own]\n    "+mistake+"\n")
		if err == nil || !strings.Contains(err.Error(), fmt.Sprint("line ", line)) {
			t.Errorf("%q gives %v, want line %d", mistake, err, line)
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

func TestABlankSectionThatGrantsNothingIsAccepted(t *testing.T) {
	for _, blank := range []string{
		"", "instructions:", "env:", "mcp_servers:\n    #  docs: {command: [docs]}", "trusted_repos:\n    #  - https://example.com/",
		"pass_env:", "files:", "mcp_servers:\n      docs:\n        command: [docs]\n        env:\n        headers:",
	} {
		if _, err := loadAgentsFile(t, "agents:\n  claude:\n    "+blank+"\n"); err != nil {
			t.Errorf("%q gives %v", blank, err)
		}
	}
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
