package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/container"
	"github.com/agentshim/agentshim/services/worker/git"
)

// WorkerDir is one worker's part of the data directory. It holds a Dir for each conversation, and a cache of repositories.
type WorkerDir struct {
	Path string
	// ID names the worker. It is stored in the directory, so a conversation that needs this disk finds its worker again
	// after a restart.
	ID string
	// Created is when the ID was drawn.
	Created time.Time
	// Pod is nil unless the agents run in a container of their own. It must be set before a Dir is asked for.
	Pod *container.Pod

	lock  *flock.Flock
	repos *git.Cache
	// lockedAt is when this process took the directory.
	lockedAt time.Time
}

// LockWorkerDir locks the first of an agent's directories under parent that no running worker holds, and creates it if need be.
func LockWorkerDir(parent, agent string) (*WorkerDir, error) {
	for number := 1; ; number++ {
		path := filepath.Join(parent, agent+"-"+strconv.Itoa(number))
		if err := os.MkdirAll(path, 0o700); err != nil {
			return nil, fmt.Errorf("%w: set SHIM_DATA_DIR to a folder that you can write", err)
		}
		path = config.RealPath(path)
		lock := flock.New(filepath.Join(path, "lock"))
		locked, err := lock.TryLock()
		if err != nil {
			return nil, err
		}
		if !locked {
			continue
		}
		id, created, err := loadID(filepath.Join(path, "id"))
		if err != nil {
			return nil, errors.Join(err, lock.Unlock())
		}
		repos := git.OpenCache(filepath.Join(path, "repos"))
		return &WorkerDir{Path: path, ID: id, Created: created, lock: lock, repos: repos, lockedAt: time.Now()}, nil
	}
}

// loadID reads the ID in a file and the time that it was written. It draws a new ID if the file holds none.
func loadID(file string) (string, time.Time, error) {
	stored, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", time.Time{}, err
	}
	id := string(stored)
	if !isToken(id) {
		id = job.NewToken()
		if err := os.WriteFile(file, []byte(id), 0o600); err != nil {
			return "", time.Time{}, err
		}
	}
	info, err := os.Stat(file)
	if err != nil {
		return "", time.Time{}, err
	}
	return id, info.ModTime(), nil
}

// Unlock frees the directory for the next worker.
func (w *WorkerDir) Unlock() error {
	w.repos.Close()
	return w.lock.Unlock()
}

// SharesDiskWith reports whether the worker with that ID uses the same data directory, and so runs on the same host.
func (w *WorkerDir) SharesDiskWith(id string) bool {
	parent := filepath.Dir(w.Path)
	siblings, _ := os.ReadDir(parent) // What cannot be read is not known to be shared.
	return slices.ContainsFunc(siblings, func(sibling fs.DirEntry) bool {
		stored, err := os.ReadFile(filepath.Join(parent, sibling.Name(), "id"))
		return err == nil && string(stored) == id
	})
}

// Repos returns the worker's cache of repositories.
func (w *WorkerDir) Repos() *git.Cache { return w.repos }

// Setups returns the folder for the sealed output of set-up commands.
func (w *WorkerDir) Setups() string { return filepath.Join(w.Path, "setups") }

// Bases returns the folder for the checkouts that bases are stored from.
func (w *WorkerDir) Bases() string { return filepath.Join(w.Path, "bases") }

// Dir returns the conversation directory with that name, which need not exist.
func (w *WorkerDir) Dir(name string) (Dir, error) {
	if !isToken(name) {
		return Dir{}, fmt.Errorf("%q is not the name of a conversation's folder", name)
	}
	return Dir{Name: name, Path: filepath.Join(w.Path, name), pod: w.Pod}, nil
}

// NewDir names a directory that no conversation has. It does not create it.
func (w *WorkerDir) NewDir() Dir {
	name := job.NewToken()
	return Dir{Name: name, Path: filepath.Join(w.Path, name), pod: w.Pod}
}

// Dirs lists the conversation directories that exist. With an error, it returns those that it could read.
func (w *WorkerDir) Dirs() ([]Dir, error) {
	entries, err := os.ReadDir(w.Path)
	var dirs []Dir
	for _, entry := range entries {
		if dir, err := w.Dir(entry.Name()); err == nil {
			dirs = append(dirs, dir)
		}
	}
	return dirs, err
}

// isToken reports whether name could have come from job.NewToken.
func isToken(name string) bool {
	return len(name) == 24 && strings.Trim(name, "0123456789abcdef") == ""
}
