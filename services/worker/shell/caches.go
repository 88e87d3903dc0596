package shell

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/agentshim/agentshim/pkg/disk"
)

// Caches is the folder with what commands have added to the user's build and package caches. It has a set for each repository,
// so what one repository's code puts there is never run for another. Only one sandbox can use a set at a time, so turns that run
// side by side get further ones. All workers on a machine share the folder.
type Caches struct{ Dir string }

// setFor returns the path of one of a repository's sets.
func (c Caches) setFor(repository string, number int) string {
	hash := sha256.Sum256([]byte(repository))
	return filepath.Join(c.Dir, fmt.Sprintf("%x-%d", hash[:8], number))
}

// acquire locks the first of a repository's sets that is free.
func (c Caches) acquire(repository string) (set string, release func(), err error) {
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return "", nil, err
	}
	for number := 1; ; number++ {
		set := c.setFor(repository, number)
		lock := lockOf(set)
		locked, err := lock.TryLock()
		if err != nil {
			return "", nil, err
		}
		if locked {
			return set, func() {
				_ = touch(set) // At worst the set is deleted sooner.
				_ = lock.Unlock()
			}, nil
		}
	}
}

// touch marks a set as just used.
func touch(set string) error { return os.Chtimes(set, time.Time{}, time.Now()) }

// lockOf returns a lock that lies beside the set, and so outlasts its deletion.
func lockOf(set string) *flock.Flock { return flock.New(set + ".lock") }

// Entries implements workspace.Cache.
func (c Caches) Entries() []string {
	entries, _ := os.ReadDir(c.Dir) // It is made when it is first needed.
	var sets []string
	for _, entry := range entries {
		if entry.IsDir() {
			sets = append(sets, filepath.Join(c.Dir, entry.Name()))
		}
	}
	return sets
}

// Remove implements workspace.Cache.
func (c Caches) Remove(set string) bool {
	lock := lockOf(set)
	if locked, _ := lock.TryLock(); !locked {
		return false
	}
	defer lock.Close()
	return disk.RemoveAll(set) == nil
}
