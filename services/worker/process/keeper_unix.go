//go:build unix

package process

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"sync/atomic"
	"syscall"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// The names that this binary is started under, in place of its own.
const (
	keeperName   = "agentshim-keeper"
	launcherName = "agentshim-launcher"
	spawnerName  = "agentshim-spawner"
)

const (
	specFD      = 3
	exitNotRun  = 127
	exitSignals = 128
)

// runHelper turns this process into a keeper, a launcher or a spawner if it was started as one, and then does not return.
func runHelper() {
	run := map[string]func(Spec, *os.File) (int, error){keeperName: keep, launcherName: launch, spawnerName: spawn}[os.Args[0]]
	if run == nil {
		return
	}
	syscall.CloseOnExec(specFD)
	pipe := os.NewFile(specFD, "spec")
	var spec Spec
	code := exitNotRun
	err := json.NewDecoder(pipe).Decode(&spec)
	if err == nil {
		code, err = run(spec, pipe)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "cannot run %s: %v\n", spec.Path, err)
	}
	os.Exit(code)
}

func keep(spec Spec, leash *os.File) (int, error) {
	defer func() { _ = disk.RemoveAll(spec.Scratch) }() // nobody is left to tell
	// The worker decides when the CLI ends, also when a service manager signals everything at once.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	if err := adoptOrphans(); err != nil {
		return exitNotRun, err
	}
	cli, err := startCLI(spec)
	if err != nil {
		return exitNotRun, err
	}
	exit := make(chan int, 2)
	childless := make(chan struct{})
	var watched atomic.Pointer[[]MountPoint]
	go func() {
		followLeash(leash, &watched)
		exit <- exitSignals + int(syscall.SIGKILL)
	}()
	go reap(cli, exit, childless)
	code := <-exit
	killAll(func(t table) []entry { return t.below(os.Getpid()) })
	<-childless
	if points := watched.Load(); points != nil {
		removeMountPoints(*points)
	}
	return code, nil
}

// followLeash keeps the running turn's mount points in watched, until the leash closes.
func followLeash(leash *os.File, watched *atomic.Pointer[[]MountPoint]) {
	for fromWorker := json.NewDecoder(leash); ; {
		var points []MountPoint
		if fromWorker.Decode(&points) != nil {
			return
		}
		watched.Store(&points)
	}
}

// reap collects every child, adopted ones too, and reports the CLI's exit code.
func reap(cli int, exit chan<- int, childless chan<- struct{}) {
	defer close(childless)
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, 0, nil); {
		case errors.Is(err, syscall.ECHILD):
			return
		case pid == cli && status.Signaled():
			exit <- exitSignals + int(status.Signal())
		case pid == cli:
			exit <- status.ExitStatus()
		}
	}
}

// startCLI goes through a launcher if the CLI is to be confined. The keeper stays outside the
// sandbox, where the CLI's commands cannot signal it.
func startCLI(spec Spec) (pid int, err error) {
	attributes := &syscall.ProcAttr{Dir: spec.Dir, Env: spec.Env, Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setpgid: true}}
	if spec.Confine == nil {
		return syscall.ForkExec(spec.Path, append([]string{spec.Path}, spec.Args...), attributes)
	}
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return 0, err
	}
	syscall.CloseOnExec(ends[0])
	syscall.CloseOnExec(ends[1])
	ours := os.NewFile(uintptr(ends[0]), "launcher")
	attributes.Env, attributes.Files = []string{"GOMAXPROCS=1"}, append(attributes.Files, uintptr(ends[1]))
	pid, err = syscall.ForkExec(self(), []string{launcherName}, attributes)
	_ = syscall.Close(ends[1])
	if err == nil {
		err = json.NewEncoder(ours).Encode(spec)
		go sandbox.Supervise(ours, *spec.Confine)
	}
	return pid, err
}

// launch returns only if it fails.
func launch(spec Spec, parent *os.File) (int, error) { //nolint:unparam // it has keep's shape
	runtime.LockOSThread()
	if err := sandbox.Enter(*spec.Confine, parent); err != nil {
		return exitNotRun, err
	}
	return exitNotRun, syscall.Exec(spec.Path, append([]string{spec.Path}, spec.Args...), spec.Env)
}

// runDirectly puts the program in a group of its own, so that its helpers end with it.
func runDirectly(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Run()
	if err != nil && cmd.Process != nil {
		collectGroup(cmd.Process.Pid)
	}
	return err
}

// collectGroup ends the helpers of a program that has ended. This process has adopted them, so they would stay as zombies.
func collectGroup(pid int) {
	group := -pid
	if syscall.Kill(group, syscall.SIGKILL) != nil {
		return // none is left
	}
	for {
		_, err := syscall.Wait4(group, nil, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}
