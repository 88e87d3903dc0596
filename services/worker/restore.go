package worker

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/agent"
)

func (t *turn) restore(ctx context.Context) (err error) {
	r := t.resident
	conversation := &t.claim.Conversation
	memory := t.memory
	isCurrent := r.folder.TakeUp() == memory.Revision
	if memory.Unsaved {
		_, labelled := r.folder.Label()
		if labelled && conversation.LastWorker == t.worker.seat.ID && t.key.Directory == conversation.Workspace.Directory {
			if r.workspace != nil {
				_ = r.workspace.Compare(ctx, memory.Files) // without it, every file counts as new
			}
			return nil // this disk has what the store lacks
		}
		memory.Unsaved = false
		memory.Revision = job.NewToken()
		memory.History.TranscriptBehind = false
		if t.key.Directory != "" { // a folder of the user's keeps what the lost turn did
			memory.History.UnreportedWork = &job.LostWork{}
		}
		if memory.Transcript.Head == nil {
			memory = withSnapshot(memory, job.SavedSession{}) // there is nothing to resume
		}
		t.outcome.Checkpoint = &memory
		return job.Errorf(job.SessionLost, "a turn that could not be saved was lost with its worker. "+
			"Send your message again to go on from what was stored")
	}
	ctx, span := telemetry.Start(ctx, "restore", trace.SpanKindInternal)
	defer func() { telemetry.End(span, err) }()
	err = r.folder.Create()
	if err == nil {
		err = r.transcript.Restore(ctx, memory.Transcript, false)
	}
	if err == nil && r.workspace != nil {
		err = r.workspace.Restore(ctx, memory.Files, isCurrent)
	}
	if err != nil {
		return describeRestore(err)
	}
	if !isCurrent && memory.Files.Head != nil {
		t.rebuild(ctx)
	}
	return nil
}

func describeRestore(err error) error {
	switch {
	case errors.Is(err, blob.ErrDamaged):
		return job.Errorf(job.SessionLost, "%v: see that this worker uses the NATS that the conversation was stored in, "+
			"restore that from a backup, or use another context_id", err)
	case errors.Is(err, blob.ErrUnreachable):
		return job.AsError(err, job.StoreError)
	}
	return job.AsError(err, job.WorkspaceError)
}

// rebuild makes up for what a restore has left out, as far as the set-up command does.
func (t *turn) rebuild(ctx context.Context) {
	r := t.resident
	// What the agent did may be why it fails, and only the agent can mend that.
	if err := t.setUp(ctx); err != nil {
		t.notes = append(t.notes, job.AsError(err, job.WorkspaceError).Detail)
	}
	r.missing = slices.DeleteFunc(slices.Clone(t.memory.LeftOut), func(dir string) bool {
		return agent.Exists(filepath.Join(r.folder.Work(), dir))
	})
}

// withMissingFolders tells the agent of folders that its transcript speaks of and that are gone.
func (t *turn) withMissingFolders(prompt string) string {
	missing := t.resident.missing
	if len(missing) == 0 {
		return prompt
	}
	return fmt.Sprintf("%s\n\n(The workspace was restored from storage without these folders, which can be rebuilt: %q. "+
		"Rebuild them if you need them.)", prompt, missing)
}
