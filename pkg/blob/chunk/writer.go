package chunk

import (
	"context"
	"hash"

	"github.com/agentshim/agentshim/pkg/blob"
)

// writer cuts what is written to it into chunks.
type writer struct {
	ctx   context.Context
	guard Guard
	sink  Sink
	owner string

	// pending is the start of the next chunk. size and digest describe the chunks before it.
	pending []byte
	size    int64
	digest  hash.Hash
	// err is the first failure, after which the blob cannot be finished.
	err error
}

func (w *writer) Write(data []byte) (int, error) {
	written := 0
	for written < len(data) && w.err == nil {
		n := min(len(data)-written, Size-len(w.pending))
		w.pending = append(w.pending, data[written:written+n]...)
		written += n
		if len(w.pending) == Size {
			w.flush()
		}
	}
	return written, w.err
}

func (w *writer) flush() {
	w.err = w.sink.Add(w.pending)
	w.size += int64(len(w.pending))
	w.digest.Write(w.pending)
	w.pending = w.pending[:0]
}

func (w *writer) Finish() (*blob.Ref, error) {
	if len(w.pending) > 0 && w.err == nil {
		w.flush()
	}
	if w.err != nil {
		return nil, w.err
	}
	location, err := w.sink.Finish()
	if err != nil {
		return nil, err
	}
	w.guard.AfterWrite(w.ctx)
	return blob.NewRef(w.owner, w.size, w.digest.Sum(nil), location)
}
