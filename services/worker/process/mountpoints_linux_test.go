package process

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
)

func TestOnlyMountPointsThatNoSandboxUsesAreRemoved(t *testing.T) {
	dir := filepath.Join(testenv.Dir(t), `a b\c`)
	in := func(name string) string { return filepath.Join(dir, name) }
	testenv.Write(t, in("full folder/file"), "x")
	testenv.Write(t, in("writable"), "")
	testenv.Must(t, os.Mkdir(in("folder"), 0o755))
	testenv.Must(t, os.WriteFile(in("file"), nil, 0o444))
	testenv.Must(t, os.WriteFile(in("full file"), []byte("x"), 0o444))
	testenv.Must(t, os.Symlink("folder", in("link")))

	sandbox := exec.CommandContext(t.Context(), testenv.Program(t, "bwrap"), "--dev-bind", "/", "/", "--ro-bind", os.DevNull, in("used"), "sh", "-c", "echo; cat")
	stdin, err := sandbox.StdinPipe()
	testenv.Must(t, err)
	stdout, err := sandbox.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, sandbox.Start())
	_, err = bufio.NewReader(stdout).ReadByte()
	testenv.Must(t, err)

	check := func(name string, folder, stays bool) {
		t.Helper()
		removeMountPoints([]MountPoint{{Path: in(name), Folder: folder}})
		if _, err := os.Lstat(in(name)); (err == nil) != stays {
			t.Errorf("%s stays: %v", name, !stays)
		}
	}
	check("link", true, true)
	check("full folder", true, true)
	check("folder", false, true)
	check("folder", true, false)
	check("writable", false, true)
	check("full file", false, true)
	check("file", false, false)
	check("used", false, true)
	testenv.Must(t, stdin.Close())
	testenv.Must(t, sandbox.Wait())
	check("used", false, false)
}
