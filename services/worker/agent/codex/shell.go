package codex

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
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

// greeted has a description of each program that has passed the check, which takes a tenth of a start.
var greeted sync.Map

// useShell has an initialized CLI run its commands in the worker's sandbox, and checks that it does.
func useShell(ctx context.Context, conn *jsonrpc.Conn, launch agent.Launch) error {
	script, err := launch.WriteProgram("helper", launch.ShellScript(helperScript))
	if err != nil {
		return err
	}
	links, err := fs.Glob(os.DirFS(launch.Home), helperLinks)
	var programs []string
	for _, link := range links {
		if target, err := os.Readlink(filepath.Join(launch.Home, link)); err == nil && target != script {
			programs = append(programs, target)
		}
		err = errors.Join(err, launch.Link(link, script))
	}
	if err != nil {
		return err
	}
	program := gitcmd.DescribeFiles(programs)
	if _, ok := greeted.Load(program); ok {
		return nil
	}
	if err := greet(ctx, conn); err != nil {
		return err
	}
	if program != "" {
		greeted.Store(program, true)
	}
	return nil
}

func greet(ctx context.Context, conn *jsonrpc.Conn) error {
	var result struct {
		Stdout string `json:"stdout"`
	}
	err := conn.Call(ctx, "command/exec", map[string]any{"command": []string{greeting}}, &result, nil)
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
