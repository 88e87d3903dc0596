package worker

import (
	"cmp"
	"context"
	"log/slog"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/diff"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

// checkpoint stores what the turn changed, for the finishing write to publish. If it cannot,
// the context is marked, and its next turn on this worker tries again. The changes are those in a
// folder of the user's, if they are known.
func (t *turn) checkpoint(ctx context.Context, changes *diff.Set, ranTools, answered bool) *job.Error {
	ctx, span := telemetry.Start(ctx, "checkpoint", trace.SpanKindInternal)
	defer span.End()
	r, memory := t.resident, &t.memory
	if t.claim.Context.OneShot {
		return job.AsError(t.saveFiles(ctx, changes, ranTools), job.StoreError)
	}
	var filesErr error
	var saving sync.WaitGroup
	saving.Go(func() { filesErr = t.saveFiles(ctx, changes, ranTools || memory.Unsaved) })
	transcript, transcriptErr := r.transcript.Save(ctx, memory.Transcript)
	saving.Wait()

	var failure *job.Error
	switch {
	case transcriptErr != nil:
		failure = job.Errorf(job.StoreError, "the turn ran, but its transcript could not be saved: %v", transcriptErr)
	case transcript.Chain.Head == nil && answered:
		failure = job.Errorf(job.StoreError, "the turn ran, but the CLI left no transcript to save: is its version a tested one?")
	case filesErr != nil:
		failure = job.Errorf(job.StoreError, "the turn ran, but its workspace could not be saved: %v", filesErr)
	}
	memory.Revision, memory.Unsaved = job.NewToken(), failure != nil
	if transcriptErr == nil {
		memory.Transcript, memory.Answered = transcript.Chain, memory.Answered || answered
	}
	memory.SessionID, memory.Path = t.outcome.Result.SessionID, cmp.Or(t.key.Directory, r.folder.Work())
	r.folder.Touch()
	r.revision, t.outcome.Memory, t.replacing = memory.Revision, memory, append(t.replacing, transcript.Replaces)
	t.measured.CheckpointBytes += transcript.Bytes
	span.SetAttributes(attribute.Int64("agentshim.checkpoint.bytes", t.measured.CheckpointBytes))
	if failure != nil {
		telemetry.Fail(span, string(failure.Code))
	}
	return failure
}

// deleteReplacedPacks may run only after the commit, since until then the old chains count.
func (t *turn) deleteReplacedPacks(ctx context.Context) {
	for _, first := range t.replacing {
		if first == nil {
			continue
		}
		if err := t.worker.Bus.DeleteBlobsBefore(ctx, first); err != nil {
			slog.WarnContext(ctx, "old packs stay until the next compaction", "error", err)
		}
	}
}
