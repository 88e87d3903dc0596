package snapshot

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/frame"
)

// Load reads the indexes of a chain. It returns the tree that they describe, and a reader for its files.
func Load(ctx context.Context, blobs blob.Store, chain job.Chain) (Manifest, *Reader, error) {
	packs, err := readChain(ctx, blobs, chain)
	if err != nil {
		return nil, nil, err
	}
	manifest := Manifest{}
	reader := &Reader{contents: make(map[int]io.ReaderAt, len(packs))}
	for i, p := range packs {
		number := i + 1
		manifest.apply(p.Entries, number)
		if p.Data != nil {
			reader.contents[number] = blobs.Open(ctx, p.Data)
		} else {
			reader.contents[number] = bytes.NewReader(p.Inline)
		}
	}
	return manifest, reader, nil
}

// Reader reads the files of the Manifest that Load returned with it, until Load's context ends.
// It is not safe for concurrent use.
type Reader struct {
	// contents holds each pack's contents, by the pack's number.
	contents map[int]io.ReaderAt
}

// Write writes the content of a regular file to out. If it fails, what it has written must be discarded.
func (r *Reader) Write(out io.Writer, file *File) error {
	for _, e := range file.extents {
		if err := r.writeExtent(out, e); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) writeExtent(out io.Writer, e extent) error {
	compressed := io.NewSectionReader(r.contents[e.pack], e.offset, e.length)
	err := frame.Decompress(compressed, func(plain io.Reader) error {
		_, sum, err := copyAndHash(out, io.LimitReader(plain, e.size))
		if err == nil && sum != e.sha256 {
			return blob.ErrDamaged
		}
		return err
	})
	// A failure of this disk or of the connection says nothing about the stored bytes.
	_, isLocal := errors.AsType[*fs.PathError](err)
	if err == nil || isLocal || errors.Is(err, blob.ErrUnreachable) {
		return err
	}
	return blob.ErrDamaged
}

// maxPreallocation keeps a damaged index from claiming more memory than its file has bytes.
const maxPreallocation = 16 << 20

// Bytes returns the content of a regular file, or the target of a link.
func (r *Reader) Bytes(file *File) ([]byte, error) {
	if file.Link != "" {
		return []byte(file.Link), nil
	}
	content := bytes.NewBuffer(make([]byte, 0, min(uint64(file.Size()), maxPreallocation)))
	if err := r.Write(content, file); err != nil {
		return nil, err
	}
	return content.Bytes(), nil
}
