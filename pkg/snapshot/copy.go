package snapshot

import (
	"context"
	"io"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
)

// Copy stores a chain again under another owner, so that deleting either leaves the other whole.
func Copy(ctx context.Context, blobs blob.Store, chain job.Chain, owner string) (copied job.Chain, err error) {
	packs, _, err := newReader(ctx, blobs).readChain(chain)
	if err != nil {
		return copied, err
	}
	for _, pack := range packs {
		w := newWriter(ctx, blobs, owner, copied.Head)
		w.index.Entries = pack.Entries
		w.index.Inline = pack.Inline
		if pack.Data != nil {
			w.data = w.newBlob()
			if _, err := copyBuffered(w.data, io.NewSectionReader(blobs.Open(ctx, pack.Data), 0, pack.Data.Size)); err != nil {
				return copied, err
			}
		}
		if copied, err = w.finish(copied); err != nil {
			return copied, err
		}
	}
	copied.Bytes = chain.Bytes
	return copied, nil
}
