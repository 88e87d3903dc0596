package codex

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

// The CLI runs each command, and each change to a file, through a helper that builds its sandbox. The helper is a link to the
// CLI's own program, which it makes in its home as it starts. We put a script in the place of that link.
const (
	helperLinks = homeDir + "/tmp/*/*/codex-linux-sandbox"
	// greeting is a command that only the script knows.
	greeting = "agentshim-greeting"

	helperScript = `while [ "$1" != -- ]; do shift || exit; done
shift
[ "$1" != ` + greeting + ` ] || { echo "$1"; exit; }
exec "$sandbox" "$@"
`
)

// useShell has an initialized CLI run its commands in the worker's sandbox, and checks that it does.
func useShell(ctx context.Context, conn *jsonrpc.Conn, launch agent.Launch) error {
	script, err := launch.WriteProgram("helper", launch.ShellScript(helperScript))
	if err != nil {
		return err
	}
	links, err := fs.Glob(os.DirFS(launch.Home), helperLinks)
	for _, link := range links {
		err = errors.Join(err, launch.Link(link, script))
	}
	if err != nil {
		return err
	}
	var result struct {
		Stdout string `json:"stdout"`
	}
	err = conn.Call(ctx, "command/exec", map[string]any{"command": []string{greeting}}, &result, nil)
	if _, isRefusal := errors.AsType[*jsonrpc.Error](err); err != nil && !isRefusal {
		return err
	}
	if strings.TrimSpace(result.Stdout) != greeting {
		return job.Errorf(job.AgentUnavailable,
			"this version of Codex does not hand its commands to agentshim's sandbox: "+
				"install a tested one, or set SHIM_COMMAND_SANDBOX=cli")
	}
	return nil
}
