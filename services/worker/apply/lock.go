package apply

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const lockRetry = 20 * time.Millisecond

// Lock waits until no other apply can write in a folder. It leaves nothing there.
//
// The lock file keeps out the workers that share a data directory. Others, as in containers that only mount the same folder,
// are kept out by locks on the folder itself and on those above it, where the system has such locks.
func Lock(ctx context.Context, dir, lockFile string) (unlock func(), err error) {
	held := []*flock.Flock{flock.New(lockFile)}
	unlock = func() {
		for _, lock := range held {
			_ = lock.Close() // The lock goes with its file in any case.
		}
	}
	if _, err := held[0].TryLockContext(ctx, lockRetry); err != nil {
		return nil, err
	}
	// From the top down, so that two applies never wait for each other.
	for _, folder := range pathTo(dir) {
		lock := flock.New(folder, flock.SetFlag(os.O_RDONLY))
		held = append(held, lock)
		if folder == dir {
			_, _ = lock.TryLockContext(ctx, lockRetry)
		} else {
			_, _ = lock.TryRLockContext(ctx, lockRetry)
		}
	}
	if ctx.Err() != nil {
		unlock()
		return nil, context.Cause(ctx)
	}
	return unlock, nil
}

// pathTo returns the folders from the file system's top down to dir.
func pathTo(dir string) []string {
	if parent := filepath.Dir(dir); parent != dir {
		return append(pathTo(parent), dir)
	}
	return []string{dir}
}
