package worker

import (
	"cmp"
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// prepare gets the context's files and CLI ready, and begins the turn.
func (t *turn) prepare(ctx context.Context) (err error) {
	w := t.worker
	conversation := &t.claim.Conversation
	if t.key, err = w.keyFor(&t.claim.Job, conversation); err != nil {
		return err
	}
	if w.Settings.OneContext {
		w.pool.closeIdle(func(r *resident) bool { return r.folder.Name != conversation.Workspace.Folder })
	}
	start, err := t.moveIn(ctx)
	if err != nil {
		return err
	}
	r := t.resident
	if err := t.clone(ctx); err != nil {
		return err
	}
	if setAside := t.memory.History.SetAside; setAside != nil {
		start = "cold"
		t.resumedSetAside = t.resumeFrom(ctx, *setAside) == nil // or else the conversation goes on without it
	}
	if !r.cli.Serves(t.key) {
		start = "cold"
		if err := t.startCLI(ctx, t.memory); err != nil {
			return err
		}
	}
	t.measured.Start = start
	trace.SpanFromContext(ctx).SetAttributes(attribute.String("agentshim.start", start))
	if t.claim.Job.State == job.Running {
		return nil
	}
	if err := r.folder.SetLabel(workspace.Label{StoreID: w.StoreID, Context: conversation.Address}); err != nil {
		return job.AsError(err, job.WorkspaceError)
	}
	pinned := t.key.Directory != "" && !bool(w.Settings.WorkdirShared)
	place := job.Workspace{Folder: r.folder.Name, Directory: t.key.Directory, Pinned: pinned, Source: t.source()}
	if err := t.claim.Begin(ctx, place); err != nil {
		return job.AsError(err, job.StoreError)
	}
	return nil
}

// moveIn takes the context's folder and brings it up to date. It says how the CLI was come by,
// if there is one.
func (t *turn) moveIn(ctx context.Context) (start string, err error) {
	w := t.worker
	conversation := &t.claim.Conversation
	if conversation.Workspace.Folder == "" {
		// A spare has read its workspace's instructions already, when that was empty.
		isFork := t.memory.Revision != ""
		if t.source().Repo == "" && !isFork {
			t.resident = w.spares.take(ctx, t.key)
		}
		if t.resident == nil {
			t.resident, _ = w.pool.tryAcquire(w.seat.NewFolder()) // nobody else has that name
		}
		t.track()
		if isFork {
			err = t.restore(ctx)
		}
		return "spare", err
	}
	folder, err := w.seat.Folder(conversation.Workspace.Folder)
	if err == nil {
		t.resident, err = w.pool.acquire(ctx, folder)
	}
	moved := t.key.Directory != conversation.Workspace.Directory // the transcript's place follows from the folder's path
	if err != nil || !moved && t.resident.revision != "" && t.resident.revision == conversation.Checkpoint.Revision {
		return "warm", err
	}
	t.resident.close()
	t.track()
	return "cold", t.restore(ctx)
}

// track forgets what the folder was known to hold.
func (t *turn) track() {
	w := t.worker
	r := t.resident
	uid := t.claim.Conversation.UID
	r.revision = ""
	r.workspace = nil
	r.tracker = nil
	r.missing = nil
	r.transcript = &snapshot.Tree{
		Blobs: w.Blobs, Owner: broker.TranscriptOwner(uid), Anchor: r.folder.Home(),
		Dir:  w.about.TranscriptIn(cmp.Or(t.key.Directory, r.folder.Work())),
		Logs: !w.about.Foreign, Only: w.about.TranscriptFiles,
	}
	if t.key.Directory == "" {
		settings := t.key.Launcher.Settings
		r.workspace = &snapshot.Tree{
			Blobs: w.Blobs, Owner: broker.WorkspaceOwner(uid), Anchor: r.folder.Work(), Dir: ".",
			LeaveOut: settings.LeaveOut, MaxBytes: int64(settings.MaxWorkspaceMB) << 20,
		}
	}
}

// startCLI replaces the resident's CLI with one that goes on from that memory.
func (t *turn) startCLI(ctx context.Context, from job.Checkpoint) (err error) {
	w := t.worker
	r := t.resident
	ctx, span := telemetry.Start(ctx, "start "+w.about.Name, trace.SpanKindInternal)
	defer func() { telemetry.End(span, err) }()
	r.close()
	if from.History.Rewound {
		if err := r.transcript.Restore(ctx, from.Transcript, false); err != nil {
			return describeRestore(err)
		}
	}
	w.trimToFit()
	t.beforeStart = measureTranscript(r.transcript)
	r.cli, err = w.start(ctx, t.key, r.folder, from)
	if errors.Is(err, agent.ErrNoSession) && !from.Answered {
		t.notes = append(t.notes, "The earlier messages of this conversation, for which the agent finished no answer and ran no tool, "+
			"could not be loaded: it does not know them.")
		t.beforeStart = nil
		r.cli, err = w.start(ctx, t.key, r.folder, job.Checkpoint{})
	}
	if err == nil || from.SessionID == "" {
		return err
	}
	if r.revision != "" {
		// The CLI may have changed the transcript as it failed, so the next turn takes the stored one.
		r.folder.SetAside(r.revision)
		r.revision = ""
	}
	failure := job.AsError(err, job.CLIError)
	if errors.Is(err, agent.ErrNoSession) {
		failure = job.Errorf(job.SessionLost, "%v. What is stored of it is untouched, so you can mend the cause and send again, "+
			"or use another context_id", err)
	}
	if ctx.Err() != nil || failure.Code != job.SessionLost && failure.Code != job.CLIError {
		return err
	}
	return withBlame(failure, t.key.Launcher.BlameVersion(ctx, from.History.CLIVersion))
}

func (w *Worker) start(ctx context.Context, key launcher.Key, folder workspace.Folder, from job.Checkpoint) (*launcher.CLI, error) {
	select {
	case w.starting <- struct{}{}:
		defer func() { <-w.starting }()
		return key.Start(ctx, folder, from)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
