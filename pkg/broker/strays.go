package broker

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// TrashStrays has the next sweep delete the blobs of those owners that no record knows. A backup lists its blobs after it has
// fixed its records, so it may have some of a job or a conversation that began in between.
// It is for a store that was restored from a backup and that no process uses yet.
func (b *Broker) TrashStrays(ctx context.Context, owners []string) error {
	known, err := b.recordedIDs(ctx)
	if err != nil {
		return err
	}
	now := time.Now()
	trash := map[string][]byte{}
	for _, owner := range owners {
		if id := idOfOwner(owner); !known[id] {
			trash[collectKey(now, id)] = nil
		}
	}
	return b.store.Commit(ctx, store.Txn{ID: store.NewVersion(), Urgent: true, Put: trash})
}

// idOfOwner returns the ID under which the collector visits an owner's blobs.
func idOfOwner(owner string) string {
	if strings.HasPrefix(owner, baseOwnerPrefix) {
		return owner
	}
	uid, _, _ := strings.Cut(owner, "-")
	return uid
}

// recordedIDs returns the IDs of the jobs, conversations and bases that may have blobs. It fails if it cannot read every record.
func (b *Broker) recordedIDs(ctx context.Context) (map[string]bool, error) {
	known := map[string]bool{}
	addKey := func(key string) error {
		known[lastPart(key)] = true
		return nil
	}
	addConversation := func(c *job.Conversation) error {
		known[c.UID] = true
		return nil
	}
	addJob := func(j *job.Job) error {
		if j.Claims > 0 || mayOwnTexts(j) {
			known[j.UID] = true
		}
		return nil
	}
	return known, errors.Join(
		store.EachKey(ctx, b.store, basePrefix, store.End(basePrefix), addKey),
		store.EachKey(ctx, b.store, accountPrefix, store.End(accountPrefix), addKey), // Forks may hold a deleted conversation's blobs.
		eachRecordUnder(ctx, b, conversationPrefix, addConversation),
		eachRecordUnder(ctx, b, jobPrefix, addJob),
	)
}

func eachRecordUnder[T any](ctx context.Context, b *Broker, prefix string, visit func(*T) error) error {
	return store.EachPage(ctx, b.store, prefix, store.End(prefix), func(keys []string) error { return eachRecord(ctx, b, keys, visit) })
}
