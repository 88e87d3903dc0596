//go:build deploy

package release_test

import (
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// npm installs a CLI on Windows as a .cmd file, so the stand-in is behind one too.
func TestTheWindowsBinaryHoldsAConversationUnderWine(t *testing.T) {
	dir := testenv.Dir(t)
	address := testenv.FreeAddress()
	rig.Shell(t, "cp", built(t, "*_windows_amd64_v1/agentshim.exe"), dir)
	standIn := testenv.Root("tools", "cmd", "standin")
	rig.Shell(t, "env", "GOOS=windows", "GOARCH=amd64", "go", "build", "-trimpath", "-o", dir+"/standin.exe", standIn)
	testenv.Write(t, dir+"/with space/claude.cmd", "@Z:\\mnt\\standin.exe %*\r\n")
	testenv.Must(t, os.Mkdir(dir+"/home", 0o700))
	server := testenv.Start(t, testenv.Server{
		Path: testenv.Program(t, "bwrap"),
		Args: []string{
			"--ro-bind", testenv.Need(t, testenv.Root(".cache", "wine")), "/",
			"--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--bind", dir, "/mnt",
			"--unshare-pid", "--die-with-parent", "--chdir", "/mnt", "wine", "agentshim.exe", "serve",
		},
		Env: rig.Env{
			"PATH":              "/usr/bin",
			"HOME":              "/mnt/home",
			"WINEDEBUG":         "-all",
			"WINEDLLOVERRIDES":  "mscoree,mshtml=",
			"SHIM_TOKEN":        rig.Token,
			"SHIM_LISTEN":       address,
			"ANTHROPIC_API_KEY": "dummy-key",
			"SHIM_CLAUDE_BIN":   `Z:\mnt\with space\claude.cmd`,
		}.List(),
	})
	t.Cleanup(server.Kill)
	testenv.Eventually(t, 2*time.Minute, "it is ready", func() bool { return rig.Get("http://"+address+"/readyz") != "" })
	talk := rig.Dial(t, "http://"+address+"/mcp", http.Header{"Authorization": {"Bearer " + rig.Token}}).Talk("claude")
	talk.Say("[[note windows]]")
	talk.Send("[[crash]]").Want(t, "failed", "cli_error")
	talk.Recalls("windows") // in a new process, from the stored transcript
}
