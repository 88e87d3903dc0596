package chunk

import (
	"context"
	"fmt"
	"io"

	"github.com/agentshim/agentshim/pkg/blob"
)

// reader reads parts of one blob. It keeps the last chunk, so reading in order fetches each chunk once.
type reader struct {
	ctx    context.Context
	store  *Store
	layout layout
	// layoutErr is set if the reference could not be interpreted. Every read then fails with it.
	layoutErr error

	// data is the chunk at index, which is -1 before the first read.
	index int64
	data  []byte
	// inOrder counts the chunks that have been read one after the other, up to the one at index.
	inOrder int64
}

func (r *reader) ReadAt(into []byte, offset int64) (int, error) {
	if r.layoutErr != nil {
		return 0, r.layoutErr
	}
	if offset < 0 {
		return 0, fmt.Errorf("%w: the offset %d is negative", blob.ErrDamaged, offset)
	}
	read := 0
	for read < len(into) {
		position := offset + int64(read)
		if position >= r.layout.size {
			return read, io.EOF
		}
		if err := r.load(position / Size); err != nil {
			return read, err
		}
		read += copy(into[read:], r.data[position%Size:])
	}
	return read, nil
}

// load makes data the chunk at index.
func (r *reader) load(index int64) error {
	if index == r.index {
		return nil
	}
	if index != r.index+1 {
		r.inOrder = 0
	}
	data, err := r.fetch(index)
	if err != nil {
		return err
	}
	if len(data) != r.layout.sizeOf(index) {
		return blob.ErrDamaged
	}
	r.index = index
	r.data = data
	r.inOrder++
	return nil
}

// fetch gets a chunk. The longer the blob has been read in order, the more of the following chunks it asks for as well.
func (r *reader) fetch(index int64) ([]byte, error) {
	pool := r.store.readAhead
	if pool == nil {
		return r.get(index)
	}
	last := min(index+min(r.inOrder, maxChunksAhead), r.layout.chunks()-1)
	for next := index + 1; next <= last; next++ {
		pool.start(r, next)
	}
	if data, ok := pool.take(r, index); ok {
		return data, nil
	}
	return r.get(index)
}

// get is safe for concurrent use, since it touches only fields that never change.
func (r *reader) get(index int64) ([]byte, error) { return r.store.Get(r.ctx, r.layout.id(index)) }
