package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
)

// homeStash puts HOME's content aside between the set-ups of several repositories. Each runs under HOME's real path, which
// its output may name. HOME itself is never replaced, since the sandbox of the worker's git is bound to that very folder.
type homeStash struct {
	home string
	// dir has a folder for each push.
	dir string
}

// reset leaves HOME and the stash empty.
func (s homeStash) reset() error {
	return errors.Join(s.push(), disk.RemoveAll(s.dir))
}

// push moves all that is in HOME to the stash.
func (s homeStash) push() error {
	entries, err := os.ReadDir(s.home)
	if err != nil || len(entries) == 0 {
		return err
	}
	aside := filepath.Join(s.dir, job.NewToken())
	if err := os.MkdirAll(aside, 0o700); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := os.Rename(filepath.Join(s.home, entry.Name()), filepath.Join(aside, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

// merge moves all that is in the stash back to HOME.
func (s homeStash) merge(ctx context.Context) error {
	entries, err := os.ReadDir(s.dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		err = errors.Join(err, s.copyToHome(ctx, filepath.Join(s.dir, entry.Name())))
	}
	return errors.Join(err, disk.RemoveAll(s.dir))
}

func (s homeStash) copyToHome(ctx context.Context, aside string) error {
	from, err := os.OpenRoot(aside)
	if err != nil {
		return err
	}
	defer from.Close()
	home, err := os.OpenRoot(s.home)
	if err != nil {
		return err
	}
	defer home.Close()
	return disk.CopyTree(ctx, from, home, ".")
}
