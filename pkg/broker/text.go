package broker

import (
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
	if j.Request.Prompt.Blob == nil && j.Result.Output.Blob == nil && j.Result.Events.Blob == nil {
		return nil
	}
	return b.bus.DeleteBlobs(ctx, j.Nonce)
}
