package broker

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/usage"
)

// keepTombstones is how long the ID of an expired conversation says that it has expired. After that it begins a new conversation.
const keepTombstones = 90 * 24 * time.Hour

// cleaner deletes the records and blobs whose time is up.
type cleaner struct {
	broker    *Broker
	collector *collector
}

func newCleaner(b *Broker) cleaner { return cleaner{broker: b, collector: newCollector(b)} }

// deleteExpired makes one pass over the finished jobs, the unused conversations, and the blobs that may no longer be held.
func (c cleaner) deleteExpired(ctx context.Context) error {
	return errors.Join(c.deleteJobs(ctx), c.expireConversations(ctx), c.collector.collectDue(ctx, time.Now()))
}

func (c cleaner) deleteJobs(ctx context.Context) error {
	b := c.broker
	now := time.Now()
	return b.eachIndexedJob(ctx, duePrefix, duePrefix+oldestFirst(now), func(j *job.Job) error {
		if !j.State.Final() || j.Due.After(now) {
			return nil
		}
		return b.expireJob(ctx, j)
	})
}

// expireConversations visits the end of each caller's list for each agent, where the oldest conversations are.
func (c cleaner) expireConversations(ctx context.Context) error {
	b := c.broker
	if b.options.KeepConversations == 0 {
		return nil
	}
	cutoff := time.Now().Add(-b.options.KeepConversations)
	return store.EachGroup(ctx, b.store, recentPrefix, 2, func(list string) error {
		scope := strings.TrimPrefix(list, recentPrefix)
		return store.EachKey(ctx, b.store, list+newestFirst(cutoff), store.End(list), func(indexKey string) error {
			return c.expireConversation(ctx, conversationPrefix+scope+lastPart(indexKey), cutoff)
		})
	})
}

// expireConversation puts a tombstone in the place of a conversation that has not been used since cutoff.
func (c cleaner) expireConversation(ctx context.Context, key string, cutoff time.Time) error {
	var expiredUID string
	err := c.broker.update(ctx, func(t *txn) error {
		expiredUID = ""
		e := load(t, t.conversations, key)
		if old := e.after; isListed(old) && len(old.Jobs) == 0 && old.UpdatedAt.Before(cutoff) {
			expiredUID = old.UID
			e.after = &job.Conversation{Address: old.Address, UID: job.NewToken(), Expired: true, UpdatedAt: t.now}
		}
		return nil
	})
	if err == nil && expiredUID != "" {
		c.broker.collectNow(ctx, expiredUID)
	}
	return err
}

// deleteOldRecords makes one pass over the usage, the tombstones and what the first release has left of conversations.
// Those have no index, so it reads every conversation.
func (c cleaner) deleteOldRecords(ctx context.Context) error {
	b := c.broker
	usageErr := usage.DeleteOld(ctx, b.store)
	tombstonesErr := store.EachPage(ctx, b.store, conversationPrefix, store.End(conversationPrefix), func(keys []string) error {
		return eachRecord(ctx, b, keys, func(found *job.Conversation) error {
			if !isOldTombstone(found) {
				return nil
			}
			return c.deleteTombstone(ctx, found.Address)
		})
	})
	return errors.Join(usageErr, tombstonesErr, b.deleteStrayCheckpoints(ctx), b.mendSessionIndex(ctx))
}

func isOldTombstone(c *job.Conversation) bool {
	return c != nil && c.Expired && time.Since(c.UpdatedAt) > keepTombstones
}

func (c cleaner) deleteTombstone(ctx context.Context, address job.Address) error {
	return c.broker.update(ctx, func(t *txn) error {
		if isOldTombstone(t.conversation(address)) {
			t.setConversation(address, nil)
		}
		return nil
	})
}
