// Package bucket is the chunk.Place on an S3 bucket or in a folder.
//
// Each chunk is one object, which is written by one request. There are no multipart uploads, so none can be abandoned,
// and what a dead writer has left is deleted with its owner like any other chunk.
package bucket

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/chunk"
	"github.com/agentshim/agentshim/pkg/config"
)

const (
	// chunksFolder holds a folder for each owner. Its name is one that nothing else in a shared bucket would have.
	chunksFolder = "agentshim-chunks/"
	// parallelWrites is how many chunks of one blob are on their way at once, and so bounds a writer's memory.
	parallelWrites  = 8
	parallelDeletes = 16
)

// ErrMisconfigured means that the bucket, or the settings for it, must be changed. Waiting will not help.
var ErrMisconfigured = errors.New("cannot use this bucket")

// objects is what S3 and a folder have in common. Keys have slashes.
type objects interface {
	// put replaces an object as a whole, durably.
	put(ctx context.Context, key string, data []byte) error
	// get fails with fs.ErrNotExist if there is no such object. It reads no more than one byte past a chunk's size.
	get(ctx context.Context, key string) ([]byte, error)
	// list returns the keys under a folder, whose name ends in a slash.
	list(ctx context.Context, folder string) ([]string, error)
	// remove succeeds if there is no such object.
	remove(ctx context.Context, key string) error
	close()
}

// Bucket implements chunk.Place.
type Bucket struct {
	name    string
	objects objects
	// refused says that a write was refused, and that no probe has succeeded since.
	refused atomic.Bool
}

// Open prepares a client, and sends no request.
func Open(address config.Bucket) (*Bucket, error) {
	if address.Folder != "" {
		return &Bucket{name: address.String(), objects: folder{root: address.Folder}}, nil
	}
	client, err := newS3(address)
	if err != nil {
		return nil, fmt.Errorf("%w, %s: %w", ErrMisconfigured, address, err)
	}
	return &Bucket{name: address.String(), objects: client}, nil
}

// Close closes the idle connections.
func (b *Bucket) Close() { b.objects.close() }

func (b *Bucket) String() string { return b.name }

func keyOf(id chunk.ID) string { return chunksFolder + id.String() }

// Create implements chunk.Place.
func (b *Bucket) Create(ctx context.Context, owner string) chunk.Sink {
	s := &sink{ctx: ctx, bucket: b, owner: owner, series: rand.Text()}
	s.writes.SetLimit(parallelWrites)
	return s
}

// sink stores several chunks at once, which hides the bucket's latency.
type sink struct {
	ctx           context.Context
	bucket        *Bucket
	owner, series string
	added         int64
	writes        errgroup.Group
	failed        atomic.Bool
}

func (s *sink) Add(data []byte) error {
	if s.failed.Load() {
		return s.writes.Wait()
	}
	id := chunk.InSeries(s.owner, s.series, s.added)
	s.added++
	data = bytes.Clone(data)
	s.writes.Go(func() error {
		err := blob.Patiently(s.ctx, func() error { return s.bucket.Put(s.ctx, id, data) })
		if err != nil {
			s.failed.Store(true)
		}
		return err
	})
	return nil
}

func (s *sink) Finish() (chunk.Location, error) {
	return chunk.Location{Series: s.series}, s.writes.Wait()
}

// Put implements chunk.Place.
func (b *Bucket) Put(ctx context.Context, id chunk.ID, data []byte) error {
	return b.put(ctx, keyOf(id), data)
}

func (b *Bucket) put(ctx context.Context, key string, data []byte) error {
	err := b.objects.put(ctx, key, data)
	if errors.Is(err, ErrMisconfigured) {
		b.refused.Store(true)
	}
	return b.explain("write to", err)
}

func (b *Bucket) explain(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", action, b, err)
}

// Get implements chunk.Place.
func (b *Bucket) Get(ctx context.Context, id chunk.ID) ([]byte, error) {
	data, err := b.objects.get(ctx, keyOf(id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, blob.ErrDamaged
	}
	if err != nil {
		return nil, fmt.Errorf("%w from %s: %w", blob.ErrUnreachable, b, err)
	}
	return data, nil
}

// List implements chunk.Place.
func (b *Bucket) List(ctx context.Context, owner string) ([]chunk.Entry, error) {
	keys, err := b.objects.list(ctx, folderOf(owner))
	var entries []chunk.Entry
	for _, key := range keys {
		if id, ok := chunk.ParseID(strings.TrimPrefix(key, chunksFolder)); ok {
			entries = append(entries, chunk.Entry{ID: id})
		}
	}
	return entries, b.explain("list", err)
}

func folderOf(owner string) string {
	if owner == chunk.AllOwners {
		return chunksFolder
	}
	return chunksFolder + owner + "/"
}

// Remove implements chunk.Place.
func (b *Bucket) Remove(ctx context.Context, entries []chunk.Entry) error {
	keys := make([]string, len(entries))
	for i, entry := range entries {
		keys[i] = keyOf(entry.ID)
	}
	return b.removeAll(ctx, keys)
}

// Delete implements chunk.Place.
func (b *Bucket) Delete(ctx context.Context, owner string) error {
	keys, err := b.objects.list(ctx, folderOf(owner))
	if err != nil {
		return b.explain("list", err)
	}
	return b.removeAll(ctx, keys)
}

// removeAll sends a request for each key, since not every server can delete several at once.
func (b *Bucket) removeAll(ctx context.Context, keys []string) error {
	deletes, ctx := errgroup.WithContext(ctx)
	deletes.SetLimit(parallelDeletes)
	for _, key := range keys {
		deletes.Go(func() error { return b.objects.remove(ctx, key) })
	}
	return b.explain("delete from", deletes.Wait())
}
