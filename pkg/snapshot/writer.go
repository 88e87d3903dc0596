package snapshot

import (
	"bytes"
	"context"
	"io"
	"slices"
	"sync"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/envelope"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/frame"
)

const (
	// maxInlineBytes is the most compressed content that an index holds itself.
	maxInlineBytes = 256 << 10
	// maxBufferedBytes is the largest content that is compressed in memory, while others write.
	maxBufferedBytes = 2 << 20
	// maxInlineEntries is the most entries that an index holds itself. A reader keeps those of all the packs in a chain.
	maxInlineEntries = 32
	// A page ends at pageEntries, or once its entries take pageBytes, as those with many holes do.
	pageEntries = 512
	pageBytes   = 256 << 10
)

// frameBuffers saves an allocation for each of many small files.
var frameBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// packWriter builds one pack, in memory that does not grow with the files' contents. Frames may be added concurrently.
type packWriter struct {
	ctx     context.Context
	newBlob func() blob.Writer

	mu       sync.Mutex
	contents contentsWriter
	// plainBytes is the size of the frames before compression.
	plainBytes int64
}

func newPackWriter(ctx context.Context, blobs blob.Store, owner string) *packWriter {
	newBlob := func() blob.Writer { return blobs.Create(ctx, owner) }
	return &packWriter{ctx: ctx, newBlob: newBlob, contents: contentsWriter{newBlob: newBlob}}
}

// addFrame stores what a reader gives, which is at most size bytes, as one frame.
func (w *packWriter) addFrame(plain io.Reader, size int64) (extent, error) {
	var added extent
	compress := func(out io.Writer) error {
		return frame.Compress(out, func(encoder io.Writer) (err error) {
			added.Size, added.SHA256, err = copyAndHash(w.ctx, encoder, plain)
			return err
		})
	}
	write := compress
	if size <= maxBufferedBytes {
		buffer := frameBuffers.Get().(*bytes.Buffer)
		defer frameBuffers.Put(buffer)
		buffer.Reset()
		if err := compress(buffer); err != nil {
			return extent{}, err
		}
		write = func(out io.Writer) error {
			_, err := buffer.WriteTo(out)
			return err
		}
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	added.Offset = w.contents.size
	if err := write(&w.contents); err != nil || added.Size == 0 {
		return extent{}, err
	}
	added.Length = w.contents.size - added.Offset
	w.plainBytes += added.Size
	return added, nil
}

func (w *packWriter) addBytes(plain []byte) (extent, error) {
	return w.addFrame(bytes.NewReader(plain), int64(len(plain)))
}

// finish stores the pack with these entries, and returns the chain with the pack as its head.
func (w *packWriter) finish(chain job.Chain, entries []entry) (job.Chain, error) {
	chain.Bytes += w.plainBytes // Pages are no file content, so they are added afterwards.
	stored := index{Parent: chain.Head}
	slices.SortFunc(entries, func(a, b entry) int { return comparePaths(a.Path, b.Path) })
	var err error
	if len(entries) <= maxInlineEntries && pageLength(entries) == len(entries) {
		stored.Entries = entries
	} else if stored.Pages, err = w.addPages(entries); err != nil {
		return job.Chain{}, err
	}
	return w.storeIndex(chain, stored)
}

// storeIndex ends the pack's contents, and returns the chain with the index as its head.
func (w *packWriter) storeIndex(chain job.Chain, stored index) (_ job.Chain, err error) {
	stored.Inline = w.contents.inline
	if w.contents.data != nil {
		if stored.Data, err = w.contents.data.Finish(); err != nil {
			return job.Chain{}, err
		}
		chain.Stored += stored.Data.Size
	}
	payload, err := envelope.Encode(&stored)
	if err != nil {
		return job.Chain{}, err
	}
	if chain.Head, err = indexFormat.Write(w.newBlob(), payload); err != nil {
		return job.Chain{}, err
	}
	chain.Stored += chain.Head.Size
	chain.Format = int(indexFormat.Version)
	chain.Packs++
	return chain, nil
}

func (w *packWriter) addPages(entries []entry) ([]page, error) {
	var pages []page
	for len(entries) > 0 {
		length := pageLength(entries)
		payload, err := envelope.Encode(entries[:length])
		if err != nil {
			return nil, err
		}
		added, err := w.addBytes(payload)
		if err != nil {
			return nil, err
		}
		pages = append(pages, page{First: entries[0].Path, extent: added})
		entries = entries[length:]
	}
	return pages, nil
}

// pageLength returns how many of the first entries make a page.
func pageLength(entries []entry) int {
	var length int
	var size int64
	for length < min(len(entries), pageEntries) && size < pageBytes {
		size += memoryOf(entries[length : length+1])
		length++
	}
	return length
}

// contentsWriter collects a pack's compressed contents in memory, and moves them to a blob of their own once they outgrow the index.
type contentsWriter struct {
	newBlob func() blob.Writer
	size    int64
	// At most one of inline and data is set.
	inline []byte
	data   blob.Writer
}

func (w *contentsWriter) Write(compressed []byte) (int, error) {
	w.size += int64(len(compressed))
	if w.size <= maxInlineBytes {
		w.inline = append(w.inline, compressed...)
		return len(compressed), nil
	}
	if w.data == nil {
		w.data = w.newBlob()
		if _, err := w.data.Write(w.inline); err != nil {
			return 0, err
		}
		w.inline = nil
	}
	return w.data.Write(compressed)
}
