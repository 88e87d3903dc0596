package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/agentshim/agentshim/pkg/diff"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/git"
)

const maxPushesKept = 50

// push is a job that needs no CLI and no folder. It waits its turn in the context, so it sees all earlier changes.
func (t *turn) push(ctx context.Context) (err error) {
	j, memory := &t.claim.Job, &t.memory
	if t.key.Launcher, err = t.worker.launcherFor(j.Request.Client.Profile); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, j.Request.Timeout, &job.Error{Code: job.Timeout})
	defer cancel()
	push := git.Push{Source: job.Source{Repo: t.source().Repo, Ref: memory.BaseCommit}, Branch: j.Request.Push.Branch, Author: j.CallerName, Earlier: memory.Pushed}
	if prefix := strings.TrimSuffix(t.key.Launcher.Settings.BranchPrefix, "/") + "/"; !strings.HasPrefix(push.Branch, prefix) {
		push.Branch = prefix + push.Branch
	}
	var readErr error
	push.Message, readErr = t.worker.Broker.ReadText(ctx, j.Request.Prompt)
	push.Changes, err = diff.Load(ctx, t.worker.Bus, memory.Changes.Head, true)
	switch err = errors.Join(readErr, err); {
	case err != nil:
		return job.AsError(err, job.StoreError)
	case push.Source.Repo == "" || push.Source.Ref == "":
		return job.Errorf(job.WorkspaceError, "this context did not begin with a repo: take its changes with read_job")
	case memory.Unsaved:
		return job.Errorf(job.StoreError, "the last turn could not be saved: send another first")
	case len(push.Changes.TooLarge) > 0:
		return job.Errorf(job.WorkspaceError, "the change to %s was too large to keep (SHIM_MAX_DIFF_MB), so the push would not be whole", push.Changes.TooLarge[0])
	case len(push.Changes.Changes) == 0 && len(memory.Pushed) == 0:
		return job.Errorf(job.WorkspaceError, "nothing has changed since the clone")
	}
	commit, err := t.remotes().Push(ctx, push)
	if err != nil {
		return job.AsError(cmp.Or(context.Cause(ctx), err), job.WorkspaceError)
	}
	memory.Pushed = append([]string{commit}, memory.Pushed[:min(len(memory.Pushed), maxPushesKept)]...)
	output, err := json.Marshal(map[string]string{"branch": push.Branch, "commit": commit})
	t.outcome.Output, t.outcome.Memory = string(output), memory
	return err
}
