package codex

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

const (
	databaseDir = homeDir + "/databases"
	// seedDir is where the launcher puts what MakeHome returned.
	seedDir = homeDir + "/empty-databases"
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
	started.Kill()
	if err != nil {
		return nil, err
	}
	home := os.DirFS(probe.Home)
	entries, err := fs.ReadDir(home, databaseDir)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for _, entry := range entries {
		if !entry.Type().IsRegular() || strings.HasSuffix(entry.Name(), "-shm") { // SQLite makes that one from the others
			continue
		}
		content, err := fs.ReadFile(home, path.Join(databaseDir, entry.Name()))
		if err != nil {
			return nil, err
		}
		files[path.Join(seedDir, entry.Name())] = content
	}
	return files, nil
}

// renewDatabases makes the CLI go by its transcript alone. Its databases only index that file, and
// go stale: they hold its absolute path, turns that a restore has undone, and one version's tables.
func renewDatabases(launch agent.Launch) error {
	home, err := os.OpenRoot(launch.Home)
	if err != nil {
		return err
	}
	defer home.Close()
	if err := home.RemoveAll(databaseDir); err != nil {
		return err
	}
	err = home.Rename(seedDir, databaseDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // the CLI makes them itself
	}
	return err
}
