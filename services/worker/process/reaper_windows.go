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
	"syscall"

	"golang.org/x/sys/windows"
)

// controlVariable gives a reaper the handle of its control pipe, and so marks the process as a reaper.
const controlVariable = "AGENTSHIM_LEASH"

// runHelper does the work of a reaper and exits, if this process was started as one.
func runHelper() {
	handle, err := strconv.ParseUint(os.Getenv(controlVariable), 10, 64)
	if err != nil {
		return
	}
	_ = windows.SetHandleInformation(windows.Handle(handle), windows.HANDLE_FLAG_INHERIT, 0) // a bad handle fails the read below
	control := os.NewFile(uintptr(handle), "control")
	var spec Spec
	var code int
	err = json.NewDecoder(control).Decode(&spec)
	if err == nil {
		code, err = runReaper(spec, control)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "cannot run %s: %v\n", spec.Path, err)
		code = 1
	}
	os.Exit(code)
}

// runReaper runs the CLI until that exits or the control pipe closes, and returns the CLI's exit code.
// The worker's job object then ends the rest of the tree.
func runReaper(spec Spec, control *os.File) (int, error) {
	defer os.RemoveAll(spec.Scratch)
	cli, err := commandFor(spec)
	if err != nil {
		return 0, err
	}
	// Without this, cmd.exe would look for `node` in the workspace before it looks on PATH.
	cli.Env = append(spec.Env, "NoDefaultCurrentDirectoryInExePath=1")
	cli.Dir = spec.Dir
	cli.Stdin = os.Stdin
	cli.Stdout = os.Stdout
	cli.Stderr = os.Stderr
	if err := cli.Start(); err != nil {
		return 0, err
	}
	go func() {
		_, _ = io.Copy(io.Discard, control)
		_ = cli.Process.Kill()
	}()
	_ = cli.Wait() // ProcessState has the outcome
	return cli.ProcessState.ExitCode(), nil
}

// commandFor runs a batch file through cmd.exe, and any other program directly.
func commandFor(spec Spec) (*exec.Cmd, error) {
	extension := strings.ToLower(filepath.Ext(spec.Path))
	if extension != ".cmd" && extension != ".bat" {
		return exec.Command(spec.Path, spec.Args...), nil
	}
	// cmd.exe has its own rules for quoting. No prompt goes on a command line, so what needs escaping can be refused.
	words := spec.argv()
	if strings.ContainsAny(strings.Join(words, ""), "\"%\r\n") {
		return nil, errors.New("a .cmd file cannot be given a path or a model with a quote or a percent sign")
	}
	system, err := windows.GetSystemDirectory()
	if err != nil {
		return nil, err
	}
	shell := exec.Command(filepath.Join(system, "cmd.exe"))
	shell.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /d /s /c ""` + strings.Join(words, `" "`) + `""`}
	return shell, nil
}
