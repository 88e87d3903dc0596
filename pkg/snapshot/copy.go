package snapshot

import (
	"context"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/envelope"
)

// Copy stores a chain again under another owner, so that deleting either leaves the other whole.
// The copy has the current format, and keeps the fields that a newer release has added.
func Copy(ctx context.Context, blobs blob.Store, chain job.Chain, owner string) (job.Chain, error) {
	packs, err := readChain(ctx, blobs, chain)
	if err != nil {
		return job.Chain{}, err
	}
	copied := job.Chain{Bytes: chain.Bytes}
	for _, p := range packs {
		var data *blob.Ref
		if p.Data != nil {
			if data, err = blob.Copy(ctx, blobs, p.Data, owner); err != nil {
				return job.Chain{}, err
			}
		}
		payload, err := p.relink(copied.Head, data)
		if err != nil {
			return job.Chain{}, err
		}
		head, err := indexFormat.Write(blobs.Create(ctx, owner), payload)
		if err != nil {
			return job.Chain{}, err
		}
		copied = extend(copied, head, data)
	}
	return copied, nil
}

// relink returns the pack's index with other references to its parent and to its contents.
func (p *pack) relink(parent, data *blob.Ref) (envelope.Payload, error) {
	if p.payload == nil {
		return envelope.Encode(&index{Parent: parent, Entries: p.Entries, Inline: p.Inline, Data: data})
	}
	payload, err := p.payload.Replace(parentField, parent)
	if err != nil {
		return nil, err
	}
	return payload.Replace(dataField, data)
}
