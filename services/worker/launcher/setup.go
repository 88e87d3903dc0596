package launcher

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/limits"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// RunSetup runs the operator's set-up command for a repository in a private workspace. The command runs that
// repository's code, so it is confined under either isolation, and gets no model key.
func RunSetup(ctx context.Context, key Key, dirs Dirs, command string) error {
	l := key.Launcher
	if !l.host.Confined() && sandbox.Version(l.Settings) == 0 {
		return job.Errorf(job.WorkspaceError,
			"the repository's set-up command can run only confined, which needs Linux with Landlock: take it out of SHIM_AGENTS_FILE")
	}
	key.Permission = job.Edit
	launch, err := newLaunch(ctx, key, l.host, dirs)
	if err != nil {
		return job.AsError(err, job.WorkspaceError)
	}
	// All output goes to stderr, whose end the error quotes.
	script := "exec >&2 </dev/null\n" + command
	spec := l.processSpec(launch, setupEnv(launch), []string{"/bin/sh", "-c", script})
	l.confine(&spec, launch)
	spec.Scratch = launch.Temp
	err = runWithinLimits(l.site.Limits, spec, launch, func(command *process.Process) error {
		_, err := command.Finish(ctx, spec.MaxLine)
		return err
	})
	if limit, ok := errors.AsType[*job.Error](err); ok && limit.Code == job.LimitExceeded {
		return job.Errorf(limit.Code, "in the repository's set-up command, %s", limit.Detail)
	}
	if err != nil {
		detail := strings.TrimPrefix(err.Error(), process.ErrExited.Error())
		return job.Errorf(job.WorkspaceError, "the repository's set-up command failed: %s", detail)
	}
	return nil
}

// runWithinLimits starts a command for finish to read to its end. The guard may stop it as it would a turn.
func runWithinLimits(guard *limits.Guard, spec process.Spec, launch agent.Launch, finish func(*process.Process) error) error {
	command, err := process.Start(spec)
	if err != nil {
		return err
	}
	watch := guard.Watch(limits.Turn{
		Folders: []string{launch.Dir, launch.Home, launch.Temp},
		Memory:  command.Memory,
		Stop:    func(*job.Error) { command.KillStrays(process.Strays{AtOnce: true}) },
	})
	err = finish(command)
	cause := watch.End(errors.Is(err, process.ErrExited))
	watch.MakeRoom() // The error says enough.
	if cause != nil {
		return cause
	}
	return err
}

// setupEnv keeps all that a set-up command writes in its own HOME. A `git status` of its own must not rewrite git's index,
// or its output could not be copied to other checkouts.
func setupEnv(launch agent.Launch) map[string]string {
	return map[string]string{"HOME": launch.Home, "GIT_OPTIONAL_LOCKS": "0"}
}

// SetupDigest identifies a set-up command, the environment that RunSetup gives it, and what else the caller names.
func (l *Launcher) SetupDigest(command, more string) string {
	env := environment(l.Settings, l.agentConfig(), agent.Launch{Host: l.host})
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", command, env, more)))
}

// Tools returns a text that changes when a program on the PATH is installed, upgraded or removed.
func (l *Launcher) Tools() string {
	return fingerprintFiles(process.SearchPath(l.Settings.Env["PATH"]))
}
