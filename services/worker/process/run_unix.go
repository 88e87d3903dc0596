//go:build unix

package process

import (
	"os/exec"
	"syscall"
)

// runDirectly puts the program in a process group of its own, so that its children end with it.
func runDirectly(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Run()
	if err != nil && cmd.Process != nil {
		killGroup(cmd.Process.Pid)
	}
	return err
}

// killGroup kills and collects what is left of the group of a program that has ended. This process
// has adopted those processes, so they would otherwise stay as zombies.
func killGroup(leader int) {
	if syscall.Kill(-leader, syscall.SIGKILL) != nil {
		return // the group is empty
	}
	for {
		if _, _, err := wait(-leader); err != nil {
			return
		}
	}
}
