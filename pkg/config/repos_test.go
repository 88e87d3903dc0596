package config_test

import (
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
)

const repoEntry = "repos:\n  - url: https://example.com/team\n    "

func TestSetupInputsMatchFilesFoldersAndGlobsFromTheTop(t *testing.T) {
	s, err := loadAgentsFile(t, repoEntry+"setup: make\n    setup_inputs: [./go.sum, /patches/, '**/package.json', 'req*.{txt,in}']\n")
	testenv.Must(t, err)
	entry := s.Repo("https://example.com/team/app.git")
	for name, want := range map[string]bool{
		"go.sum":               true,
		"tools/go.sum":         false,
		"patches/a/b.patch":    true,
		"patches.md":           false,
		"package.json":         true,
		"web/.ui/package.json": true,
		"requirements.in":      true,
		"README.md":            false,
	} {
		if got := entry.IsSetupInput(name); got != want {
			t.Errorf("%s is an input: %v, want %v", name, got, want)
		}
	}
}

func TestAMistakeInARepositorysEntryIsRefusedWithItsLine(t *testing.T) {
	for _, mistake := range []string{
		"setup_inputs: [go.sum]",
		"setup_inputs: []\n    setup: make",
		"setup_inputs: [../go.sum]\n    setup: make",
		"setup_inputs: ['[a']\n    setup: make",
		"setup_inputs: ['!docs']\n    setup: make",
		"prepared: -1",
		"prepared: 1.5",
		"prepared: 257",
		"prepared:",
	} {
		_, err := loadAgentsFile(t, repoEntry+mistake+"\n")
		if err == nil || !strings.Contains(err.Error(), "line 3") {
			t.Errorf("%q gives %v, want line 3", mistake, err)
		}
	}
}
