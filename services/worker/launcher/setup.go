package launcher

import (
	"context"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/sandbox"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// Setup runs the operator's command for a repository in a private workspace. It runs that
// repository's code, so it is confined under either isolation, and gets no model key.
func (k Key) Setup(ctx context.Context, folder workspace.Folder, command string) error {
	l := k.Launcher
	if !l.host.Confined() && sandbox.Version(l.Settings) == 0 {
		return job.Errorf(job.WorkspaceError, "the repository's set-up command can run only confined, which needs Linux with Landlock: take it out of SHIM_AGENTS_FILE")
	}
	k.Permission = job.Edit
	launch, err := k.prepare(l.host, folder, nil)
	if err != nil {
		return job.AsError(err, job.WorkspaceError)
	}
	// The last of its output is kept, for the error.
	spec := l.spec(launch, map[string]string{"HOME": launch.Home}, []string{"/bin/sh", "-c", "exec >&2 </dev/null\n" + command})
	spec.Confine = l.rules(launch)
	spec.Scratch = launch.Temp
	if _, err := process.Output(ctx, spec); err != nil {
		return job.Errorf(job.WorkspaceError, "the repository's set-up command failed: %s", strings.TrimPrefix(err.Error(), process.ErrExited.Error()))
	}
	return nil
}
