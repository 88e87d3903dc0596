package git

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// Cache is a folder of bare copies of repositories, which agents cannot reach.
type Cache string

// Entries lists the copies. Each one's time of change is that of its last use.
func (c Cache) Entries() []string {
	entries, _ := fs.Glob(os.DirFS(string(c)), "*.git") // a missing folder holds none
	for i := range entries {
		entries[i] = filepath.Join(string(c), entries[i])
	}
	return entries
}

// Remove deletes an entry, unless it is in use.
func (c Cache) Remove(entry string) bool {
	lock := flock.New(entry + ".lock")
	locked, _ := lock.TryLock()
	defer lock.Close()
	return locked && os.RemoveAll(entry) == nil
}
