package doctor

import (
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"

	"github.com/agentshim/agentshim/pkg/config"
)

// checkPath looks for an installed codex-gemini-mcp, whose servers a client would start in place of ours.
func checkPath() Finding {
	self, _ := os.Executable() // Without it, more programs count as foreign, which only adds a warning.
	var warnings []string
	for _, name := range []string{"codex-mcp", "gemini-mcp"} {
		if path, err := exec.LookPath(name); err == nil && !isOurs(config.RealPath(path), config.RealPath(self)) {
			warnings = append(warnings, path+" is another program: uninstall it, or give the client the output of `agentshim connect`")
		}
	}
	if len(warnings) > 0 {
		return Finding{Subject: "PATH", Found: "a client that starts it by name does not get agentshim", Warnings: warnings}
	}
	return Finding{Subject: "PATH", Found: "no other codex-mcp or gemini-mcp comes first"}
}

// isOurs reports whether a program lies beside this binary, is a script of our npm package, or is a build of agentshim.
func isOurs(path, self string) bool {
	dir := filepath.Dir(path)
	if dir == filepath.Dir(self) || filepath.Base(filepath.Dir(dir)) == "agentshim" {
		return true
	}
	theirs, err := buildinfo.ReadFile(path)
	ours, ok := debug.ReadBuildInfo()
	return err == nil && ok && theirs.Path == ours.Path
}
