package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"time"
)

// Run runs a program that leaves no processes behind, such as git, to its end. It uses no reaper, so
// it starts sooner than Output. It ignores spec.Confine: use a Spawner to confine such a program.
func Run(ctx context.Context, spec Spec, stdin io.Reader, stdout, stderr io.Writer) error {
	cmd := exec.CommandContext(ctx, spec.Path, spec.Args...)
	cmd.Dir = spec.Dir
	cmd.Env = spec.Env
	cmd.Stdin = stdin
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	cmd.WaitDelay = time.Second
	return runDirectly(cmd)
}

// exitStatus is the error for an exit code other than 0.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprint("exit status ", int(e)) }
func (e exitStatus) ExitCode() int { return int(e) }

// ExitCode returns the exit code in an error from Run or from a Spawner, or -1 if it has none.
func ExitCode(err error) int {
	var exit interface{ ExitCode() int }
	if errors.As(err, &exit) {
		return exit.ExitCode()
	}
	return -1
}
