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
	// seedDir is where the worker copies the files that MakeHome returned.
	seedDir = homeDir + "/empty-databases"
)

// MakeHome implements agent.HomeMaker. It returns the CLI's empty databases, since creating them takes half of a start.
func (Adapter) MakeHome(ctx context.Context, probe agent.Launch) (map[string][]byte, error) {
	if err := writeConfig(probe, userConfig{}); err != nil {
		return nil, err
	}
	cli, err := probe.Spawn(environment(probe), probe.Program, "app-server")
	if err != nil {
		return nil, err
	}
	err = initialize(ctx, &jsonrpc.Conn{Process: cli})
	cli.Kill()
	if err != nil {
		return nil, err
	}
	return readSeeds(os.DirFS(probe.Home))
}

// readSeeds returns the files of a home's databases, by their paths in seedDir.
func readSeeds(home fs.FS) (map[string][]byte, error) {
	entries, err := fs.ReadDir(home, databaseDir)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for _, entry := range entries {
		if !entry.Type().IsRegular() || strings.HasSuffix(entry.Name(), "-shm") { // SQLite rebuilds its shared-memory file.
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

// resetDatabases replaces the CLI's databases with empty ones, so that it goes by its transcript alone.
// They only index the transcript, and go stale: they hold its absolute path, turns that a restore has
// undone, and the tables of one version.
func resetDatabases(launch agent.Launch) error {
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
		return nil // There are no seeds, so the CLI creates the databases itself.
	}
	return err
}
