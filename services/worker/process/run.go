package process

import (
	"context"
	"io"
	"os/exec"
	"time"
)

// Run runs a program that leaves nothing behind, such as git, to its end. It has no keeper, so it starts sooner.
func Run(ctx context.Context, spec Spec, stdin io.Reader, stdout, stderr io.Writer) error {
	cmd := exec.CommandContext(ctx, spec.Path, spec.Args...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = spec.Dir, spec.Env, stdin, stdout, stderr, time.Second
	return runDirectly(cmd, spec)
}
