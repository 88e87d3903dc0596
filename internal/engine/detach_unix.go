//go:build unix

package engine

import (
	"os/exec"
	"syscall"
)

// startDetached starts a process in a session of its own, so that it outlives the client and the client's terminal.
func startDetached(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd.Start()
}
