package snapshot

import (
	"context"

	"github.com/agentshim/agentshim/pkg/blob"
)

// Links returns the blobs that a pack's index refers to: the index of the pack before it, and the pack's other blobs.
// It fails for a newer format, which may refer to more.
func Links(ctx context.Context, blobs blob.Store, head *blob.Ref) (parent *blob.Ref, data []*blob.Ref, err error) {
	stored, err := readIndex(ctx, blobs, head)
	if err != nil {
		return nil, nil, err
	}
	if stored.Data != nil {
		data = append(data, stored.Data)
	}
	return stored.Parent, data, nil
}
