package process

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// On Windows a job object holds the keeper's tree. The worker has the only handle to it, and the
// system ends all that is in it when that closes, also if the worker dies.

// leashVariable gives a keeper the handle of its pipe.
const leashVariable = "AGENTSHIM_LEASH"

// jobs holds the job object of each living keeper, by the keeper's ID.
var jobs sync.Map

// runHelper turns this process into a keeper if it was started as one, and then does not return.
func runHelper() {
	handle, err := strconv.ParseUint(os.Getenv(leashVariable), 10, 64)
	if err != nil {
		return
	}
	_ = windows.SetHandleInformation(windows.Handle(handle), windows.HANDLE_FLAG_INHERIT, 0) // reading says if it is no handle
	leash := os.NewFile(uintptr(handle), "leash")
	var spec Spec
	code := 1
	if err = json.NewDecoder(leash).Decode(&spec); err == nil {
		code, err = keep(spec, leash)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "cannot run %s: %v\n", spec.Path, err)
	}
	os.Exit(code)
}

func keep(spec Spec, leash *os.File) (int, error) {
	defer os.RemoveAll(spec.Scratch)
	cli := exec.Command(spec.Path, spec.Args...)
	if extension := strings.ToLower(filepath.Ext(spec.Path)); extension == ".cmd" || extension == ".bat" {
		// cmd.exe has its own rules for quoting. No prompt goes on a command line, so ours need few.
		words := append([]string{spec.Path}, spec.Args...)
		if strings.ContainsAny(strings.Join(words, ""), "\"%\r\n") {
			return 1, errors.New("a .cmd file cannot be given a path or a model with a quote or a percent sign")
		}
		shell, err := windows.GetSystemDirectory()
		if err != nil {
			return 1, err
		}
		cli = exec.Command(filepath.Join(shell, "cmd.exe"))
		cli.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /d /s /c ""` + strings.Join(words, `" "`) + `""`}
	}
	// Without this, cmd.exe would take `node` from the workspace before PATH.
	cli.Env = append(spec.Env, "NoDefaultCurrentDirectoryInExePath=1")
	cli.Dir, cli.Stdin, cli.Stdout, cli.Stderr = spec.Dir, os.Stdin, os.Stdout, os.Stderr
	if err := cli.Start(); err != nil {
		return 1, err
	}
	go func() {
		_, _ = io.Copy(io.Discard, leash)
		_ = cli.Process.Kill() // the job object gets the rest
	}()
	_ = cli.Wait() // the code says enough
	return cli.ProcessState.ExitCode(), nil
}

// Protect has nothing to do here.
func Protect() error { return nil }

// The keeper starts nothing until it has its spec, by which time it is in the job.
func startKeeper(stdin, stdout, stderr, leash *os.File) (*exec.Cmd, error) {
	self, selfErr := os.Executable()
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	keeper := &exec.Cmd{
		Path: self, Args: []string{"agentshim-keeper"}, Env: []string{fmt.Sprint(leashVariable, "=", leash.Fd())}, Stdin: stdin, Stdout: stdout, Stderr: stderr,
		SysProcAttr: &syscall.SysProcAttr{
			CreationFlags: windows.CREATE_NO_WINDOW | windows.CREATE_NEW_PROCESS_GROUP, AdditionalInheritedHandles: []syscall.Handle{syscall.Handle(leash.Fd())},
		},
	}
	err = errors.Join(err, selfErr, windows.SetHandleInformation(windows.Handle(leash.Fd()), windows.HANDLE_FLAG_INHERIT, windows.HANDLE_FLAG_INHERIT))
	if err == nil {
		err = keeper.Start()
	}
	if err == nil {
		handleErr := keeper.Process.WithHandle(func(handle uintptr) { err = windows.AssignProcessToJobObject(job, windows.Handle(handle)) })
		err = errors.Join(err, handleErr)
	}
	if err != nil {
		return nil, errors.Join(err, windows.CloseHandle(job))
	}
	jobs.Store(keeper.Process.Pid, job)
	return keeper, nil
}

// waitForKeeper returns when the keeper's whole tree is gone.
func waitForKeeper(keeper *exec.Cmd) {
	_ = keeper.Wait() // the state is read later
	stored, _ := jobs.LoadAndDelete(keeper.Process.Pid)
	job := stored.(windows.Handle)
	_ = windows.TerminateJobObject(job, 1) // closing it does the same, but gives no way to wait
	for start := time.Now(); len(members(job)) > 0 && time.Since(start) < 3*time.Second; {
		time.Sleep(2 * time.Millisecond)
	}
	_ = windows.CloseHandle(job)
}

// Nothing is confined here, since a worker that needs that does not start.
func runDirectly(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW}
	return cmd.Run()
}
