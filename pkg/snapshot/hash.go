package snapshot

import (
	"crypto/sha256"
	"io"
	"sync"
)

type copyBuffer [64 << 10]byte

// copyBuffers saves an allocation for each of many small files.
var copyBuffers = sync.Pool{New: func() any { return new(copyBuffer) }}

// copyAndHash is io.Copy that also returns the SHA-256 of what it copied.
func copyAndHash(to io.Writer, from io.Reader) (int64, [sha256.Size]byte, error) {
	buffer := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(buffer)
	digest := sha256.New()
	// The wrapper hides a WriteTo method, which would bring its own buffer.
	size, err := io.CopyBuffer(io.MultiWriter(to, digest), struct{ io.Reader }{from}, buffer[:])
	return size, [sha256.Size]byte(digest.Sum(nil)), err
}
