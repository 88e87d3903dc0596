//go:build unix

package agent

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
)

func TestWriteFileFollowsNoLinkOutOfTheHome(t *testing.T) {
	launch := Launch{Home: t.TempDir()}
	outside := filepath.Join(t.TempDir(), "file")
	testenv.Write(t, outside, "untouched")
	testenv.Must(t, os.Symlink(outside, filepath.Join(launch.Home, "file")))
	testenv.Must(t, os.Symlink(filepath.Dir(outside), filepath.Join(launch.Home, "folder")))

	testenv.Must(t, launch.WriteFile("file", []byte("ours")))
	testenv.Must(t, launch.WriteFile("folder/file", []byte("ours")))
	for path, want := range map[string]string{outside: "untouched", launch.Home + "/file": "ours", launch.Home + "/folder/file": "ours"} {
		if content, err := os.ReadFile(path); string(content) != want {
			t.Errorf("%s holds %q (%v), want %q", path, content, err, want)
		}
	}
}

func TestWorkspaceInstructionsComeOnlyFromARegularFileInside(t *testing.T) {
	launch := Launch{Dir: t.TempDir()}
	outside := filepath.Join(t.TempDir(), "file")
	testenv.Write(t, outside, "a secret")
	testenv.Write(t, filepath.Join(launch.Dir, "AGENTS.md"), "\ufeffUse tabs.")
	testenv.Must(t, os.Symlink(outside, filepath.Join(launch.Dir, "link.md")))
	testenv.Must(t, syscall.Mkfifo(filepath.Join(launch.Dir, "pipe.md"), 0o600))

	if got := launch.WorkspaceInstructions("AGENTS.md"); !strings.HasSuffix(got, "from AGENTS.md\n\nUse tabs.") {
		t.Errorf("AGENTS.md gave %q", got)
	}
	for _, name := range []string{"missing.md", "link.md", "pipe.md"} {
		if got := launch.WorkspaceInstructions(name); got != "" {
			t.Errorf("%s gave %q, want nothing", name, got)
		}
	}
}
