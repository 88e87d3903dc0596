package git

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/disk"
)

// reservedBytes is what a fetch leaves free for the turns that are running, or a twentieth of a small disk.
const reservedBytes = 128 << 20

// withRoom stops work that fills the disk, which is the one limit on a repository's size.
func withRoom(ctx context.Context, dir string, work func(context.Context) error) error {
	check := func() error {
		space := disk.SpaceAt(dir)
		if reserve := min(reservedBytes, space.Total/20); space.Free < reserve {
			return fmt.Errorf("it does not fit on the worker's disk, where %d MiB have to stay free: make room in SHIM_DATA_DIR",
				reserve>>20)
		}
		return nil
	}
	if err := watch(ctx, check, work); err != nil {
		return cmp.Or(check(), err) // The disk may have filled between two checks.
	}
	return nil
}

// withSizeLimit stops work, with that cause, once a folder holds more than limit bytes.
func withSizeLimit(ctx context.Context, dir string, limit int64, cause error, work func(context.Context) error) error {
	check := func() error {
		if disk.Usage(dir) > limit {
			return cause
		}
		return nil
	}
	if err := watch(ctx, check, work); err != nil {
		return err
	}
	return check()
}

const watchInterval = 100 * time.Millisecond

// watch calls check at each interval while work runs, and cancels work with the error that it returns.
func watch(ctx context.Context, check func() error, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel(nil)
	watcher.Go(func() {
		ticks := time.Tick(watchInterval)
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			if err := check(); err != nil {
				cancel(err)
			}
		}
	})
	return work(ctx)
}
