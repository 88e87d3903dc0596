package worker

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
)

const (
	// A worker takes work while this much is free, or a twentieth of a small disk.
	minFreeBytes = 32 << 20
	// With less than this free, a write has probably failed.
	exhaustedBytes = 128 << 10
	spaceInterval  = 500 * time.Millisecond
)

// space is the room on a file system, in bytes. It is zero if it is unknown.
type space struct{ free, total uint64 }

func (s space) isLow() bool { return s.free < min(minFreeBytes, s.total/20) || s.isExhausted() }

func (s space) isExhausted() bool { return s.total > 0 && s.free < exhaustedBytes }

var errDiskFull = job.Errorf(job.StoreError, "the worker's disk is full, so it takes no work: free space in SHIM_DATA_DIR")

// Check returns an error while the worker's disk is too full for it to take work.
func (w *Worker) Check(context.Context) error {
	if w.isFull() {
		return errDiskFull
	}
	return nil
}

func (w *Worker) isFull() bool { return spaceAt(w.Settings.WorkersDir()).isLow() }

// fullDisk is how the puller spends the time while the disk is full.
type fullDisk struct {
	noticed bool
	// unservedSince is when queued work was first seen that no other worker could take.
	unservedSince time.Time
}

// holdsOff pauses and reports true if the worker is to leave the queue alone. Work that nobody else
// can take is let in after SHIM_WORKER_WAIT_S, so that it fails with the cause instead of waiting on.
func (f *fullDisk) holdsOff(ctx context.Context, w *Worker) bool {
	if !w.isFull() {
		if f.noticed {
			slog.InfoContext(ctx, "the disk has room again", "agent", w.about.Name)
		}
		*f = fullDisk{}
		return false
	}
	if !f.noticed {
		slog.WarnContext(ctx, errDiskFull.Detail, "agent", w.about.Name)
		f.noticed = true
	}
	switch {
	case !w.Bus.HasQueued(ctx, w.about.Name) || w.hasAblePeer(ctx):
		f.unservedSince = time.Time{}
	case f.unservedSince.IsZero():
		f.unservedSince = time.Now()
	case time.Since(f.unservedSince) >= w.Settings.WorkerWait.Duration:
		return false
	}
	select {
	case <-ctx.Done():
	case <-time.After(spaceInterval):
	}
	return true
}

// admits looks again when work comes, since the disk may have filled, or a peer started, while the pull waited.
func (f *fullDisk) admits(ctx context.Context, w *Worker) bool {
	return !w.isFull() || f.noticed && !w.hasAblePeer(ctx)
}

func (w *Worker) hasAblePeer(ctx context.Context) bool {
	loads, err := w.Bus.WorkerLoads(ctx)
	return err != nil || slices.ContainsFunc(loads, func(load bus.WorkerLoad) bool {
		return load.Agent == w.about.Name && load.Capacity > 0
	})
}
