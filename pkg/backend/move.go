package backend

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/chunk"
	"github.com/agentshim/agentshim/pkg/bus"
)

const (
	// moveBatch is how many chunks are copied before their originals are deleted. A crash repeats no more than these.
	moveBatch      = 64
	parallelCopies = 8
	// maxMovePasses bounds how often a place is emptied, in case some process keeps writing there.
	maxMovePasses = 3
)

// Moved says what a move has done.
type Moved struct {
	Bytes int64 `json:"bytes"`
	// To names the place that now has all the blobs.
	To string `json:"to"`
}

// Announce answers those who ask which processes are running, until stop is called.
func (b *Backend) Announce(self bus.Process) (stop func(), err error) {
	self.BucketID = b.buckets.homeID
	return b.Bus.OnProcessRequest(self)
}

// Move moves every chunk to the place that takes the new ones. It may run while the service does, and may be repeated.
func (b *Backend) Move(ctx context.Context) (Moved, error) {
	m := &mover{backend: b, home: b.Blobs.Home()}
	if err := m.checkProcesses(ctx); err != nil {
		return Moved{}, err
	}
	// Without the lease, the move could bring back a chunk that was deleted between its read and its write.
	err := b.WithLease(ctx, "a move", func(ctx context.Context, lease *Lease) error {
		m.lease = lease
		return m.moveAll(ctx)
	})
	return Moved{Bytes: m.bytes, To: m.home.String()}, err
}

// mover is one run of Move.
type mover struct {
	backend *Backend
	home    chunk.Place
	lease   *Lease
	bytes   int64
}

func (m *mover) checkProcesses(ctx context.Context) error {
	running, err := m.backend.Bus.Processes(ctx)
	if err != nil {
		return err
	}
	for _, process := range running {
		if process.BucketID != m.backend.buckets.homeID {
			return fmt.Errorf("%s does not write to %s: give it and this command the same SHIM_BLOB_URL", process, m.home)
		}
	}
	return nil
}

func (m *mover) moveAll(ctx context.Context) error {
	buckets := m.backend.buckets
	if err := buckets.takeIntoUse(ctx); err != nil {
		return err
	}
	var err error
	if m.backend.Bucket == nil {
		err = m.backend.Bus.AcceptMovedChunks(ctx)
	} else {
		err = m.empty(ctx, m.backend.Bus.Chunks())
	}
	if err != nil {
		return err
	}
	for id := range buckets.byID {
		if id != buckets.homeID {
			return m.retire(ctx, id)
		}
	}
	return nil
}

// retire empties the fallback bucket, and lets processes start without it.
func (m *mover) retire(ctx context.Context, id string) error {
	buckets := m.backend.buckets
	source := buckets.byID[id]
	if err := m.empty(ctx, source); err != nil {
		return err
	}
	// An empty listing proves nothing if the bucket's volume has gone meanwhile.
	if err := buckets.check(ctx); err != nil {
		return err
	}
	if err := buckets.unregister(ctx, id); err != nil {
		return err
	}
	// A process that writes there from now on registers the bucket again. This finds what one has written just before.
	left, err := source.List(ctx, chunk.AllOwners)
	if err == nil && len(left) > 0 {
		err = stillWrittenTo(source)
	}
	if err != nil {
		return errors.Join(err, buckets.register(context.WithoutCancel(ctx), id))
	}
	return nil
}

func stillWrittenTo(source chunk.Place) error {
	return fmt.Errorf("some process still writes to %s: restart it with the new settings, and run this again", source)
}

func (m *mover) empty(ctx context.Context, source chunk.Place) error {
	for pass := 0; ; pass++ {
		entries, err := source.List(ctx, chunk.AllOwners)
		if err != nil || len(entries) == 0 {
			return err
		}
		if pass == maxMovePasses {
			return stillWrittenTo(source)
		}
		for batch := range slices.Chunk(entries, moveBatch) {
			if err := m.move(ctx, source, batch); err != nil {
				return err
			}
		}
	}
}

// move deletes chunks only once all their copies are durable.
func (m *mover) move(ctx context.Context, source chunk.Place, batch []chunk.Entry) error {
	var mu sync.Mutex
	var copied []chunk.Entry
	copies, copying := errgroup.WithContext(ctx)
	copies.SetLimit(parallelCopies)
	for _, entry := range batch {
		copies.Go(func() error {
			data, err := source.Get(copying, entry.ID)
			if errors.Is(err, blob.ErrDamaged) {
				return nil // A deletion that began before the lease has got to it.
			}
			if err == nil {
				err = m.home.Put(copying, entry.ID, data)
			}
			if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			copied = append(copied, entry)
			m.bytes += int64(len(data))
			return nil
		})
	}
	if err := copies.Wait(); err != nil {
		return err
	}
	// Without the lease, a move in the other direction may have begun.
	if err := m.lease.Check(); err != nil {
		return err
	}
	return source.Remove(ctx, copied)
}
