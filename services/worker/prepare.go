package worker

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/pack"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// prepare gets the context's files and CLI ready, and begins the turn.
func (t *turn) prepare(ctx context.Context) (err error) {
	w, conversation := t.worker, &t.claim.Context
	if t.key, err = w.keyFor(&t.claim.Job, conversation); err != nil {
		return err
	}
	start, err := t.moveIn(ctx)
	if err != nil {
		return err
	}
	r := t.resident
	if !r.cli.Serves(t.key) {
		start = "cold"
		if err := t.startCLI(ctx); err != nil {
			return err
		}
	}
	t.measured.Start = start
	trace.SpanFromContext(ctx).SetAttributes(attribute.String("agentshim.start", start))
	if t.claim.Job.State == job.Running {
		return nil
	}
	if err := r.folder.SetLabel(workspace.Label{StoreID: w.Broker.StoreID(), Context: conversation.Address}); err != nil {
		return job.AsError(err, job.WorkspaceError)
	}
	pinned := t.key.Directory != "" && !bool(w.Settings.WorkdirShared)
	if err := t.claim.Begin(ctx, job.Place{Folder: r.folder.Name, Directory: t.key.Directory, Pinned: pinned}); err != nil {
		return job.AsError(err, job.StoreError)
	}
	return nil
}

// moveIn takes the context's folder and brings it up to date. It says how the CLI was come by,
// if there is one.
func (t *turn) moveIn(ctx context.Context) (start string, err error) {
	w, conversation := t.worker, &t.claim.Context
	if conversation.Place.Folder == "" {
		if t.resident = w.spares.take(ctx, t.key); t.resident == nil {
			t.resident, err = w.pool.acquire(ctx, w.seat.NewFolder())
		}
		if err == nil {
			t.track()
		}
		return "spare", err
	}
	folder, err := w.seat.Folder(conversation.Place.Folder)
	if err == nil {
		t.resident, err = w.pool.acquire(ctx, folder)
	}
	if err != nil || t.resident.revision != "" && t.resident.revision == conversation.Memory.Revision {
		return "warm", err
	}
	t.resident.close()
	t.track()
	return "cold", t.restore(ctx)
}

// track forgets what the folder was known to hold.
func (t *turn) track() {
	w, r, uid := t.worker, t.resident, t.claim.Context.UID
	r.revision, r.workspace = "", nil
	r.transcript = &pack.Tree{Bus: w.Bus, Owner: broker.TranscriptOwner(uid), Anchor: r.folder.Home(), Dir: w.about.TranscriptDir, Logs: true}
	if t.key.Directory == "" {
		r.workspace = &pack.Tree{Bus: w.Bus, Owner: broker.WorkspaceOwner(uid), Anchor: r.folder.Work(), Dir: ".", MaxBytes: int64(w.Settings.MaxWorkspaceMB) << 20}
	}
}

func (t *turn) restore(ctx context.Context) (err error) {
	r, conversation := t.resident, &t.claim.Context
	memory := conversation.Memory
	if memory.Unsaved {
		if _, labelled := r.folder.Label(); labelled && conversation.Holder == t.worker.seat.ID {
			return nil // this disk has what the store lacks
		}
		memory.Unsaved, memory.Revision = false, job.NewToken()
		t.outcome.Memory = &memory
		return job.Errorf(job.SessionLost, "a turn that could not be saved was lost with its worker. "+
			"Send your message again to go on from what was stored, or set create_new")
	}
	ctx, span := telemetry.Start(ctx, "restore", trace.SpanKindInternal)
	defer func() { telemetry.End(span, err) }()
	if err = r.folder.Create(); err == nil {
		err = r.transcript.Restore(ctx, memory.Transcript)
	}
	if err == nil && r.workspace != nil {
		err = r.workspace.Restore(ctx, memory.Workspace)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, bus.ErrDamaged):
		return job.Errorf(job.SessionLost, "%v: restore NATS from a backup, or set create_new to begin again", err)
	case errors.Is(err, bus.ErrUnreachable):
		return job.AsError(err, job.StoreError)
	}
	return job.AsError(err, job.WorkspaceError)
}

func (t *turn) startCLI(ctx context.Context) (err error) {
	w, r, memory := t.worker, t.resident, t.claim.Context.Memory
	ctx, span := telemetry.Start(ctx, "start "+w.about.Name, trace.SpanKindInternal)
	defer func() { telemetry.End(span, err) }()
	r.close()
	w.trimToFit()
	r.cli, err = w.start(ctx, t.key, r.folder, memory.SessionID)
	if errors.Is(err, agent.ErrNoSession) && !memory.Answered {
		// Its first turn ended before the CLI wrote anything, so there is nothing to lose.
		r.cli, err = w.start(ctx, t.key, r.folder, "")
	}
	if errors.Is(err, agent.ErrNoSession) {
		return job.Errorf(job.SessionLost, "%v; set create_new to begin again", err)
	}
	return err
}

func (w *Worker) start(ctx context.Context, key launcher.Key, folder workspace.Folder, sessionID string) (*launcher.CLI, error) {
	select {
	case w.starting <- struct{}{}:
		defer func() { <-w.starting }()
		return key.Start(ctx, folder, sessionID)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
