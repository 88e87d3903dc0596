package broker

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

const (
	// KeepUsageDays is how many days of usage can be read.
	KeepUsageDays = 400
	// keepExpiryMarks is how long the ID of an expired context says so. After that it begins a new conversation.
	keepExpiryMarks = 90 * 24 * time.Hour
	// Expiry marks have no index, so looking for them reads every context, and is done rarely.
	retentionInterval = 6 * time.Hour
)

// deleteOldRecords deletes the usage and the expiry marks that have had their time.
func (b *Broker) deleteOldRecords(ctx context.Context) error {
	firstKeptDay := dayOf(time.Now().UTC().AddDate(0, 0, -KeepUsageDays))
	return errors.Join(
		b.eachKey(ctx, usagePrefix, usagePrefix+firstKeptDay, func(key string) error { return b.deleteUsage(ctx, key) }),
		b.eachPage(ctx, conversationPrefix, store.End(conversationPrefix), func(keys []string) error { return b.deleteOldMarks(ctx, keys) }),
	)
}

// deleteUsage deletes one caller's usage of one agent on one day, and that day's total of the caller's tokens.
func (b *Broker) deleteUsage(ctx context.Context, key string) error {
	day, rest, _ := strings.Cut(strings.TrimPrefix(key, usagePrefix), "/")
	escapedCaller, _, _ := strings.Cut(rest, "/")
	caller, _ := url.PathUnescape(escapedCaller) // callerScope has escaped it
	counters := []string{tokensPrefix + day + "/" + caller}
	for _, field := range usageFields() {
		counters = append(counters, key+field)
	}
	return b.store.Commit(ctx, store.Txn{ID: store.NewVersion(), Urgent: true, Delete: []string{key}, Clear: counters})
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
