package snapshot

import (
	"context"
	"io"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/envelope"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/frame"
)

// maxInlineBytes is the most compressed content that an index holds itself.
const maxInlineBytes = 256 << 10

// packWriter builds one pack, in memory that does not grow with the files' contents.
type packWriter struct {
	newBlob  func() blob.Writer
	index    index
	contents contentsWriter
	// plainBytes is the size of the contents before compression.
	plainBytes int64
}

// newPackWriter starts a pack with room for that many entries.
func newPackWriter(ctx context.Context, blobs blob.Store, owner string, entries int) *packWriter {
	newBlob := func() blob.Writer { return blobs.Create(ctx, owner) }
	return &packWriter{
		newBlob:  newBlob,
		index:    index{Entries: make([]entry, 0, entries)},
		contents: contentsWriter{newBlob: newBlob},
	}
}

func (w *packWriter) add(e entry) { w.index.Entries = append(w.index.Entries, e) }

// addWithContent adds an entry, and its content as one frame.
func (w *packWriter) addWithContent(e entry, content *io.SectionReader) error {
	if content.Size() == 0 {
		w.add(e)
		return nil
	}
	e.Offset = w.contents.size
	err := frame.Compress(&w.contents, func(plain io.Writer) error {
		size, sum, err := copyAndHash(plain, content)
		e.Size = size
		e.SHA256 = sum[:]
		return err
	})
	if err != nil {
		return err
	}
	e.Length = w.contents.size - e.Offset
	w.plainBytes += e.Size
	w.add(e)
	return nil
}

// finish stores the pack, and returns the chain with the pack as its head.
func (w *packWriter) finish(chain job.Chain) (job.Chain, error) {
	w.index.Parent = chain.Head
	w.index.Inline = w.contents.inline
	if w.contents.data != nil {
		data, err := w.contents.data.Finish()
		if err != nil {
			return job.Chain{}, err
		}
		w.index.Data = data
	}
	payload, err := envelope.Encode(&w.index)
	if err != nil {
		return job.Chain{}, err
	}
	head, err := indexFormat.Write(w.newBlob(), payload)
	if err != nil {
		return job.Chain{}, err
	}
	chain.Bytes += w.plainBytes
	return extend(chain, head, w.index.Data), nil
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
