package broker

import (
	"context"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// trashGrace is how long blobs without a record are kept. A deleted conversation's blobs are also deleted at once,
// but that may fail, and a worker that has lost its lease may still be writing more.
const trashGrace = time.Hour

// TranscriptOwner names the owner of the blobs that hold a conversation's transcript.
func TranscriptOwner(conversationUID string) string { return conversationUID + "-transcript" }

// WorkspaceOwner names the owner of the blobs that hold a conversation's private workspace, the files of its HOME, and its attachments.
func WorkspaceOwner(conversationUID string) string { return conversationUID + "-workspace" }

// ChangesOwner names the owner of a conversation's change sets.
func ChangesOwner(conversationUID string) string { return conversationUID + "-changes" }

// ownersOf returns the owners of the blobs that a conversation stores.
func ownersOf(uid string) []string {
	return []string{TranscriptOwner(uid), WorkspaceOwner(uid), ChangesOwner(uid)}
}

// purgeBlobs deletes all the blobs of a conversation that is gone and that nothing holds, or of a job that was never accepted.
func (b *Broker) purgeBlobs(ctx context.Context, uid string) error {
	for _, owner := range append(ownersOf(uid), uid) {
		if err := b.blobs.Delete(ctx, owner); err != nil {
			return err
		}
	}
	return nil
}

// purgeJobs deletes the jobs of a conversation that is gone.
func (b *Broker) purgeJobs(ctx context.Context, uid string) error {
	prefix := turnsPrefix + uid + "/"
	return b.eachIndexedJob(ctx, prefix, store.End(prefix), func(j *job.Job) error {
		wasCutShort := j.State == job.Failed && (j.Stop != nil || j.StartedAt.IsZero())
		if wasCutShort && !j.Archived {
			return b.stripJob(ctx, j) // its caller may yet ask how it ended
		}
		return b.deleteJob(ctx, j)
	})
}

// deleteJob deletes a finished job.
func (b *Broker) deleteJob(ctx context.Context, ended *job.Job) error {
	return b.dropTexts(ctx, ended, func(t *txn, j *job.Job) {
		t.unlink(j)
		t.setJob(j.ID, nil)
	})
}

// stripJob deletes a finished job's prompt, messages, answer and events, and keeps its outcome.
func (b *Broker) stripJob(ctx context.Context, ended *job.Job) error {
	return b.dropTexts(ctx, ended, func(_ *txn, j *job.Job) {
		j.Request.Prompt = nil
		j.Request.Preview = ""
		j.Inbox = job.Inbox{}
		j.Result = job.Result{Error: j.Result.Error, Model: j.Result.Model, Usage: j.Result.Usage}
	})
}

// dropTexts makes a change after which a finished job has no blobs, and then deletes them.
// The record goes first, so that no backup has a record without its blobs. A trash key covers a failure in between.
func (b *Broker) dropTexts(ctx context.Context, ended *job.Job, change func(*txn, *job.Job)) error {
	var trash []string
	if mayOwnTexts(ended) {
		trash = []string{trashKey(time.Now(), ended.UID)}
	}
	err := b.update(ctx, func(t *txn) error {
		if j := t.job(ended.ID); j != nil && j.UID == ended.UID {
			change(t, j)
			t.collectKeys = trash
		}
		return nil
	})
	if err != nil || len(trash) == 0 {
		return err
	}
	if err := b.blobs.Delete(ctx, ended.UID); err != nil {
		return err
	}
	return b.store.Commit(ctx, store.Txn{ID: store.NewVersion(), Urgent: true, Delete: trash})
}
