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

// maxOutputBytes is how much the agent gets of the end of an approved command's output.
const maxOutputBytes = 16 << 10

// Weigh is shell.Weigh. It returns "" for a confined CLI, whose own tools cannot leave its sandbox whatever is approved.
func (c *CLI) Weigh(ctx context.Context, call agent.Call) (_ job.Permission, text string, _ error) {
	if c.key.Launcher.host.Confined() {
		return "", "", nil
	}
	return shell.Weigh(ctx, c.shellOptions, call)
}

// NoteAllowed is called when the caller has allowed a call that the turn's permission had refused.
func (c *CLI) NoteAllowed(call agent.Call) {
	if c.shell != nil {
		c.shell.Withdraw(call)
	}
}

// HigherPermissions returns those above the CLI's own with which RunCommand works, from the lowest.
func (c *CLI) HigherPermissions() []job.Permission {
	l := c.key.Launcher
	isConfined := l.host.Confined()
	var higher []job.Permission
	// A sandbox container has one read-only mount for all of its processes.
	if c.key.Permission == job.Read && (c.shell != nil || isConfined && l.site.Pod == nil) {
		higher = append(higher, job.Edit)
	}
	if _, err := l.lookPath("sh"); err == nil && c.key.Permission != job.Full && !isConfined {
		higher = append(higher, job.Full)
	}
	return higher
}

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

// RunCommand runs a command that the caller has approved, beside the CLI and with no model key. Nothing that it starts outlives it.
func (c *CLI) RunCommand(ctx context.Context, command string, permission job.Permission) (Ran, error) {
	if !slices.Contains(c.HigherPermissions(), permission) {
		return Ran{}, fmt.Errorf("this worker cannot run one command with the permission %s", permission)
	}
	l := c.key.Launcher
	key := c.key
	key.Permission = job.Edit
	launch, err := newLaunch(ctx, key, l.host, c.dirs)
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
