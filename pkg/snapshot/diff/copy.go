package diff

import (
	"context"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
)

// Copy stores a set again under another owner, so that deleting either leaves the other whole.
// The copy has the current format, and keeps the fields that a newer release has added.
func Copy(ctx context.Context, blobs blob.Store, head *blob.Ref, owner string) (job.Chain, error) {
	if head == nil {
		return job.Chain{}, nil
	}
	set, payload, err := load(ctx, blobs, head)
	if err != nil {
		return job.Chain{}, err
	}
	if payload == nil {
		return copyFormat1(ctx, blobs, set.wholeFiles, owner)
	}
	var chain job.Chain
	copies := make(map[int]*blob.Ref, len(set.blobs))
	for number, ref := range set.blobs {
		if copies[number], err = blob.Copy(ctx, blobs, ref, owner); err != nil {
			return job.Chain{}, err
		}
		chain.Stored += ref.Size
	}
	payload, err = payload.Replace(blobsField, copies)
	if err != nil {
		return job.Chain{}, err
	}
	return appendSet(blobs.Create(ctx, owner), payload, chain)
}

// copyFormat1 stores the sum of a chain of format 1 as a single set.
func copyFormat1(ctx context.Context, blobs blob.Store, head *wholeFiles, owner string) (job.Chain, error) {
	total, err := head.sinceStart(ctx, blobs)
	if err != nil {
		return job.Chain{}, err
	}
	set := &Set{wholeFiles: total}
	payload, err := set.encode()
	if err != nil {
		return job.Chain{}, err
	}
	return appendSet(blobs.Create(ctx, owner), payload, job.Chain{})
}
