package broker

import (
	"cmp"
	"context"
	"io"

	"github.com/agentshim/agentshim/pkg/job"
)

// A longer text goes to the bus, since a record is rewritten at each step and Redis keeps it in memory.
const maxInlineBytes = 8 << 10

func (b *Broker) storeText(ctx context.Context, owner, text string) (job.Text, error) {
	if len(text) <= maxInlineBytes {
		return job.Text{Inline: text}, nil
	}
	writer := b.bus.NewBlob(ctx, owner)
	if _, err := io.WriteString(writer, text); err != nil {
		return job.Text{}, err
	}
	blob, err := writer.Finish()
	return job.Text{Blob: blob}, err
}

// ReadText returns a job's prompt or answer.
func (b *Broker) ReadText(ctx context.Context, text job.Text) (string, error) {
	if text.Blob == nil {
		return text.Inline, nil
	}
	whole, err := b.bus.ReadBlob(ctx, text.Blob)
	return string(whole), err
}

func (b *Broker) deleteTexts(ctx context.Context, j *job.Job) error {
	// A worker that lost the job may have stored an answer that the record does not name.
	lost := j.Claims > 0 && j.FencingToken == ""
	changed := j.Request.OneShot && j.Result.Changes != nil && j.Result.Changes.Head != nil
	if !lost && !changed && cmp.Or(j.Request.Prompt.Blob, j.Result.Output.Blob, j.Result.Events.Blob) == nil {
		return nil
	}
	return b.bus.DeleteBlobs(ctx, j.UID)
}
