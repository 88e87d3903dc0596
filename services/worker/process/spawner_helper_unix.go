//go:build unix

package process

import (
	"encoding/gob"
	"encoding/json"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"syscall"

	"github.com/agentshim/agentshim/services/worker/process/fdpass"
	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// runSpawner is the main function of a Spawner's helper. It starts a program for each set of streams
// that arrives on stdin. Only this thread is sure to be in the sandbox, so it starts all of them.
func runSpawner(rules sandbox.Rules) error {
	runtime.LockOSThread()
	sandbox.MapOwners(rules)
	sandboxErr := errors.Join(adoptOrphans(), hideFromChildren(), sandbox.Enter(rules, nil))
	var running sync.WaitGroup
	defer running.Wait()
	for {
		files, err := receiveStreams(os.Stdin)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		// Without its sandbox the helper runs nothing, and gives the reason as each program's outcome.
		var pid int
		err = sandboxErr
		if err == nil {
			pid, err = startProgram(files)
		}
		files.closeStandard()
		if err != nil {
			sendOutcome(files.control, outcome{Error: err.Error()})
			continue
		}
		running.Go(func() { sendOutcome(files.control, outcome{Code: waitForProgram(pid, files.control)}) })
	}
}

// receiveStreams returns io.EOF once the worker has closed the socket.
func receiveStreams(socket *os.File) (streams, error) {
	const count = 4
	descriptors, err := fdpass.Receive(socket, count)
	if err != nil {
		return streams{}, err
	}
	if len(descriptors) != count {
		return streams{}, io.EOF
	}
	// Closing the control socket ends a read from it only if it does not block.
	if err := syscall.SetNonblock(descriptors[3], true); err != nil {
		return streams{}, err
	}
	return streams{
		stdin:   os.NewFile(uintptr(descriptors[0]), "stdin"),
		stdout:  os.NewFile(uintptr(descriptors[1]), "stdout"),
		stderr:  os.NewFile(uintptr(descriptors[2]), "stderr"),
		control: os.NewFile(uintptr(descriptors[3]), "control"),
	}, nil
}

// startProgram reads a Spec from the control socket, and returns the process ID of its program.
func startProgram(files streams) (int, error) {
	var spec Spec
	if err := gob.NewDecoder(files.control).Decode(&spec); err != nil {
		return 0, err
	}
	return syscall.ForkExec(spec.Path, spec.argv(), &syscall.ProcAttr{
		Dir:   spec.Dir,
		Env:   spec.Env,
		Files: []uintptr{files.stdin.Fd(), files.stdout.Fd(), files.stderr.Fd()},
		Sys:   &syscall.SysProcAttr{Setpgid: true},
	})
}

// waitForProgram returns a program's exit code once its whole group has ended. It kills the group if control closes.
func waitForProgram(pid int, control *os.File) int {
	ended := make(chan syscall.WaitStatus, 1)
	go func() {
		_, status, _ := wait(pid)
		ended <- status
	}()
	cancelled := make(chan struct{})
	go func() {
		defer close(cancelled)
		_, _ = io.Copy(io.Discard, control)
	}()
	var status syscall.WaitStatus
	select {
	case status = <-ended:
	case <-cancelled:
		_ = syscall.Kill(-pid, syscall.SIGKILL) // it may just have ended
		status = <-ended
	}
	killGroup(pid)
	return exitCodeOf(status)
}

func sendOutcome(control *os.File, ended outcome) {
	_ = json.NewEncoder(control).Encode(ended) // this fails only if the worker no longer waits
	_ = control.Close()
}
