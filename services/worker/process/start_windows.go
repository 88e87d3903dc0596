package process

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// On Windows, a job object holds each reaper's tree. The worker has the only handle to it, and the
// system ends every process in it when that handle closes, which it also does if the worker dies.

// jobObjects holds the windows.Handle of each living reaper's job object, by the reaper's process ID.
var jobObjects sync.Map

// Protect has nothing to do on Windows.
func Protect() error { return nil }

// startReaper can add the reaper to its job object after it has started, because the reaper starts
// nothing until it has been sent its Spec.
func startReaper(files streams) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	control := windows.Handle(files.control.Fd())
	if err := windows.SetHandleInformation(control, windows.HANDLE_FLAG_INHERIT, windows.HANDLE_FLAG_INHERIT); err != nil {
		return nil, err
	}
	reaper := &exec.Cmd{
		Path:   self,
		Args:   []string{reaperName},
		Env:    []string{fmt.Sprintf("%s=%d", controlVariable, control)},
		Stdin:  files.stdin,
		Stdout: files.stdout,
		Stderr: files.stderr,
		SysProcAttr: &syscall.SysProcAttr{
			CreationFlags:              windows.CREATE_NO_WINDOW | windows.CREATE_NEW_PROCESS_GROUP,
			AdditionalInheritedHandles: []syscall.Handle{syscall.Handle(control)},
		},
	}
	jobObject, err := newJobObject()
	if err != nil {
		return nil, err
	}
	if err := startInJobObject(reaper, jobObject); err != nil {
		return nil, errors.Join(err, windows.CloseHandle(jobObject))
	}
	jobObjects.Store(reaper.Process.Pid, jobObject)
	return reaper, nil
}

// newJobObject returns a job object that kills its processes when it is closed.
func newJobObject() (windows.Handle, error) {
	jobObject, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(jobObject, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		return 0, errors.Join(err, windows.CloseHandle(jobObject))
	}
	return jobObject, nil
}

func startInJobObject(cmd *exec.Cmd, jobObject windows.Handle) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	var assignErr error
	err := cmd.Process.WithHandle(func(handle uintptr) {
		assignErr = windows.AssignProcessToJobObject(jobObject, windows.Handle(handle))
	})
	return errors.Join(assignErr, err)
}

// waitForReaper returns when the reaper's whole tree is gone.
func waitForReaper(reaper *exec.Cmd) {
	_ = reaper.Wait() // ProcessState has the outcome
	stored, _ := jobObjects.LoadAndDelete(reaper.Process.Pid)
	jobObject := stored.(windows.Handle)
	_ = windows.TerminateJobObject(jobObject, 1) // closing it would do the same, but leave no way to wait
	start := time.Now()
	for len(members(jobObject)) > 0 && time.Since(start) < killTimeout {
		time.Sleep(pollInterval)
	}
	_ = windows.CloseHandle(jobObject)
}
