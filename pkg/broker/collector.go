package broker

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/store"
)

// maxWaitingListings bounds the conversations for whose running turns one collector waits.
const maxWaitingListings = 256

// errNotNow means that the collector has to visit a conversation again.
var errNotNow = errors.New("the conversation is in use")

// collector deletes the blobs that nothing holds. Each of its steps may be repeated, and any number may run at once.
type collector struct {
	broker *Broker
	// waiting has, by UID, the listings that were made while a turn was running.
	// It is nil for a collector that leaves living conversations to the sweeper.
	waiting *lru.Cache[string, listings]
}

func newCollector(b *Broker) *collector {
	waiting, _ := lru.New[string, listings](maxWaitingListings) // the size is positive
	return &collector{broker: b, waiting: waiting}
}

// collectNow deletes what it can of conversations and bases whose holder has just been deleted. It leaves the rest to the sweeper.
func (b *Broker) collectNow(ctx context.Context, ids ...string) {
	c := &collector{broker: b}
	for _, id := range ids {
		err := c.collect(ctx, id)
		if err == nil {
			continue
		}
		if !errors.Is(err, errNotNow) && !errors.Is(err, blob.ErrDeletionPaused) {
			slog.WarnContext(ctx, "a deleted context's bytes will be deleted later", "error", err)
		}
		dueNow := map[string][]byte{collectKey(time.Now(), id): nil}
		_ = b.store.Commit(ctx, store.Txn{ID: store.NewVersion(), Urgent: true, Put: dueNow}) // or else it is done after trashGrace
	}
}

// collectDue makes one pass over the trash, and over all that has lost a holder.
func (c *collector) collectDue(ctx context.Context) error {
	now := oldestFirst(time.Now())
	visitPage := func(keys []string) error { return c.collectPage(ctx, keys) }
	return errors.Join(
		store.EachPage(ctx, c.broker.store, trashPrefix, trashPrefix+now, visitPage),
		store.EachPage(ctx, c.broker.store, collectPrefix, collectPrefix+now, visitPage),
	)
}

// collectPage makes one visit for all the keys that name the same conversation or base, and returns the last failure.
func (c *collector) collectPage(ctx context.Context, keys []string) error {
	keysByID := map[string][]string{}
	for _, key := range keys {
		keysByID[lastPart(key)] = append(keysByID[lastPart(key)], key)
	}
	var failure error
	for id, keys := range keysByID {
		if err := c.collectAndForget(ctx, id, keys); err != nil {
			failure = err
		}
	}
	return failure
}

// collectAndForget deletes the keys that asked for a visit once that has succeeded.
func (c *collector) collectAndForget(ctx context.Context, id string, keys []string) error {
	done := store.Txn{ID: store.NewVersion(), Urgent: true, Delete: c.servedByNextVisit(id, keys)}
	err := c.collect(ctx, id)
	switch {
	case errors.Is(err, errNotNow):
		return nil
	case errors.Is(err, blob.ErrDamaged):
		// Nothing is deleted while a chain cannot be followed, and trying again soon would not help.
		done.Put = map[string][]byte{collectKey(time.Now().Add(trashGrace), id): nil}
	case err != nil:
		return err
	}
	return errors.Join(err, c.broker.store.Commit(ctx, done))
}

// servedByNextVisit leaves out the keys that are newer than a listing which has been put by, since that lacks their blobs.
func (c *collector) servedByNextVisit(id string, keys []string) []string {
	listed, isWaiting := c.waiting.Peek(id)
	if !isWaiting {
		return keys
	}
	return slices.DeleteFunc(keys, func(key string) bool { return key > collectKey(listed.madeAt, id) })
}

// collect deletes what nothing holds of a base, of a conversation, or of a job that was never accepted.
func (c *collector) collect(ctx context.Context, id string) error {
	if strings.HasPrefix(id, baseOwnerPrefix) {
		return c.collectBase(ctx, id)
	}
	return c.collectConversation(ctx, id)
}

func (c *collector) collectBase(ctx context.Context, owner string) error {
	for {
		var changed, isGone bool
		err := c.broker.update(ctx, func(t *txn) error {
			changed = t.retireBase(owner)
			isGone = t.base(owner) == nil
			return nil
		})
		switch {
		case err != nil:
			return err
		case isGone:
			return c.broker.blobs.Delete(ctx, owner)
		case !changed:
			return nil
		}
	}
}

func (c *collector) collectConversation(ctx context.Context, uid string) error {
	b := c.broker
	t := newTxn(ctx, b, nil, nil)
	hasAccount := load(t, t.accounts, accountKey(uid)).before != nil
	isLiving := t.conversationOf(uid) != nil
	isHeld := hasAccount && !isLiving && t.isHeld(uid)
	switch {
	case t.readErr != nil:
		return t.readErr
	case isLiving:
		return c.trimLiving(ctx, uid)
	case isHeld:
		return errors.Join(c.trimDeleted(ctx, uid), b.purgeJobs(ctx, uid))
	case hasAccount:
		return errors.Join(b.purgeAndCloseAccount(ctx, uid), b.purgeJobs(ctx, uid))
	default:
		return errors.Join(b.purgeBlobs(ctx, uid), b.purgeJobs(ctx, uid))
	}
}

func (b *Broker) purgeAndCloseAccount(ctx context.Context, uid string) error {
	if err := b.purgeBlobs(ctx, uid); err != nil {
		return err
	}
	return b.update(ctx, func(t *txn) error {
		load(t, t.accounts, accountKey(uid)).after = nil
		return nil
	})
}
