package worker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/diff"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/pack"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

// maxListed bounds the paths in a record.
const maxListed = 200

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

// saveFiles stores the turn's changes even if the workspace cannot be.
func (t *turn) saveFiles(ctx context.Context, changes *diff.Set, mayHaveChanged bool) (err error) {
	r, chain := t.resident, t.memory.Changes
	var scan *pack.Scan
	if t.key.Directory == "" {
		changes = &diff.Set{}
	}
	if r.workspace != nil && mayHaveChanged {
		if scan, err = r.workspace.Scan(); err != nil {
			return err
		}
		defer scan.Close()
		if *changes, err = scan.Changes(ctx, t.diffLimit()); err != nil {
			return err
		}
	}
	if changes == nil {
		return nil
	}
	paths := changes.Paths()
	if len(paths) > 0 {
		owner := broker.ChangesOwner(t.claim.Context.UID)
		if t.claim.Context.OneShot {
			owner = t.claim.Job.Nonce // they go with the job
		}
		if chain, err = changes.Append(ctx, t.worker.Bus, owner, chain); err != nil {
			return err
		}
		t.measured.CheckpointBytes += chain.Head.Size
	}
	if len(paths) > maxListed {
		t.notes = append(t.notes, fmt.Sprintf("%d files changed, of which changedFiles has the first %d.", len(paths), maxListed))
	}
	t.outcome.Result.Changes = &job.Changes{Files: paths[:min(len(paths), maxListed)], Head: chain.Head, BaseCommit: t.memory.BaseCommit}
	if scan != nil && !t.claim.Context.OneShot {
		// The chain of changes moves on only with the workspace, which the next ones are measured against.
		if err := t.saveWorkspace(ctx, scan); err != nil {
			return err
		}
	}
	t.memory.Changes = chain
	return nil
}

func (t *turn) saveWorkspace(ctx context.Context, scan *pack.Scan) error {
	saved, err := scan.Save(ctx, t.memory.Workspace)
	if err != nil {
		return err
	}
	// Nobody needs to be told of a cache that comes back by itself.
	leftOut := slices.DeleteFunc(scan.LeftOut, func(dir string) bool { return strings.Contains(path.Base(dir), "cache") })
	t.memory.Workspace, t.memory.LeftOut = saved.Chain, leftOut[:min(len(leftOut), 20)]
	t.replacing, t.measured.CheckpointBytes = append(t.replacing, saved.Replaces), t.measured.CheckpointBytes+saved.Bytes
	return nil
}

func (t *turn) diffLimit() int64 { return int64(t.key.Launcher.Settings.MaxDiffMB) << 20 }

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
