package bus

import (
	"context"

	"github.com/agentshim/agentshim/pkg/blob/natsblob"
)

// WriteUnchecked stores bytes without looking for room, as happens when the disk fills just after that look.
func (b *Bus) WriteUnchecked(ctx context.Context, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	_, err := b.js.Publish(ctx, natsblob.Subject("unchecked"), data)
	return err
}
