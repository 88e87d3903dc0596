package broker

import (
	"context"
	"log/slog"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// trashGrace is how long blobs without a record are kept. A deleted conversation's blobs are also deleted at once,
// but that may fail, and a worker that has lost its lease may still be writing more.
const trashGrace = time.Hour

// TranscriptOwner names the owner of the blobs that hold a conversation's transcript.
func TranscriptOwner(conversationUID string) string { return conversationUID + "-transcript" }

// WorkspaceOwner names the owner of the blobs that hold a conversation's private workspace.
func WorkspaceOwner(conversationUID string) string { return conversationUID + "-workspace" }

// ChangesOwner names the owner of a conversation's change sets.
func ChangesOwner(conversationUID string) string { return conversationUID + "-changes" }

// purgeNow purges a conversation that has just been deleted. If that fails, the next sweep tries again.
func (b *Broker) purgeNow(ctx context.Context, uid string) {
	err := b.purge(ctx, uid)
	if err == nil {
		return
	}
	slog.WarnContext(ctx, "a deleted context's bytes will be deleted later", "error", err)
	dueNow := map[string][]byte{trashKey(time.Now(), uid): nil}
	_ = b.store.Commit(ctx, store.Txn{ID: store.NewVersion(), Urgent: true, Put: dueNow}) // or else it is done after trashGrace
}

// purge deletes the blobs and jobs of a conversation that is gone, or the blobs of a job that was never accepted. It may be repeated.
func (b *Broker) purge(ctx context.Context, uid string) error {
	for _, owner := range []string{uid, TranscriptOwner(uid), WorkspaceOwner(uid), ChangesOwner(uid)} {
		if err := b.blobs.Delete(ctx, owner); err != nil {
			return err
		}
	}
	prefix := turnsPrefix + uid + "/"
	return b.eachIndexedJob(ctx, prefix, store.End(prefix), func(j *job.Job) error {
		wasCutShort := j.State == job.Failed && (j.Stop != nil || j.StartedAt.IsZero())
		if wasCutShort {
			return b.stripJob(ctx, j) // its caller may yet ask how it ended
		}
		return b.deleteJob(ctx, j)
	})
}

// deleteJob deletes a finished job. The blobs go first, so that a crash in between leaves none without a record.
func (b *Broker) deleteJob(ctx context.Context, ended *job.Job) error {
	if err := b.deleteTexts(ctx, ended); err != nil {
		return err
	}
	return b.update(ctx, func(t *txn) error {
		if j := t.job(ended.ID); j != nil && j.UID == ended.UID {
			t.unlink(j)
			t.setJob(j.ID, nil)
		}
		return nil
	})
}

// stripJob deletes a finished job's prompt, answer and events, and keeps its outcome.
func (b *Broker) stripJob(ctx context.Context, ended *job.Job) error {
	if err := b.deleteTexts(ctx, ended); err != nil {
		return err
	}
	return b.update(ctx, func(t *txn) error {
		if j := t.job(ended.ID); j != nil && j.UID == ended.UID {
			j.Request.Prompt = nil
			j.Request.Preview = ""
			j.Result = job.Result{Error: j.Result.Error, Model: j.Result.Model, Usage: j.Result.Usage}
		}
		return nil
	})
}
