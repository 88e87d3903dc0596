package workspace

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/launcher"
)

func keyWith(isolation config.Isolation, about agent.Description) launcher.Key {
	return launcher.Key{Launcher: &launcher.Launcher{Settings: &config.Settings{Isolation: isolation}, Agent: about}}
}

func TestOnlyTheAgentsOwnSmallThingsInHomeAreStored(t *testing.T) {
	for _, test := range []struct {
		name         string
		about        agent.Description
		stored, told []string
	}{
		{
			name:   "a known CLI",
			about:  agent.Description{TranscriptDir: ".cli/sessions"},
			stored: []string{".config/git/ignore", ".local/bin/tool", "bin/tool", "notes"},
			told:   []string{".netrc", ".config/gh", ".local/share/other"},
		},
		{
			name:   "a foreign CLI",
			about:  agent.Description{TranscriptDir: ".local/share/other/sessions", Foreign: true},
			stored: []string{".config/git/ignore", ".local/bin/tool", "bin/tool"},
			told:   []string{".cli", ".netrc", "go", "notes", ".config/gh", ".local/share/other"},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			dir := Dir{Path: t.TempDir()}
			for _, name := range []string{
				".cli/login", ".netrc", ".config/gh/hosts.yml", ".config/git/credentials", ".config/git/ignore",
				".cache/file", "go/pkg/file", ".local/bin/tool", ".local/share/other/login", "bin/tool", "notes",
			} {
				testenv.Write(t, filepath.Join(dir.Home(), name), "content")
			}
			testenv.Write(t, filepath.Join(dir.Home(), launcher.GitConfigFile), launcher.GitConfig)
			blobs := blobtest.NewMemory()
			saved, err := newHome(dir, keyWith(config.IsolateContext, test.about), blobs, "owner").save(t.Context(), job.Checkpoint{})
			testenv.Must(t, err)

			var stored []string
			layers := snapshot.Layers{Chain: saved.Checkpoint.Home}
			testenv.Must(t, snapshot.Walk(t.Context(), blobs, layers, func(file *snapshot.File) error {
				if !file.Mode.IsDir() {
					stored = append(stored, file.Path)
				}
				return nil
			}))
			slices.Sort(stored)
			if !slices.Equal(stored, test.stored) || !slices.Equal(saved.Checkpoint.HomeLeftOut, test.told) {
				t.Errorf("stored %q and named %q, want %q and %q", stored, saved.Checkpoint.HomeLeftOut, test.stored, test.told)
			}
		})
	}
}

func TestTheAgentsGitConfigReplacesTheOneThatWeWrote(t *testing.T) {
	blobs := blobtest.NewMemory()
	homeWith := func(gitConfig string) (*home, string) {
		dir := Dir{Path: t.TempDir()}
		file := filepath.Join(dir.Home(), launcher.GitConfigFile)
		testenv.Write(t, file, gitConfig)
		return newHome(dir, keyWith(config.IsolateContext, agent.Description{TranscriptDir: ".cli"}), blobs, "owner"), file
	}
	const agents = launcher.GitConfig + "[alias]\n\tmine = status\n"
	used, _ := homeWith(agents)
	saved, err := used.save(t.Context(), job.Checkpoint{})
	testenv.Must(t, err)
	prepared, file := homeWith(launcher.GitConfig)
	testenv.Must(t, prepared.restore(t.Context(), saved.Checkpoint.Home, snapshot.KeepLeftOut))
	if got, err := os.ReadFile(file); string(got) != agents {
		t.Errorf("the restored config is %q, %v", got, err)
	}
}

func TestAUsersOwnHomeIsNeverStored(t *testing.T) {
	if newHome(Dir{}, keyWith(config.IsolateUser, agent.Description{}), nil, "owner") != nil {
		t.Error("HOME would be stored under the user isolation")
	}
}
