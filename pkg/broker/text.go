package broker

import (
	"context"
	"slices"
	"sync"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
)

const (
	// A text above maxInlineBytes goes to a blob, since a record is rewritten at each step and Redis keeps it in memory.
	maxInlineBytes = 8 << 10
	// maxFallbackBytes is how much of an answer is kept in the record when no blob can be written.
	maxFallbackBytes = 64 << 10
)

// needsBlobs is true for any attachment, since a record cannot hold all bytes.
func needsBlobs(prompt job.Prompt) bool {
	return prompt.Size() > maxInlineBytes || prompt.HasAttachments()
}

// storePrompt moves each part of a prompt to a blob.
func (b *Broker) storePrompt(ctx context.Context, owner string, prompt job.Prompt) (job.Prompt, error) {
	stored := slices.Clone(prompt)
	for i, part := range prompt {
		ref, err := blob.Write(ctx, b.blobs, owner, []byte(part.Content.Inline))
		if err != nil {
			return nil, err
		}
		stored[i].Content = job.Text{Blob: ref}
	}
	return stored, nil
}

func (b *Broker) storeText(ctx context.Context, owner, text string) (job.Text, error) {
	if len(text) <= maxInlineBytes {
		return job.Text{Inline: text}, nil
	}
	ref, err := blob.Write(ctx, b.blobs, owner, []byte(text))
	return job.Text{Blob: ref}, err
}

// storeResult returns the outcome's result with its answer and events. It does not fail, since a job must be able to end
// without blobs. The result then says what is missing.
func (b *Broker) storeResult(ctx context.Context, owner string, outcome Outcome) job.Result {
	var events job.Text
	var storing sync.WaitGroup
	storing.Go(func() { events = b.storeEvents(ctx, owner, outcome.Events) })

	result := outcome.Result
	output, err := b.storeText(ctx, owner, outcome.Output)
	if err != nil {
		output = job.Text{Inline: job.CutBytes(outcome.Output, maxFallbackBytes)}
		if result.Error == nil && output.Inline != outcome.Output {
			result.Error = job.Errorf(job.StoreError, "only the start of the answer could be kept: %v", err)
		}
	}
	storing.Wait()
	result.Output = output
	result.Events = events
	return result
}

func (b *Broker) storeEvents(ctx context.Context, owner string, events []job.Event) job.Text {
	stored, err := b.storeText(ctx, owner, job.EncodeEvents(events))
	if err != nil {
		return unstoredEvents()
	}
	return stored
}

// unstoredEvents stands for the events that could not be stored.
func unstoredEvents() job.Text {
	return job.Text{Inline: job.EncodeEvents([]job.Event{{Kind: job.EventCut}})}
}

// ownsChanges reports whether a job's change set is the job's own, as it is when there is no conversation to keep it.
func ownsChanges(j *job.Job) bool {
	return j.Request.Kind.IsOneShot() && j.Result.Changes != nil && j.Result.Changes.Head != nil
}

// mayOwnTexts reports whether a job may have blobs. Most jobs have none, and so cost no request to delete them.
func mayOwnTexts(j *job.Job) bool {
	isBlob := func(text job.Text) bool { return text.Blob != nil }
	hasLongText := needsBlobs(j.Request.Prompt) || isBlob(j.Result.Output) || slices.ContainsFunc(j.Result.EventTexts(), isBlob)
	// A worker that lost the job may have stored an answer that the record does not name.
	wasTakenBack := j.Claims > 0 && j.FencingToken == ""
	return hasLongText || wasTakenBack || j.Resumption.Cause != "" || ownsChanges(j) || j.Inbox.Bytes > 0 || j.Archived
}
