package diff

import (
	"context"
	"maps"
	"slices"

	"github.com/agentshim/agentshim/pkg/blob"
)

// Links returns the blobs that a set refers to: the set before it, which only format 1 needs, and those with its pieces.
// It fails on a set of a newer format, which may refer to more.
func Links(ctx context.Context, blobs blob.Store, head *blob.Ref) (parent *blob.Ref, data []*blob.Ref, err error) {
	if head == nil {
		return nil, nil, nil
	}
	set, err := openStored(ctx, blobs, head)
	if err != nil {
		return nil, nil, err
	}
	if set.isFormat1 {
		released, err := scanReleased(ctx, blobs, head, unlimited)
		if err != nil {
			return nil, nil, err
		}
		return released.Parent, nil, nil
	}
	refs, err := set.scan(turnField, func(File) error { return nil })
	return nil, slices.Collect(maps.Values(refs)), err
}
