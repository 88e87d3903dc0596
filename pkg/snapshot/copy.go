package snapshot

import (
	"context"
	"io"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
)

// Copy stores a chain again under another owner, so that deleting either leaves the other whole.
func Copy(ctx context.Context, b *bus.Bus, chain job.Chain, owner string) (copied job.Chain, err error) {
	packs, _, err := newReader(ctx, b).readChain(chain)
	if err != nil {
		return copied, err
	}
	for _, pack := range packs {
		w := newWriter(ctx, b, owner, copied.Head)
		w.index.Entries = pack.Entries
		w.index.Inline = pack.Inline
		if pack.Data != nil {
			w.data = w.newBlob()
			if _, err := copyBuffered(w.data, io.NewSectionReader(b.OpenBlob(ctx, pack.Data), 0, pack.Data.Size)); err != nil {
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
