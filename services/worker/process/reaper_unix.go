//go:build unix

package process

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"sync/atomic"
	"syscall"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/services/worker/process/fdpass"
	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// runReaper is the reaper's main function. It runs the CLI until that exits or the control pipe
// closes, then kills every process below itself, and returns the CLI's exit code.
func runReaper(spec Spec, control *json.Decoder) (int, error) {
	defer func() { _ = disk.RemoveAll(spec.Scratch) }() // nobody is left to hear of a failure
	// The worker decides when the CLI ends, even when a service manager signals every process at once.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	if err := adoptOrphans(); err != nil {
		return 0, err
	}
	restore := offerToOOMKiller()
	cli, err := startCLI(spec)
	restore()
	if err != nil {
		return 0, err
	}

	var mountPoints atomic.Pointer[[]MountPoint]
	controlClosed := make(chan struct{})
	go func() {
		defer close(controlClosed)
		readMountPoints(control, &mountPoints)
	}()
	cliExited := make(chan int, 1)
	childless := make(chan struct{})
	go func() {
		defer close(childless)
		reapChildren(cli, cliExited)
	}()

	var code int
	select {
	case code = <-cliExited:
	case <-controlClosed:
		code = exitSignalBase + int(syscall.SIGKILL)
	}
	killAll(func(t table) []entry { return t.descendants(os.Getpid()) })
	<-childless
	if points := mountPoints.Load(); points != nil {
		removeMountPoints(*points)
	}
	return code, nil
}

// offerToOOMKiller makes the processes that this one starts, until restore is called, the first that Linux kills when
// memory runs out. The worker and the reapers are then the last. A child inherits the score, so none of its
// own children can start without it. Any process may raise its score, and lower it again to where it was.
func offerToOOMKiller() (restore func()) {
	const file = "/proc/self/oom_score_adj"
	before, err := os.ReadFile(file)
	if err != nil {
		return func() {} // this system has no such score
	}
	_ = os.WriteFile(file, []byte("1000"), 0) // a CLI is of use without it too
	return func() { _ = os.WriteFile(file, before, 0) }
}

// readMountPoints keeps the running turn's mount points in latest, until the control pipe closes.
func readMountPoints(control *json.Decoder, latest *atomic.Pointer[[]MountPoint]) {
	for {
		var points []MountPoint
		if control.Decode(&points) != nil {
			return
		}
		latest.Store(&points)
	}
}

// reapChildren collects every child, adopted ones too, until there is none. It sends the CLI's exit code.
func reapChildren(cli int, cliExited chan<- int) {
	for {
		pid, status, err := wait(-1)
		if errors.Is(err, syscall.ECHILD) {
			return
		}
		if pid == cli {
			cliExited <- exitCodeOf(status)
		}
	}
}

// startCLI returns the CLI's process ID. A confined CLI is started through a launcher, so that the
// reaper stays outside the sandbox, where the CLI's commands cannot signal it.
func startCLI(spec Spec) (int, error) {
	attributes := &syscall.ProcAttr{
		Dir:   spec.Dir,
		Env:   spec.Env,
		Files: []uintptr{0, 1, 2},
		Sys:   &syscall.SysProcAttr{Setpgid: true},
	}
	if spec.Confine == nil {
		return syscall.ForkExec(spec.Path, spec.argv(), attributes)
	}
	socket, launchersEnd, err := fdpass.SocketPair()
	if err != nil {
		return 0, err
	}
	attributes.Dir = "/"
	attributes.Env = helperEnv()
	attributes.Files = append(attributes.Files, launchersEnd.Fd())
	sandbox.AddNamespaces(attributes.Sys, *spec.Confine)

	var pid int
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // the launcher and the supervisor both need this thread's mounts
		sandbox.MapOwners(*spec.Confine)
		var err error
		pid, err = syscall.ForkExec(self(), []string{launcherName}, attributes)
		_ = launchersEnd.Close()
		if err == nil {
			err = json.NewEncoder(socket).Encode(spec)
		}
		started <- err
		sandbox.Supervise(socket, *spec.Confine)
	}()
	if err := <-started; err != nil {
		return 0, err
	}
	return pid, nil
}

// runLauncher is the launcher's main function. It enters the sandbox and becomes the CLI, so it returns only if it fails.
func runLauncher(spec Spec, reaper *os.File) error {
	runtime.LockOSThread()
	if err := sandbox.Enter(*spec.Confine, reaper); err != nil {
		return err
	}
	if err := os.Chdir(cmp.Or(spec.Dir, "/")); err != nil {
		return err
	}
	return syscall.Exec(spec.Path, spec.argv(), spec.Env)
}
