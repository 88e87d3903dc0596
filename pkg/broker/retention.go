package broker

import (
	"context"
	"errors"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/usage"
)

const (
	// keepExpiryMarks is how long the ID of an expired context says so. After that it begins a new conversation.
	keepExpiryMarks = 90 * 24 * time.Hour
	// Expiry marks have no index, so looking for them reads every context, and is done rarely.
	retentionInterval = 6 * time.Hour
)

// deleteOldRecords deletes the usage and the expiry marks that have had their time.
func (b *Broker) deleteOldRecords(ctx context.Context) error {
	return errors.Join(
		usage.DeleteOld(ctx, b.store),
		store.EachPage(ctx, b.store, conversationPrefix, store.End(conversationPrefix), func(keys []string) error { return b.deleteOldMarks(ctx, keys) }),
	)
}

func (b *Broker) deleteOldMarks(ctx context.Context, contextKeys []string) error {
	isOldMark := func(c *job.Conversation) bool {
		return c != nil && c.Expired && time.Since(c.UpdatedAt) > keepExpiryMarks
	}
	return eachRecord(ctx, b, contextKeys, func(key string, c *job.Conversation) error {
		if !isOldMark(c) {
			return nil
		}
		return b.update(ctx, func(t *txn) error {
			if r := load(t, t.conversations, key); isOldMark(r.new) {
				r.new = nil
			}
			return nil
		})
	})
}
