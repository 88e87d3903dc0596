package broker

import (
	"context"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
)

// archiveRecheck is how often the cleaner visits an archived turn. That is only a safeguard, since it is deleted with its conversation.
const archiveRecheck = 30 * 24 * time.Hour

// expireJob deletes a job whose time is up. A turn keeps its prompt and its answer for as long as its conversation lives.
func (b *Broker) expireJob(ctx context.Context, ended *job.Job) error {
	if ended.Request.Kind != job.KindTurn || ended.Turn == 0 {
		return b.deleteJob(ctx, ended)
	}
	var archived *job.Job
	err := b.update(ctx, func(t *txn) error {
		archived = nil
		j := t.job(ended.ID)
		c := t.conversation(ended.Conversation)
		if j != nil && j.UID == ended.UID && c != nil && c.UID == j.ConversationUID {
			t.archive(j)
			archived = j
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case archived == nil:
		return b.deleteJob(ctx, ended)
	case !mayOwnTexts(ended):
		return nil
	}
	// After a failure here, the next visit or the job's deletion takes the blobs.
	listing, err := b.blobs.List(ctx, ended.UID)
	if err != nil {
		return err
	}
	return listing.DeleteExcept(ctx, blobsOf(append(archived.Request.Prompt.Texts(), archived.Result.Output)))
}

// archive also frees the job's request ID, as its deletion would.
func (t *txn) archive(j *job.Job) {
	t.unlink(j)
	j.IdempotencyKey = ""
	j.Archived = true
	j.Due = t.now.Add(archiveRecheck)
	j.Inbox = job.Inbox{}
	j.Receivers = nil
	j.Result.Events = job.Text{}
	j.Result.EventParts = nil
	j.Request.Prompt = slices.Clone(j.Request.Prompt)
	for i, part := range j.Request.Prompt {
		if part.Type != job.TextPart {
			j.Request.Prompt[i].Content = job.Text{}
		}
	}
}

func blobsOf(texts []job.Text) []*blob.Ref {
	var refs []*blob.Ref
	for _, text := range texts {
		if text.Blob != nil {
			refs = append(refs, text.Blob)
		}
	}
	return refs
}
