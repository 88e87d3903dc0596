package run

import (
	"context"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

var errUnsavedTurnLost = job.Errorf(job.SessionLost,
	"a turn that could not be saved was lost with its worker. Send your message again to go on from what was stored")

// keyFor works out which process a job needs, and checks that it may run in the directory that it asks for.
func keyFor(host *Host, j *job.Job, conversation *job.Conversation) (launcher.Key, error) {
	request := j.Request
	l, err := host.Launchers.For(request.Client.Profile)
	if err != nil {
		return launcher.Key{}, err
	}
	if request.NeedsIsolation && l.Settings.Isolation != config.IsolateContext {
		return launcher.Key{}, job.Errorf(job.AgentUnavailable,
			"this worker runs as one person, and serves no other: start it with SHIM_ISOLATION=context")
	}
	userDir, err := workspace.PolicyFor(l, request.Client.Folder).Choose(request, conversation.Workspace)
	if err != nil {
		return launcher.Key{}, err
	}
	return l.KeyFor(request, userDir, sourceOf(j, conversation).Repo), nil
}

// acquire takes the conversation's entry from the pool. The caller must release or evict it.
func acquire(ctx context.Context, host *Host, j *Job, note func(string)) (env, error) {
	key, err := keyFor(host, j.Record, j.Conversation)
	if err != nil {
		return env{}, err
	}
	if host.Settings.OneConversation {
		host.Pool.CloseIdleExcept(j.Conversation.Workspace.Folder)
	}
	entry, err := acquireEntry(ctx, host, j, key)
	if err != nil {
		return env{}, err
	}
	return env{host: host, job: j, key: key, entry: entry, note: note}, nil
}

func acquireEntry(ctx context.Context, host *Host, j *Job, key launcher.Key) (*poolEntry, error) {
	if name := j.Conversation.Workspace.Folder; name != "" {
		dir, err := host.WorkerDir.Dir(name)
		if err != nil {
			return nil, err
		}
		return host.Pool.Acquire(ctx, dir)
	}
	// A spare read its workspace's instructions when that was empty, so it cannot serve a clone or a fork.
	if isBlank(j.Conversation) && sourceOf(j.Record, j.Conversation).Repo == "" {
		if spare := host.Spares.Take(ctx, key); spare != nil {
			return spare, nil
		}
	}
	return host.Pool.AcquireNew(), nil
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
	ws := workspace.New(e.entry.Dir, e.key, e.host.Blobs, owners)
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

// checkOutIfNeeded fills the workspace of a job that is the first to need its repositories.
// It returns the checkpoint that the job starts from.
func checkOutIfNeeded(ctx context.Context, e env, ws *workspace.Workspace) (job.Checkpoint, error) {
	j := e.workspaceJob()
	checkpoint := e.job.Conversation.Checkpoint
	if !j.NeedsCheckout(checkpoint) {
		return checkpoint, nil
	}
	heads, err := j.Resolve(ctx)
	if err != nil {
		return job.Checkpoint{}, err
	}
	if err := ws.Prepare(ctx, j, heads); err != nil {
		return job.Checkpoint{}, err
	}
	return ws.Adopt(j, checkpoint), nil
}

// closeCLI ends the job's CLI, if it has an entry and that has one.
func (e env) closeCLI() {
	if e.entry != nil {
		e.entry.CloseCLI()
	}
}
