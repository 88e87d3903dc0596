package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/changes"
	"github.com/agentshim/agentshim/services/worker/git"
)

// push is a job that needs no CLI. It waits its turn in the context, so it sees all earlier changes.
func (t *turn) push(ctx context.Context) (err error) {
	request := t.claim.Job.Request
	if t.key.Launcher, err = t.worker.launcherFor(request.Client.Profile); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, request.Timeout, &job.Error{Code: job.Timeout})
	defer cancel()
	switch {
	case t.source().Repo == "" || t.memory.BaseCommit == "":
		return job.Errorf(job.WorkspaceError, "this context did not begin with a repo: take its changes with read_job")
	case t.memory.Unsaved:
		return job.Errorf(job.StoreError, "the last turn could not be saved: send another first")
	}
	if err := t.pushWorkspace(ctx); err != nil {
		return job.AsError(cmp.Or(context.Cause(ctx), err), job.WorkspaceError)
	}
	return nil
}

func (t *turn) pushWorkspace(ctx context.Context) error {
	j := &t.claim.Job
	if err := t.remotes().MayPush(t.source().Repo); err != nil {
		return err
	}
	message, err := j.Request.Prompt.ReadText(ctx, t.worker.Blobs)
	if err != nil {
		return job.AsError(err, job.StoreError)
	}
	giveBack, err := t.borrowWorkspace(ctx)
	defer giveBack()
	if err != nil {
		return err
	}
	if err := t.ignoreEarlierSetUpOutput(ctx); err != nil {
		return err
	}
	tracker := t.resident.tracker
	look := tracker.Shadow.Look()
	tree, err := tracker.Final(ctx, t.changeSource(), look, t.memory.Tree)
	if err != nil {
		return err
	}
	branch := j.Request.Push.Branch
	if prefix := strings.TrimSuffix(t.key.Launcher.Settings.BranchPrefix, "/") + "/"; !strings.HasPrefix(branch, prefix) {
		branch = prefix + branch
	}
	t.outcome.Checkpoint = &t.memory // a commit may arrive though its push fails, so the log is kept either way
	pushed, err := t.remotes().Push(ctx, git.Push{
		Source: t.source(), Base: t.memory.BaseCommit, Look: look, Tree: tree,
		Branch: branch, Message: message, Caller: j.CallerName, KeepCommits: j.Request.Push.KeepCommits, At: j.AcceptedAt,
		Log: changes.PushLog{Memory: &t.memory, Blobs: t.worker.Blobs, Owner: broker.ChangesOwner(t.claim.Conversation.UID)},
	})
	if err != nil {
		return err
	}
	output, err := json.Marshal(struct {
		Branch string `json:"branch"`
		Commit string `json:"commit"`
		Hint   string `json:"hint,omitempty"`
	}{branch, pushed.Commit, strings.Join(pushed.Notes, " ")})
	t.outcome.Output = string(output)
	return err
}

// borrowWorkspace gives the turn the context's workspace, with a tracker: the one that is here if that is
// up to date, or else a copy that giveBack deletes. A push does not move the context, and runs no set-up.
func (t *turn) borrowWorkspace(ctx context.Context) (giveBack func(), err error) {
	w := t.worker
	if folder, err := w.seat.Folder(t.claim.Conversation.Workspace.Folder); err == nil {
		r, _ := w.pool.tryAcquire(folder)
		if r != nil && r.revision != "" && r.revision == t.memory.Revision {
			t.resident = r
			return func() {}, t.follow()
		}
		if r != nil {
			w.pool.release(r)
		}
	}
	t.resident, _ = w.pool.tryAcquire(w.seat.NewFolder()) // nobody else has that name
	giveBack = func() {
		w.evict(t.resident)
		t.resident = nil
	}
	t.track()
	if err := t.resident.folder.Create(); err != nil {
		return giveBack, err
	}
	if err := t.resident.workspace.Restore(ctx, t.memory.Files, false); err != nil {
		return giveBack, describeRestore(err)
	}
	return giveBack, t.follow()
}
