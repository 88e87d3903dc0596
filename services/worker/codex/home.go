package codex

import (
	"context"
	"io/fs"
	"os"
	"strings"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/jsonrpc"
)

// MakeHome implements agent.HomeMaker. Creating its empty databases is half of the CLI's start.
func (Adapter) MakeHome(ctx context.Context, probe agent.Launch) (map[string][]byte, error) {
	if err := prepareHome(probe, user{}); err != nil {
		return nil, err
	}
	started, err := probe.Spawn(environment(probe), probe.Program, "app-server")
	if err != nil {
		return nil, err
	}
	err = initialize(ctx, &jsonrpc.Conn{Process: started})
	if started.Kill(); err != nil {
		return nil, err
	}
	home, files := os.DirFS(probe.Home), map[string][]byte{}
	names, err := fs.Glob(home, homeDir+"/*.sqlite*")
	for _, name := range names {
		if err == nil && !strings.HasSuffix(name, "-shm") { // SQLite makes that one from the others
			files[name], err = fs.ReadFile(home, name)
		}
	}
	return files, err
}
