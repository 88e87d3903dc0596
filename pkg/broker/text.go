package broker

import (
	"cmp"
	"context"
	"slices"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
)

// A longer text goes to the bus, since a record is rewritten at each step and Redis keeps it in memory.
const maxInlineBytes = 8 << 10

func (b *Broker) storeText(ctx context.Context, owner, text string) (job.Text, error) {
	if len(text) <= maxInlineBytes {
		return job.Text{Inline: text}, nil
	}
	ref, err := blob.Write(ctx, b.blobs, owner, []byte(text))
	return job.Text{Blob: ref}, err
}

func (b *Broker) deleteTexts(ctx context.Context, j *job.Job) error {
	// A worker that lost the job may have stored an answer that the record does not name.
	lost := j.Claims > 0 && j.FencingToken == ""
	changed := j.Request.Kind.IsOneShot() && j.Result.Changes != nil && j.Result.Changes.Head != nil
	if !lost && !changed && j.Request.Prompt.Size() <= maxInlineBytes && cmp.Or(j.Result.Output.Blob, j.Result.Events.Blob) == nil {
		return nil
	}
	return b.blobs.Delete(ctx, j.UID)
}

// storePrompt moves a long prompt's parts to blobs.
func (b *Broker) storePrompt(ctx context.Context, owner string, prompt job.Prompt) (job.Prompt, error) {
	if prompt.Size() <= maxInlineBytes {
		return prompt, nil
	}
	stored := slices.Clone(prompt)
	for i, part := range prompt {
		ref, err := blob.Write(ctx, b.blobs, owner, []byte(part.Content.Inline))
		if err != nil {
			return nil, err
		}
		stored[i].Content = job.Text{Blob: ref}
	}
	return stored, nil
}
