package broker

import (
	"context"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
)

// Ask opens an input that has its ID and its times. It keeps trying as SaveStep does, and may fail with ErrInboxFull.
func (c *Claim) Ask(ctx context.Context, input job.Input) error {
	return c.updateRunning(ctx, func(_ *txn, j *job.Job) error {
		switch {
		case slices.ContainsFunc(j.Inbox.Messages, func(message job.Message) bool { return message.Closes(input.ID) }):
			return nil // an earlier attempt was committed, its answer was lost, and the caller was quick
		case len(j.Inbox.Messages) >= maxMessages:
			return ErrInboxFull
		}
		shortenInputs(j)
		j.Inbox.Open = &input
		j.Inbox.ChangedAt = input.AskedAt
		return nil
	})
}

// TakeMessages marks all of the inbox as taken, and returns its messages but for the first known.
// It closes an input whose time is up, and keeps trying as SaveStep does.
func (c *Claim) TakeMessages(ctx context.Context, known int) ([]job.Message, error) {
	var messages []job.Message
	err := c.updateRunning(ctx, func(t *txn, j *job.Job) error {
		t.expireInput(j)
		messages = j.Inbox.Messages[min(known, len(j.Inbox.Messages)):]
		j.Inbox.Taken = len(j.Inbox.Messages)
		t.replicated = slices.ContainsFunc(messages, func(message job.Message) bool { return message.Verdict == job.Allowed })
		return nil
	})
	return messages, err
}
