//go:build unix

package engine

import (
	"os/exec"
	"syscall"
)

// startDetached starts a process that outlives its editor, and that editor's terminal.
func startDetached(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd.Start()
}
