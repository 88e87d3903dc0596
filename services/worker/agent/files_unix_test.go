//go:build unix

package agent

import (
	"os"
	"path/filepath"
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
