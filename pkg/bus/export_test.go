package bus

import "context"

// WriteUnchecked stores bytes without looking for room, as happens when the disk fills just after that look.
func (b *Bus) WriteUnchecked(ctx context.Context, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	_, err := b.js.Publish(ctx, bytesSubject("unchecked"), data)
	return err
}
