package diff

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/envelope"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/format1"
)

const (
	// streamBytes is what it takes to stream one frame from a blob: a chunk, and the decoder with its window.
	streamBytes = 3 << 20
	// startBytes is how much of a stored set is kept in memory. For most sets, that is all.
	startBytes = 64 << 10
)

// These are the numbers of the fields of storedSet that a patch is read from.
const (
	turnField  = 2
	totalField = 3
	blobsField = 5
)

// streamedSet is a stored set that is read anew for each pass over it, since it may list any number of files.
type streamedSet struct {
	ctx       context.Context
	blobs     blob.Store
	head      *blob.Ref
	start     []byte
	isFormat1 bool
}

func openStored(ctx context.Context, blobs blob.Store, head *blob.Ref) (*streamedSet, error) {
	start, err := io.ReadAll(io.LimitReader(blob.NewReader(ctx, blobs, head), startBytes+1))
	return &streamedSet{ctx: ctx, blobs: blobs, head: head, start: start, isFormat1: format1.Matches(start)}, err
}

func (s *streamedSet) isInMemory() bool { return len(s.start) <= startBytes }

func (s *streamedSet) reader() io.Reader {
	if s.isInMemory() {
		return bytes.NewReader(s.start)
	}
	return blob.NewReader(s.ctx, s.blobs, s.head)
}

// scan visits the files in one field, and returns the set's blobs. Unless visit stops it, it verifies the whole set.
func (s *streamedSet) scan(filesField int, visit func(File) error) (map[int]*blob.Ref, error) {
	var refs map[int]*blob.Ref
	stored := s.reader()
	err := setFormat.EachField(stored, func(field int, value *envelope.Stream) error {
		switch field {
		case blobsField:
			return value.Decode(&refs)
		case filesField:
			return value.EachElement(func() error {
				var file File
				if err := value.Decode(&file); err != nil {
					return err
				}
				return visit(file)
			})
		}
		return value.Skip()
	})
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(io.Discard, stored); err != nil {
		return nil, err
	}
	return refs, checkRefs(refs)
}

func checkRefs(refs map[int]*blob.Ref) error {
	for number, ref := range refs {
		if ref == nil {
			return fmt.Errorf("%w: a change set has no reference for its blob %d", blob.ErrDamaged, number)
		}
	}
	return nil
}
