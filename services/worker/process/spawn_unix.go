//go:build unix

package process

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"syscall"

	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// spawn is a Spawner's process. Only this thread is sure to be in the sandbox, so it starts every program.
func spawn(spec Spec, _ *os.File) (int, error) {
	runtime.LockOSThread()
	refusal := errors.Join(adoptOrphans(), hideFromChildren(), sandbox.Enter(*spec.Confine, nil))
	var running sync.WaitGroup
	defer running.Wait()
	for {
		files, err := receiveFiles(syscall.Stdin)
		if len(files) != filesPerProgram {
			return 0, err
		}
		control := files[controlFile]
		pid := 0
		err = refusal
		if refusal == nil {
			pid, err = startProgram(files)
		}
		closeAll(files[:controlFile])
		running.Go(func() {
			defer control.Close()
			var ended outcome
			if err != nil {
				ended.Error = err.Error()
			} else {
				ended.Code = waitForProgram(pid, control)
			}
			_ = json.NewEncoder(control).Encode(ended) // a worker that has left needs none
		})
	}
}

// receiveFiles returns none once the worker has closed the socket.
func receiveFiles(socket int) (files []*os.File, err error) {
	space := make([]byte, syscall.CmsgSpace(4*filesPerProgram))
	size := 0
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		_, size, _, _, err = syscall.Recvmsg(socket, make([]byte, 1), space, 0)
	}
	if err != nil || size == 0 {
		return nil, err
	}
	messages, err := syscall.ParseSocketControlMessage(space[:size])
	if err != nil || len(messages) == 0 {
		return nil, err
	}
	descriptors, err := syscall.ParseUnixRights(&messages[0])
	for i, descriptor := range descriptors {
		syscall.CloseOnExec(descriptor)
		if i == controlFile {
			err = errors.Join(err, syscall.SetNonblock(descriptor, true))
		}
		files = append(files, os.NewFile(uintptr(descriptor), "handed over"))
	}
	return files, err
}

func startProgram(files []*os.File) (pid int, err error) {
	var spec Spec
	if err := json.NewDecoder(files[controlFile]).Decode(&spec); err != nil {
		return 0, err
	}
	return syscall.ForkExec(spec.Path, append([]string{spec.Path}, spec.Args...), &syscall.ProcAttr{
		Dir:   spec.Dir,
		Env:   spec.Env,
		Files: []uintptr{files[stdinFile].Fd(), files[stdoutFile].Fd(), files[stderrFile].Fd()},
		Sys:   &syscall.SysProcAttr{Setpgid: true},
	})
}

// waitForProgram returns a program's exit code, once its whole group has ended. It kills that if control closes.
func waitForProgram(pid int, control *os.File) int {
	ended := make(chan syscall.WaitStatus, 1)
	go func() {
		var status syscall.WaitStatus
		for err := error(syscall.EINTR); errors.Is(err, syscall.EINTR); {
			_, err = syscall.Wait4(pid, &status, 0, nil)
		}
		ended <- status
	}()
	cancelled := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, control)
		close(cancelled)
	}()
	var status syscall.WaitStatus
	select {
	case status = <-ended:
	case <-cancelled:
		_ = syscall.Kill(-pid, syscall.SIGKILL) // it may just have ended
		status = <-ended
	}
	collectGroup(pid)
	if status.Signaled() {
		return exitSignals + int(status.Signal())
	}
	return status.ExitStatus()
}
