package run

import (
	"context"
	"os"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/pool"
	"github.com/agentshim/agentshim/services/worker/prepared"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

var errUnsavedTurnLost = job.Errorf(job.SessionLost,
	"a turn that could not be saved was lost with its worker. Send your message again to go on from what was stored")

// launcherFor returns the launcher with the settings of a request's client, if that may serve its caller.
func launcherFor(host *Host, request job.Request) (*launcher.Launcher, error) {
	l, err := host.Launchers.For(request.Client.Profile)
	if err != nil {
		return nil, err
	}
	if request.NeedsIsolation && l.Settings.Isolation != config.IsolateContext {
		return nil, job.Errorf(job.AgentUnavailable,
			"this worker runs as one person, and serves no other: start it with SHIM_ISOLATION=context")
	}
	return l, nil
}

// keyFor works out which process a job needs, and checks that it may run in the directory that it asks for.
func keyFor(host *Host, j *job.Job, conversation *job.Conversation) (launcher.Key, error) {
	request := j.Request
	l, err := launcherFor(host, request)
	if err != nil {
		return launcher.Key{}, err
	}
	policy := workspace.PolicyFor(l, request.Client.Folder)
	userDir, err := policy.Choose(request, conversation.Workspace)
	if err != nil {
		return launcher.Key{}, err
	}
	key := l.KeyFor(request, userDir, sourcesOf(j, conversation)) // A copy is trusted if its original is.
	key.Origin, key.Subfolder, err = policy.ChooseCopy(request, conversation.Workspace, userDir)
	if key.Origin != "" {
		key.Directory = ""
	}
	return key, err
}

// acquire takes the conversation's entry from the pool, and enters it. The caller must release or evict it.
func acquire(ctx context.Context, host *Host, j *Job, report *Report) (env, error) {
	key, err := keyFor(host, j.Record, j.Conversation)
	if err != nil {
		return env{}, err
	}
	if host.Settings.OneConversation {
		host.Pool.CloseIdleExcept(j.Conversation.Workspace.Folder)
	}
	var noting sync.Mutex // Some of a job's steps run side by side.
	e := env{host: host, job: j, key: key, note: func(sentence string) {
		noting.Lock()
		defer noting.Unlock()
		report.note(sentence)
	}}
	report.copied = key.Origin
	var found prepared.Result
	e.entry, found, err = acquireEntry(ctx, e)
	if found != "" {
		report.Measured.Prepared = string(found)
		trace.SpanFromContext(ctx).SetAttributes(attribute.String("agentshim.prepared", string(found)))
	}
	if err != nil {
		return env{}, err
	}
	if err := host.Pool.Enter(ctx, e.entry); err != nil {
		release(e)
		return env{}, err
	}
	return e, nil
}

// acquireEntry also says what the job found, if it had a use for a prepared workspace.
func acquireEntry(ctx context.Context, e env) (*poolEntry, prepared.Result, error) {
	host := e.host
	conversation := e.job.Conversation
	checkpoint := conversation.Checkpoint
	caller := conversation.Address.Caller
	switch {
	case isBlank(conversation) && e.key.Origin != "":
		return host.Pool.AcquireNew(), "", nil // A spare would have read its instructions before the files are there.
	case isBlank(conversation) && len(sourcesOf(e.job.Record, conversation)) == 0:
		return takeSpare(ctx, host, e.key), "", nil
	case isBlank(conversation):
		return host.Prepared.CheckOut(ctx, e.workspaceJob(), caller)
	case len(checkpoint.Bases) == 0 || checkpoint.Unsaved || hasDirHere(host, conversation):
		entry, err := acquireOwn(ctx, host, conversation)
		return entry, "", err
	}
	if entry := host.Prepared.ForRestore(ctx, e.workspaceJob(), caller, checkpoint); entry != nil {
		return entry, prepared.Hit, nil
	}
	entry, err := acquireOwn(ctx, host, conversation)
	return entry, prepared.Miss, err
}

// takeSpare returns an entry for a conversation that begins with no files, with a started CLI if there is one.
func takeSpare(ctx context.Context, host *Host, key launcher.Key) *poolEntry {
	order := pool.Order[*launcher.CLI]{Key: key}
	host.Spares.NoteUse(order)
	if spare := host.Spares.Take(ctx, order); spare != nil {
		return spare
	}
	return host.Pool.AcquireNew()
}

// acquireOwn returns the entry for the conversation's directory, which is a new one for a fork.
func acquireOwn(ctx context.Context, host *Host, conversation *job.Conversation) (*poolEntry, error) {
	if conversation.Workspace.Folder == "" {
		return host.Pool.AcquireNew(), nil
	}
	dir, err := host.WorkerDir.Dir(conversation.Workspace.Folder)
	if err != nil {
		return nil, err
	}
	return host.Pool.Acquire(ctx, dir)
}

func hasDirHere(host *Host, conversation *job.Conversation) bool {
	dir, err := host.WorkerDir.Dir(conversation.Workspace.Folder)
	if err != nil {
		return false
	}
	_, err = os.Stat(dir.Path)
	return err == nil
}

// isBlank reports whether a conversation has neither a directory nor, as a fork does, a checkpoint.
func isBlank(conversation *job.Conversation) bool {
	return conversation.Workspace.Folder == "" && conversation.Checkpoint.Revision == ""
}

// openWorkspace brings the entry's workspace up to the conversation's checkpoint. It fails with errUnsavedTurnLost if the
// last turn could not be stored, and this directory does not hold it either.
func openWorkspace(ctx context.Context, e env, owners workspace.Owners) (*workspace.Workspace, error) {
	conversation := e.job.Conversation
	checkpoint := conversation.Checkpoint
	// Some CLIs name their transcript after the working directory, so one that has moved needs a restore.
	moved := e.key.Directory != conversation.Workspace.Directory
	if e.entry.IsAt(checkpoint.Revision) && !moved {
		return e.entry.Workspace, nil
	}
	ws := e.entry.Workspace
	if isPrepared(ws) {
		ws.Assign(owners)
	} else {
		ws = workspace.New(e.entry.Dir, e.key, e.host.Blobs, owners)
	}
	e.entry.Workspace = ws
	e.entry.Revision = ""
	if isBlank(conversation) {
		return ws, nil
	}
	e.entry.CloseCLI()
	if !checkpoint.Unsaved {
		return ws, ws.Restore(ctx, e.workspaceJob(), checkpoint)
	}
	_, labelled := e.entry.Dir.Label()
	if !labelled || moved || conversation.LastWorker != e.host.WorkerDir.ID {
		e.entry.Dir.TakeRevision() // The directory no longer matches any checkpoint.
		return nil, errUnsavedTurnLost
	}
	ws.KeepUnsaved(ctx, checkpoint)
	return ws, nil
}

func isPrepared(ws *workspace.Workspace) bool { return ws != nil && ws.Heads() != nil }

// fillIfNeeded gives the checkouts or the copy to a job that is the first to need them.
// It returns the checkpoint that the job starts from.
func fillIfNeeded(ctx context.Context, e env, ws *workspace.Workspace) (job.Checkpoint, error) {
	j := e.workspaceJob()
	checkpoint := e.job.Conversation.Checkpoint
	if e.key.Origin != "" {
		var err error
		if checkpoint, err = ws.CopyIfNeeded(ctx, j, checkpoint); err != nil {
			return job.Checkpoint{}, err
		}
	}
	if !j.NeedsCheckout(checkpoint) {
		return checkpoint, ws.EnsureSubfolder()
	}
	if isPrepared(ws) {
		return ws.Adopt(j, checkpoint), nil
	}
	// The conversation has begun, but its first turn was lost before it stored anything.
	heads, err := j.Resolve(ctx)
	if err != nil {
		return job.Checkpoint{}, err
	}
	if err := ws.Prepare(ctx, j, heads); err != nil {
		return job.Checkpoint{}, err
	}
	return ws.Adopt(j, checkpoint), nil
}

// WorkspaceJobFor describes the job that a request on a repository would be, for preparing its workspace ahead.
func WorkspaceJobFor(host *Host, l *launcher.Launcher, request job.Request) workspace.Job {
	expected := &Job{Record: &job.Job{Request: request}, Conversation: &job.Conversation{}}
	return env{host: host, job: expected, key: l.KeyFor(request, "", request.Repos())}.workspaceJob()
}
