package launcher

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/shell"
)

// maxOutputBytes is how much is kept of the end of a command's output.
const maxOutputBytes = 16 << 10

// Ran is how a command has ended.
type Ran struct {
	process.Exit
	// Output is the end of its stdout and stderr together.
	Output string
	// Notes are for the caller.
	Notes []string
}

// Event returns the result of the tool call that stands for the command, given the error that came with r.
func (r Ran) Event(callID string, err error) job.Event {
	event := job.Event{Kind: job.EventToolResult, CallID: callID, Failed: err != nil || !r.Success, Output: r.Output}
	if err == nil {
		event.ExitCode = &r.Code
	}
	return event
}

// ConfinesCommands reports whether RunCommand works with the CLI's own permission.
func (c *CLI) ConfinesCommands() bool {
	return c.shell != nil || c.key.Launcher.host.Confined() || c.key.Permission == job.Full
}

// RunCommand runs a command of the caller's, beside the CLI and with no model key. Nothing that it starts outlives it.
func (c *CLI) RunCommand(ctx context.Context, command string, permission job.Permission) (Ran, error) {
	isOwn := permission == c.key.Permission && c.ConfinesCommands()
	if !isOwn && !slices.Contains(c.HigherPermissions(), permission) {
		return Ran{}, fmt.Errorf("this worker cannot run one command with the permission %s", permission)
	}
	l := c.key.Launcher
	key := c.key
	key.Permission = permission
	launch, err := c.commandLaunch(ctx, key)
	if err != nil {
		return Ran{}, err
	}
	defer l.site.removeTemp(launch)
	interpreter, err := l.lookPath("bash")
	if err != nil {
		interpreter = "/bin/sh"
	}
	argv := []string{interpreter, "-c", "exec 2>&1 </dev/null\n" + command}
	env := map[string]string{job.TurnVariable: job.EncodeTurn(permission, key.Depth+1)}

	var ran Ran
	run := func(argv []string) error {
		return runWithinLimits(l.site.Limits, l.processSpec(launch, env, argv), launch, func(started *process.Process) error {
			return ran.read(ctx, started)
		})
	}
	if launch.Confined() || permission == job.Full {
		err = run(argv)
		return ran, err
	}
	notes, err := shell.WithTurn(ctx, shellOptions(key, launch), func(program string) error { return run(slices.Insert(argv, 0, program)) })
	ran.Notes = notes
	return ran, err
}

// commandLaunch returns the launch for RunCommand. In a sandbox container that is the CLI's own, since a new one would kill the CLI.
func (c *CLI) commandLaunch(ctx context.Context, key Key) (agent.Launch, error) {
	l := key.Launcher
	if l.site.inSandboxContainer(c.dirs.Home) {
		return c.launch, l.site.Pod.Sandbox.JoinLaunch(key.Permission == job.Read)
	}
	return newLaunch(ctx, key, l.host, c.dirs)
}

func (r *Ran) read(ctx context.Context, command *process.Process) error {
	defer command.Kill()
	var output []byte
	for {
		line, err := command.Next(ctx)
		if errors.Is(err, process.ErrExited) {
			r.Exit = command.Exit()
			r.Output = strings.ToValidUTF8(string(output), "")
			return nil
		}
		if err != nil {
			return err
		}
		output = append(append(output, line.Data...), '\n')
		output = output[max(len(output)-maxOutputBytes, 0):]
	}
}
