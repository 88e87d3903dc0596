package process

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

func runDirectly(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW}
	return cmd.Run()
}
