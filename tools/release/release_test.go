//go:build deploy

// Package release_test installs what `make release` has built, and builds and runs the images.
package release_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func built(t *testing.T, pattern string) string {
	found, _ := filepath.Glob(testenv.Root("dist", pattern))
	if len(found) != 1 {
		t.Fatalf("dist/%s matches %v: run `make release`", pattern, found)
	}
	return found[0]
}

// mainJob runs the installed commands, away from the checkout.
func mainJob(t *testing.T, bin string, withNames bool) {
	r := rig.New(t).Only("codex").Local()
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, name), args...)
		cmd.Dir = r.Home
		cmd.Env = r.Env.List()
		return cmd
	}
	talk := rig.Connect(t, &mcp.CommandTransport{Command: command("agentshim", "stdio")}, nil).Talk("codex")
	talk.Say("[[note installed]]")
	talk.Recalls("installed")
	rig.Run(t, command("agentshim", "version")).Want(t, 0, "agentshim ")
	if withNames {
		client := rig.Connect(t, &mcp.CommandTransport{Command: command("codex-mcp")}, nil)
		rig.Equal(t, client.Answer(client.Ask("codex", "[[say by name]]")), "by name")
		rig.Run(t, command("gemini-mcp", "--help")).Want(t, 0, "stdio")
	}
}

func TestAnArchive(t *testing.T) {
	dir := testenv.Dir(t)
	rig.Shell(t, "tar", "-C", dir, "-xf", built(t, "*_linux_"+runtime.GOARCH+".tar.gz"))
	mainJob(t, dir, true)
	checked := rig.Shell(t, "sh", "-c", `cd "$0" && sha256sum -c checksums.txt`, testenv.Root("dist"))
	rig.Contains(t, checked, "darwin_arm64.tar.gz: OK", "windows_amd64.zip: OK", ".tgz: OK")
}

func TestTheNpmPackage(t *testing.T) {
	dir := testenv.Dir(t)
	platform := "npm/agentshim-linux-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1) + "-*.tgz"
	rig.Shell(t, "npm", "install", "--offline", "--prefix", dir, built(t, "npm/agentshim-[0-9]*.tgz"), built(t, platform))
	mainJob(t, filepath.Join(dir, "node_modules", ".bin"), true)
}

func TestMakeInstall(t *testing.T) {
	dir := testenv.Dir(t)
	rig.Shell(t, "make", "-C", testenv.Root(), "install", "PREFIX="+dir)
	mainJob(t, filepath.Join(dir, "bin"), true)
}

// git is told to take the module's address for a local clone, so nothing is fetched from that address.
func TestGoInstallFromALocalGitURL(t *testing.T) {
	const module = "github.com/agentshim/agentshim"
	dir := testenv.Dir(t)
	rig.Shell(t, "git", "clone", "-q", "--bare", testenv.Root(), dir+"/repo")
	const gitconfig = "[url \"file://%s/repo\"]\n\tinsteadOf = https://%s\n" +
		"[protocol]\n\tallow = never\n[protocol \"file\"]\n\tallow = always\n"
	testenv.Write(t, dir+"/gitconfig", fmt.Sprintf(gitconfig, dir, module))
	install := exec.Command("go", "install", module+"/cmd/agentshim@"+strings.TrimSpace(rig.Shell(t, "git", "rev-parse", "HEAD")))
	install.Dir = dir
	install.Env = append(os.Environ(), "GOBIN="+dir, "GOPRIVATE=github.com/agentshim", "GIT_CONFIG_GLOBAL="+dir+"/gitconfig")
	rig.Run(t, install).Want(t, 0)
	mainJob(t, dir, false)
}
