package backup

import (
	"context"
	"errors"
	"io"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/blob/chunk"
	"github.com/agentshim/agentshim/pkg/store"
)

// A commit is sent once it has this many keys and counters, or this many bytes.
const (
	batchEntries = 1000
	batchBytes   = 4 << 20
)

// Load writes a backup into an empty backend. The backup must have passed Verify, since damage shows only at its end.
func Load(ctx context.Context, in io.Reader, target *backend.Backend) error {
	puts, ctx := errgroup.WithContext(ctx)
	puts.SetLimit(parallelChunks)
	records := &batch{store: target.Store}
	var checked Summary
	err := readFrames(in, func(f frame) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := checked.add(f); err != nil { // The file may have changed since.
			return err
		}
		if f.kind != kindChunk {
			return records.add(ctx, f)
		}
		id, _ := chunk.ParseID(f.name)
		puts.Go(func() error { return target.Blobs.Home().Put(ctx, id, f.value) })
		return nil
	})
	if err == nil {
		err = records.commit(ctx)
	}
	if putErr := puts.Wait(); putErr != nil && (err == nil || errors.Is(err, context.Canceled)) {
		return putErr
	}
	return err
}

// batch collects records and counters for one commit.
type batch struct {
	store store.Store
	txn   store.Txn
	bytes int
}

func (b *batch) add(ctx context.Context, f frame) error {
	switch f.kind {
	case kindRecord:
		if b.txn.Put == nil {
			b.txn.Put = map[string][]byte{}
		}
		b.txn.Put[f.name] = f.value
	case kindCounter:
		count, _ := strconv.ParseInt(string(f.value), 10, 64) // It has been checked.
		b.txn.Increment(f.name, count, 0)
	default:
		return nil
	}
	b.bytes += len(f.name) + len(f.value)
	if len(b.txn.Put)+len(b.txn.Add) < batchEntries && b.bytes < batchBytes {
		return nil
	}
	return b.commit(ctx)
}

func (b *batch) commit(ctx context.Context) error {
	txn := b.txn
	txn.ID = store.NewVersion()
	*b = batch{store: b.store}
	return b.store.Commit(ctx, txn)
}
