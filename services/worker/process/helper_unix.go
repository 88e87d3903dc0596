//go:build unix

package process

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"syscall"
)

// A helper is this binary, started under one of these names or reaperName. It reads a Spec from controlFD.
const (
	launcherName = "agentshim-launcher"
	spawnerName  = "agentshim-spawner"

	controlFD = 3
)

// These exit codes follow the shell's.
const (
	exitNotRun     = 127
	exitSignalBase = 128
)

// helperEnv is a helper's whole environment. A helper mostly waits, so it needs only one processor.
func helperEnv() []string { return []string{"GOMAXPROCS=1"} }

// runHelper does the work of a helper and exits, if this process was started as one.
func runHelper() {
	name := os.Args[0]
	if name != reaperName && name != launcherName && name != spawnerName {
		return
	}
	syscall.CloseOnExec(controlFD)
	control := os.NewFile(controlFD, "control")
	messages := json.NewDecoder(control)
	var spec Spec
	if err := messages.Decode(&spec); err != nil {
		exitHelper(spec, 0, err)
	}
	switch name {
	case reaperName:
		code, err := runReaper(spec, messages)
		exitHelper(spec, code, err)
	case launcherName:
		exitHelper(spec, 0, runLauncher(spec, control))
	case spawnerName:
		exitHelper(spec, 0, runSpawner(*spec.Confine))
	}
}

// exitHelper exits with the code, or reports err and exits with exitNotRun.
func exitHelper(spec Spec, code int, err error) {
	if err != nil {
		fmt.Fprintf(os.Stderr, "cannot run %s: %v\n", spec.Path, err)
		code = exitNotRun
	}
	syscall.Exit(code) // under the race detector, os.Exit would first sleep for a second
}

// wait collects a child that pid selects, as in wait4(2), and returns its ID and status.
func wait(pid int) (int, syscall.WaitStatus, error) {
	for {
		var status syscall.WaitStatus
		child, err := syscall.Wait4(pid, &status, 0, nil)
		if !errors.Is(err, syscall.EINTR) {
			return child, status, err
		}
	}
}

func exitCodeOf(status syscall.WaitStatus) int {
	if status.Signaled() {
		return exitSignalBase + int(status.Signal())
	}
	return status.ExitStatus()
}
