package worker

import (
	"context"
	"log/slog"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

// checkpoint stores what the turn changed, for the finishing write to publish. If it cannot,
// the context is marked, and its next turn on this worker tries again. The changes are those in a
// folder of the user's, if they are known.
func (t *turn) checkpoint(ctx context.Context, changes *diff.Set, e exchange) *job.Error {
	ctx, span := telemetry.Start(ctx, "checkpoint", trace.SpanKindInternal)
	defer span.End()
	if t.claim.Conversation.OneShot {
		return job.AsError(recovered(func() error { return t.saveFiles(ctx, changes, e.ranTools) }), job.StoreError)
	}
	if e.responded {
		t.adopt(e.attempt)
	}
	keeps := t.keepsTurn(e)
	setsAside := e.Refused && e.damage == nil && t.calledTool.Load()
	transcript := snapshot.Saved{Chain: t.memory.Transcript}
	var filesErr, transcriptErr error
	var saving sync.WaitGroup
	saving.Go(func() {
		filesErr = recovered(func() error { return t.saveFiles(ctx, changes, e.ranTools || t.memory.Unsaved) })
	})
	if keeps || setsAside {
		transcriptErr = recovered(func() error {
			saved, err := t.resident.transcript.Save(ctx, transcript.Chain)
			if err == nil {
				transcript = saved
			}
			return err
		})
	}
	saving.Wait()
	switch {
	case keeps:
		t.keepTurn(ctx, e, transcript)
		t.memory.History.TranscriptBehind = transcriptErr != nil
	case setsAside && transcriptErr == nil:
		t.setAside(e, transcript)
	default:
		t.dropTurn(e)
	}

	var failure *job.Error
	switch {
	case keeps && transcriptErr != nil:
		failure = job.Errorf(job.StoreError, "the turn ran, but its transcript could not be saved: %v", transcriptErr)
	case keeps && transcript.Chain.Head == nil && e.err == nil:
		failure = job.Errorf(job.StoreError, "the turn ran, but the CLI left no transcript to save: is its version a tested one?")
	case filesErr != nil:
		failure = job.Errorf(job.StoreError, "the turn ran, but its workspace could not be saved: %v", filesErr)
	}
	t.memory.Revision = job.NewToken()
	t.memory.Unsaved = failure != nil
	t.outcome.Checkpoint = &t.memory
	t.resident.folder.Touch()
	t.resident.revision = t.memory.Revision
	t.measured.CheckpointBytes += transcript.Bytes
	span.SetAttributes(attribute.Int64("agentshim.checkpoint.bytes", t.measured.CheckpointBytes))
	if e.damage != nil && !e.Refused {
		if failure != nil {
			t.notes = append(t.notes, failure.Detail)
		}
		failure = e.damage
	}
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
		if err := t.worker.Blobs.DeleteBefore(ctx, first); err != nil {
			slog.WarnContext(ctx, "old packs stay until the next compaction", "error", err)
		}
	}
}
