package broker

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// Bytes without a record are deleted after this long. A deleted context's are also deleted at
// once, but that may fail, or a worker that has lost its lease may still be writing.
const trashGrace = time.Hour

func trashKey(now time.Time, owner string) string { return dueTrashKey(now.Add(trashGrace), owner) }

// dueTrashKey has the owner's bytes deleted by the first sweep after that time.
func dueTrashKey(due time.Time, owner string) string { return trashPrefix + oldestFirst(due) + owner }

// markAsTrash comes before bytes are stored that have no record yet. The write that makes the
// record rescues them, so a crash in between leaves nothing behind.
func (b *Broker) markAsTrash(ctx context.Context, owner string) ([]string, error) {
	key := trashKey(time.Now(), owner)
	if err := b.store.Commit(ctx, store.Txn{ID: store.NewVersion(), Put: map[string][]byte{key: nil}}); err != nil && !errors.Is(err, store.ErrUncertain) {
		return nil, err
	}
	return []string{key}, nil
}

// TranscriptOwner names the owner of the packs that hold a context's transcript.
func TranscriptOwner(contextUID string) string { return contextUID + "-transcript" }

// WorkspaceOwner names the owner of the packs that hold a context's private workspace.
func WorkspaceOwner(contextUID string) string { return contextUID + "-workspace" }

// ChangesOwner names the owner of a context's change sets.
func ChangesOwner(contextUID string) string { return contextUID + "-changes" }

// purge deletes the packs and the jobs of a context that is gone. It may be repeated.
func (b *Broker) purge(ctx context.Context, uid string) error {
	for _, owner := range []string{uid, TranscriptOwner(uid), WorkspaceOwner(uid), ChangesOwner(uid)} {
		if err := b.blobs.Delete(ctx, owner); err != nil {
			return err
		}
	}
	prefix := turnsPrefix + uid + "/"
	return store.EachKey(ctx, b.store, prefix, store.End(prefix), func(key string) error {
		return b.update(ctx, func(t *txn) error {
			j := t.job(lastPart(key))
			if j == nil {
				return nil
			}
			if j.State == job.Failed && (j.Stop != nil || j.StartedAt.IsZero()) {
				// Its caller may yet ask how it ended, so the outcome stays without the texts.
				err := b.deleteTexts(ctx, j)
				j.Request.Prompt = nil
				j.Request.Preview = ""
				j.Result = job.Result{Error: j.Result.Error, Model: j.Result.Model, Usage: j.Result.Usage}
				return err
			}
			return t.deleteJob(j)
		})
	})
}

// purgeNow purges a context that has just been deleted. If that fails, the next sweep tries again.
func (b *Broker) purgeNow(ctx context.Context, uid string) {
	err := b.purge(ctx, uid)
	if err == nil {
		return
	}
	slog.WarnContext(ctx, "a deleted context's bytes will be deleted later", "error", err)
	dueNow := map[string][]byte{dueTrashKey(time.Now(), uid): nil}
	_ = b.store.Commit(ctx, store.Txn{ID: store.NewVersion(), Urgent: true, Put: dueNow}) // or else it is done after trashGrace
}

// deleteJob deletes the texts first, so that a crash in between leaves nothing unaccounted for.
func (t *txn) deleteJob(j *job.Job) error {
	t.unlink(j)
	t.setJob(j.ID, nil)
	return t.broker.deleteTexts(t.ctx, j)
}

func (b *Broker) emptyTrash(ctx context.Context, key string) error {
	if err := b.purge(ctx, lastPart(key)); err != nil {
		return err
	}
	return b.deleteKey(ctx, key)
}

func (b *Broker) deleteKey(ctx context.Context, key string) error {
	return b.store.Commit(ctx, store.Txn{ID: store.NewVersion(), Urgent: true, Delete: []string{key}})
}

// expireContexts visits the end of each caller's list for each agent, where the oldest are.
func (b *Broker) expireContexts(ctx context.Context) error {
	if b.options.KeepConversations == 0 {
		return nil
	}
	cutoff := time.Now().Add(-b.options.KeepConversations)
	return store.EachGroup(ctx, b.store, recentPrefix, 2, func(prefix string) error {
		return store.EachKey(ctx, b.store, prefix+newestFirst(cutoff), store.End(prefix), func(key string) error {
			var uid string
			err := b.update(ctx, func(t *txn) error {
				r := load(t, t.conversations, conversationPrefix+prefix[len(recentPrefix):]+lastPart(key))
				uid = ""
				if isListed(r.new) && len(r.new.Jobs) == 0 && r.new.UpdatedAt.Before(cutoff) {
					uid = r.new.UID
					r.new = &job.Conversation{Address: r.new.Address, UID: job.NewToken(), Expired: true, UpdatedAt: t.now}
				}
				return nil
			})
			if err == nil && uid != "" {
				b.purgeNow(ctx, uid)
			}
			return err
		})
	})
}
