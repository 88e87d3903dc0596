package worker

import (
	"context"
	"log/slog"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/pack"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

// checkpoint stores what the turn changed, for the finishing write to publish. If it cannot,
// the context is marked, and its next turn on this worker tries again.
func (t *turn) checkpoint(ctx context.Context, ranTools, answered bool) *job.Error {
	ctx, span := telemetry.Start(ctx, "checkpoint", trace.SpanKindInternal)
	r, memory := t.resident, t.claim.Context.Memory
	files := pack.Saved{Chain: memory.Workspace}
	var filesErr error
	var saving sync.WaitGroup
	if r.workspace != nil && (ranTools || memory.Unsaved) {
		saving.Go(func() { files, filesErr = r.workspace.Save(ctx, memory.Workspace) })
	}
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
	if filesErr == nil {
		memory.Workspace = files.Chain
	}
	memory.SessionID = t.outcome.Result.SessionID
	r.revision, t.outcome.Memory, t.replacing = memory.Revision, &memory, []*job.Blob{transcript.Replaces, files.Replaces}
	t.measured.CheckpointBytes = transcript.Bytes + files.Bytes
	span.SetAttributes(attribute.Int64("agentshim.checkpoint.bytes", t.measured.CheckpointBytes))
	if failure != nil {
		telemetry.Fail(span, string(failure.Code))
	}
	span.End()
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
