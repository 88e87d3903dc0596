package snapshot

import (
	"context"
	"crypto/sha256"
	"io"
	"sync"

	"github.com/agentshim/agentshim/pkg/disk"
)

type copyBuffer [64 << 10]byte

// copyBuffers saves an allocation for each of many small files.
var copyBuffers = sync.Pool{New: func() any { return new(copyBuffer) }}

// copyAll is io.Copy that stops when ctx ends.
func copyAll(ctx context.Context, to io.Writer, from io.Reader) (int64, error) {
	buffer := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(buffer)
	// The wrapper hides a ReadFrom method, which would bring its own buffer.
	return io.CopyBuffer(struct{ io.Writer }{to}, cancelable(ctx, from), buffer[:])
}

// copyAndHash is copyAll that also returns the SHA-256 of what it copied.
func copyAndHash(ctx context.Context, to io.Writer, from io.Reader) (int64, [sha256.Size]byte, error) {
	digest := sha256.New()
	size, err := copyAll(ctx, io.MultiWriter(to, digest), from)
	return size, [sha256.Size]byte(digest.Sum(nil)), err
}

// cancelable returns a reader that fails once ctx has ended.
func cancelable(ctx context.Context, reader io.Reader) io.Reader {
	return readerFunc(func(into []byte) (int, error) {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		return reader.Read(into)
	})
}

// dataOf returns the bytes of a file that lie between its holes.
func dataOf(file io.ReaderAt, holes []disk.Range, size int64) io.Reader {
	var parts []io.Reader
	for _, data := range disk.Between(holes, size) {
		parts = append(parts, io.NewSectionReader(file, data.Offset, data.Length))
	}
	return io.MultiReader(parts...)
}

type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(into []byte) (int, error) { return read(into) }

type readCloser struct {
	io.Reader
	io.Closer
}

type zeros struct{}

func (zeros) Read(into []byte) (int, error) {
	clear(into)
	return len(into), nil
}
