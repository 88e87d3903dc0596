package snapshot

import (
	"context"
	"crypto/sha256"
	"io"
	"sync"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/packing"
)

const maxInlineBytes = 256 << 10

// writer builds one pack, in memory that does not grow with the files' contents.
type writer struct {
	index   index
	newBlob func() blob.Writer
	// data is set once the contents have outgrown the index.
	data                    blob.Writer
	plainBytes, storedBytes int64
}

func newWriter(ctx context.Context, blobs blob.Store, owner string, parent *blob.Ref) *writer {
	return &writer{
		index:   index{Format: format, Parent: parent},
		newBlob: func() blob.Writer { return blobs.Create(ctx, owner) },
	}
}

func (w *writer) add(e entry) { w.index.Entries = append(w.index.Entries, e) }

// compress adds one frame to the contents.
func (w *writer) compress(content *io.SectionReader) (extent, error) {
	if content.Size() == 0 {
		return extent{}, nil
	}
	digest := sha256.New()
	offset := w.storedBytes
	var size int64
	err := packing.Compress(w, func(plain io.Writer) (err error) {
		size, err = copyBuffered(io.MultiWriter(plain, digest), content)
		return err
	})
	w.plainBytes += size
	return extent{Size: size, SHA256: [sha256.Size]byte(digest.Sum(nil)), Offset: offset, Length: w.storedBytes - offset}, err
}

// Write takes compressed contents.
func (w *writer) Write(frame []byte) (int, error) {
	w.storedBytes += int64(len(frame))
	if w.data != nil {
		return w.data.Write(frame)
	}
	w.index.Inline = append(w.index.Inline, frame...)
	if len(w.index.Inline) <= maxInlineBytes {
		return len(frame), nil
	}
	w.data = w.newBlob()
	_, err := w.data.Write(w.index.Inline)
	w.index.Inline = nil
	return len(frame), err
}

// finish stores the pack, and returns chain with it as the head.
func (w *writer) finish(chain job.Chain) (_ job.Chain, err error) {
	if w.data != nil {
		if w.index.Data, err = w.data.Finish(); err != nil {
			return chain, err
		}
		chain.Stored += w.index.Data.Size
	}
	blob := w.newBlob()
	if err := packing.Encode(blob, &w.index); err != nil {
		return chain, err
	}
	head, err := blob.Finish()
	if err != nil {
		return chain, err
	}
	return job.Chain{Head: head, Packs: chain.Packs + 1, Bytes: chain.Bytes + w.plainBytes, Stored: chain.Stored + head.Size}, nil
}

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// copyBuffered is io.Copy without an allocation for each of many small files.
func copyBuffered(to io.Writer, from io.Reader) (int64, error) {
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	return io.CopyBuffer(to, struct{ io.Reader }{from}, buffer[:])
}
