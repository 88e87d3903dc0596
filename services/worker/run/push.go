package run

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/changes"
	"github.com/agentshim/agentshim/services/worker/git"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/panics"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// pushRunner pushes a conversation's changes to a branch. It needs no CLI. Like a turn, the job waits for those before it
// in its conversation, so it sees all their changes.
type pushRunner struct{ host *Host }

func (pushRunner) isWarm(*job.Job, *job.Conversation) bool { return false }

func (r pushRunner) run(ctx context.Context, j *Job, report *Report) error {
	request := j.Record.Request
	l, err := launcherFor(r.host, request)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, request.Timeout, &job.Error{Code: job.Timeout})
	defer cancel()
	err = r.push(ctx, j, l, report)
	switch {
	case err == nil, errors.Is(err, panics.ErrPanicked):
		return err
	case ctx.Err() != nil:
		return job.AsError(context.Cause(ctx), job.WorkspaceError)
	}
	return job.AsError(err, job.WorkspaceError)
}

func (r pushRunner) push(ctx context.Context, j *Job, l *launcher.Launcher, report *Report) error {
	candidates, err := r.pushable(j, l)
	if err != nil {
		return err
	}
	message, err := loadPrompt(ctx, r.host, j)
	if err != nil {
		return err
	}
	order := pushOrder{candidates: candidates, message: message.Text()}
	e := env{host: r.host, job: j, key: launcher.Key{Launcher: l}, note: report.note}

	e.entry = r.acquireIfCurrent(j.Conversation)
	if e.entry != nil {
		defer r.host.Pool.Release(e.entry)
		if err := r.host.Pool.Enter(ctx, e.entry); err != nil {
			return err
		}
		return guard(e.entry, func() error { return pushWorkspace(ctx, e, e.entry.Workspace, order, report) })
	}
	// A push does not move the conversation to this worker, so it works on a copy that it deletes again.
	e.entry = r.host.Pool.AcquireNew()
	defer r.host.Pool.Evict(e.entry)
	if err := r.host.Pool.Enter(ctx, e.entry); err != nil {
		return err
	}
	ws := workspace.New(e.entry.Dir, e.key, r.host.Blobs, conversationOwners(j.Conversation))
	if err := ws.RestoreFiles(ctx, e.workspaceJob(), j.Conversation.Checkpoint); err != nil {
		return err
	}
	return pushWorkspace(ctx, e, ws, order, report)
}

// pushOrder is what a push job asks for, beyond the options in its record.
type pushOrder struct {
	// candidates are the repositories that it may mean.
	candidates []job.Source
	message    string
}

// pushable returns the repositories that the job may mean. It refuses what it can without the conversation's files.
func (r pushRunner) pushable(j *Job, l *launcher.Launcher) ([]job.Source, error) {
	checkpoint := j.Conversation.Checkpoint
	sources := j.Conversation.Workspace.Repos()
	switch {
	case len(sources) == 0 || len(checkpoint.Mounts()) == 0 && checkpoint.BaseCommit == "":
		return nil, job.Errorf(job.WorkspaceError, "this context did not begin with a repo: take its changes with read_job")
	case checkpoint.Unsaved:
		return nil, job.Errorf(job.StoreError, "the last turn could not be saved: send another first")
	}
	candidates, err := workspace.Candidates(j.Record.Request.Push.Repo, sources)
	if err != nil || len(candidates) > 1 {
		return candidates, err
	}
	return candidates, remotesFor(r.host, l, j.Record).MayPush(candidates[0].Repo)
}

// acquireIfCurrent returns the conversation's entry if that is idle and up to date, and otherwise nil.
func (r pushRunner) acquireIfCurrent(conversation *job.Conversation) *poolEntry {
	dir, err := r.host.WorkerDir.Dir(conversation.Workspace.Folder)
	if err != nil {
		return nil // A fork has no directory until its first turn.
	}
	entry := r.host.Pool.TryAcquire(dir)
	if entry != nil && !entry.IsAt(conversation.Checkpoint.Revision) {
		r.host.Pool.Release(entry)
		return nil
	}
	return entry
}

func pushWorkspace(ctx context.Context, e env, ws *workspace.Workspace, order pushOrder, report *Report) error {
	record := e.job.Record
	checkpoint := e.job.Conversation.Checkpoint
	workspaceJob := e.workspaceJob()
	var notes []string
	workspaceJob.Note = func(sentence string) { notes = append(notes, sentence) }
	work, err := ws.Work(ctx, workspaceJob, checkpoint, order.candidates)
	if err != nil {
		return err
	}
	options := record.Request.Push
	branch := options.Branch
	if !options.Exact {
		branch = withPrefix(branch, e.key.Launcher.Settings.BranchPrefix)
	}
	opener, err := newOpener(ctx, e.job, workspaceJob.Remotes, work.Source)
	if err != nil {
		return err
	}
	// A commit may arrive although its push fails, so the log is committed either way.
	log := changes.PushLog{
		Checkpoint: &checkpoint,
		Blobs:      e.host.Blobs,
		Path:       work.Source.Path,
		Owner:      broker.ChangesOwner(e.job.Conversation.UID),
	}
	report.Outcome.Checkpoint = log.Checkpoint
	pushed, err := workspaceJob.Remotes.Push(ctx, git.Push{
		Work:        work,
		Branch:      branch,
		Message:     order.message,
		Caller:      record.CallerName,
		KeepCommits: options.KeepCommits,
		Unattended:  record.Request.Tool == job.FollowTool,
		At:          record.AcceptedAt,
		Log:         log,
	})
	if err != nil {
		return err
	}
	hint := strings.Join(append(pushed.Notes, notes...), " ")
	result := api.PushResult{Path: work.Source.Path, Branch: branch, Commit: pushed.Commit, Hint: hint}
	if opener != nil {
		if err := opener.open(ctx, pushed, &result, &report.Outcome); err != nil {
			cause := job.AsError(err, job.WorkspaceError)
			return job.Errorf(cause.Code, "%s is pushed to %s, but the pull request has failed: %s", pushed.Commit, branch, cause.Detail)
		}
	}
	report.Outcome.Published = &job.Published{
		Repo:   work.Source.Repo,
		Branch: branch,
		Commit: pushed.Commit,
		URL:    result.URL,
		Number: result.Number,
	}
	output, err := json.Marshal(result)
	report.Outcome.Output = string(output)
	return err
}

// withPrefix puts a branch under the prefix, unless it is there already.
func withPrefix(branch, prefix string) string {
	prefix = strings.TrimSuffix(prefix, "/") + "/"
	return prefix + strings.TrimPrefix(branch, prefix)
}
