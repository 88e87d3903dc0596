package broker

import (
	"context"
	"errors"
	"log/slog"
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
	left := map[string][]byte{}
	for _, id := range ids {
		err := c.collect(ctx, id)
		if err != nil {
			left[collectKey(time.Now(), id)] = nil
		}
		if isWorthLogging(ctx, err) {
			slog.WarnContext(ctx, "a deleted context's bytes will be deleted later", "error", err)
		}
	}
	if len(left) > 0 {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), publishTimeout) // the caller may have left
		defer cancel()
		_ = b.store.Commit(ctx, store.Txn{ID: store.NewVersion(), Urgent: true, Put: left}) // or else it is done after trashGrace
	}
}

// isWorthLogging is false for the errors that only put a deletion off.
func isWorthLogging(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !errors.Is(err, errNotNow) && !errors.Is(err, blob.ErrDeletionPaused)
}

// collectDue makes one pass over the trash, and over all that has lost a holder, as far as they are due at that time.
func (c *collector) collectDue(ctx context.Context, at time.Time) error {
	now := oldestFirst(at)
	visitPage := func(keys []string) error { return c.collectPage(ctx, keys) }
	return errors.Join(
		store.EachPage(ctx, c.broker.store, trashPrefix, trashPrefix+now, visitPage),
		store.EachPage(ctx, c.broker.store, collectPrefix, collectPrefix+now, visitPage),
	)
}

// collectPage makes one visit for all the keys that name the same conversation or base, and returns the last failure.
func (c *collector) collectPage(ctx context.Context, keys []string) error {
	var ids []string
	keysOf := map[string][]string{}
	for _, key := range keys {
		id := lastPart(key)
		if keysOf[id] == nil {
			ids = append(ids, id)
		}
		keysOf[id] = append(keysOf[id], key)
	}
	var failure error
	for _, id := range ids {
		err := c.collectAndForget(ctx, id, keysOf[id])
		if errors.Is(err, blob.ErrDeletionPaused) {
			return err // following more chains would be in vain
		}
		if err != nil {
			failure = err
		}
	}
	return failure
}

// collectAndForget deletes the keys that asked for a visit once that has succeeded.
func (c *collector) collectAndForget(ctx context.Context, id string, keys []string) error {
	earlier, wasWaiting := c.waiting.Peek(id)
	err := c.collect(ctx, id)
	if errors.Is(err, errNotNow) {
		return nil
	}
	c.waiting.Remove(id)
	if err == nil && wasWaiting && keys[len(keys)-1] > collectKey(earlier.madeAt, id) {
		return c.collectAndForget(ctx, id, keys) // the listing that was put by lacks the blobs of the newer keys
	}

	done := store.Txn{ID: store.NewVersion(), Urgent: true, Delete: keys}
	if errors.Is(err, blob.ErrDamaged) {
		// Nothing is deleted while a chain cannot be followed, and trying again soon would not help.
		done.Put = map[string][]byte{collectKey(time.Now().Add(trashGrace), id): nil}
	} else if err != nil {
		return err
	}
	return errors.Join(err, c.broker.store.Commit(ctx, done))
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
