package audit

import (
	"context"
	"encoding/json"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
)

// addPush adds what a push has asked for or, once it has completed, what it has done.
func (l *Log) addPush(ctx context.Context, entry *line, j *job.Job) error {
	if j.Request.Push == nil {
		return nil
	}
	entry.Branch = cutName(j.Request.Push.Branch)
	if j.State != job.Completed {
		return nil
	}
	output, err := j.Result.Output.Read(ctx, l.Blobs)
	if err != nil {
		return err
	}
	var pushed api.PushResult
	if err := json.Unmarshal([]byte(output), &pushed); err != nil {
		return err
	}
	entry.RepoPath = cutName(pushed.Path)
	entry.Branch = cutName(pushed.Branch) // The worker has put it under SHIM_BRANCH_PREFIX.
	entry.Commit = pushed.Commit
	entry.PullRequest = pushed.URL
	return nil
}
