// Package backup copies all that a deployment has stored into one stream, and restores that into any kind of backend.
//
// It copies keys, counters and chunks as they are, and follows no reference. The copy is consistent because of its order:
// deletions are paused, then the store's snapshot is taken, and then the chunks are listed. A blob is finished before
// a record names it, so the list has every chunk that the snapshot needs.
package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/chunk"
	"github.com/agentshim/agentshim/pkg/store"
)

// parallelChunks is how many chunks are read or written at once.
const parallelChunks = 8

// Origin says when a backup was taken, and by which release.
type Origin struct {
	TakenAt time.Time `json:"takenAt"`
	Version string    `json:"version"`
}

// Write writes a backup while the service runs. After an error, what it has written is refused as cut short.
func Write(ctx context.Context, source *backend.Backend, version string, out io.Writer) error {
	w := &writer{source: source, version: version}
	err := source.WithLease(ctx, "a backup", func(ctx context.Context, _ *backend.Lease) error { return w.write(ctx, out) })
	if err != nil {
		return err
	}
	return w.frames.finish()
}

// writer is one run of Write.
type writer struct {
	source  *backend.Backend
	version string
	frames  *frameWriter
}

func (w *writer) write(ctx context.Context, out io.Writer) error {
	var err error
	if w.frames, err = newFrameWriter(out); err != nil {
		return err
	}
	var chunks []chunk.ID
	err = w.source.Store.Snapshot(ctx, func(snapshot store.Snapshot) error {
		origin := Origin{TakenAt: time.Now().UTC(), Version: w.version}
		// The sooner the list is made, the fewer chunks it has that no record in the snapshot knows of.
		if chunks, err = w.listChunks(ctx); err != nil {
			return err
		}
		return w.writeStore(ctx, origin, snapshot)
	})
	if err != nil {
		return err
	}
	return w.writeChunks(ctx, chunks)
}

// listChunks does not take a wiped NATS or an unmounted folder for an empty one.
func (w *writer) listChunks(ctx context.Context) ([]chunk.ID, error) {
	chunks, err := w.source.Blobs.Chunks(ctx)
	if err != nil {
		return nil, err
	}
	return chunks, w.source.CheckWhole(ctx)
}

func (w *writer) writeStore(ctx context.Context, origin Origin, snapshot store.Snapshot) error {
	encoded, err := json.Marshal(origin)
	if err != nil {
		return err
	}
	if err := w.frames.write(frame{kind: kindOrigin, value: encoded}); err != nil {
		return err
	}
	err = snapshot.EachValue(ctx, func(key string, value []byte) error {
		if backend.IsOwnKey(key) {
			return nil
		}
		return w.frames.write(frame{kind: kindRecord, name: key, value: value})
	})
	if err != nil {
		return err
	}
	counts, err := snapshot.Counters(ctx)
	if err != nil {
		return err
	}
	for name, count := range counts {
		if err := w.frames.write(frame{kind: kindCounter, name: name, value: strconv.AppendInt(nil, count, 10)}); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) writeChunks(ctx context.Context, chunks []chunk.ID) error {
	var mu sync.Mutex
	missing := map[chunk.ID]bool{}
	copies, copying := errgroup.WithContext(ctx)
	copies.SetLimit(parallelChunks)
	for _, id := range chunks {
		if copying.Err() != nil {
			break
		}
		copies.Go(func() error {
			data, err := w.source.Blobs.Get(copying, id)
			if errors.Is(err, blob.ErrDamaged) {
				mu.Lock()
				defer mu.Unlock()
				missing[id] = true
				return nil
			}
			if err != nil {
				return err
			}
			return w.frames.write(frame{kind: kindChunk, name: id.String(), value: data})
		})
	}
	if err := copies.Wait(); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil || len(missing) == 0 {
		return err
	}
	return w.checkDeleted(ctx, missing)
}

// checkDeleted makes sure that chunks which could not be read are gone. Only a deletion that began before the pause can have
// taken them, and it takes only what the snapshot does not need.
func (w *writer) checkDeleted(ctx context.Context, missing map[chunk.ID]bool) error {
	chunks, err := w.listChunks(ctx)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(chunks, func(id chunk.ID) bool { return missing[id] }); i >= 0 {
		return fmt.Errorf("the chunk %s is listed, but cannot be read", chunks[i])
	}
	return nil
}
