package service

import (
	"context"
	"errors"
	"fmt"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
)

// Apply writes the changes of a job in a copy to the folder that was copied, or undoes a job's turn in a folder of the user's.
// The job is one that Jobs has returned for the same connection.
func (t *Turns) Apply(ctx context.Context, conn Connection, source *job.Job, reverse bool) (Reply, error) {
	if err := checkApplicable(conn, source, reverse); err != nil {
		return Reply{}, err
	}
	apply := &job.Apply{JobID: source.ID, Changes: source.Result.Changes.Head, Reverse: reverse}
	call := turnCall{
		agent:  source.Conversation.Agent,
		limits: conn.Defaults,
		request: job.Request{
			Kind:   job.KindApply,
			Tool:   "apply_changes",
			Client: conn.Client,
			Prompt: job.TextPrompt(describeApply(apply)),
			Apply:  apply,
			// It changes the user's files, so a call from inside a read-only turn must be refused.
			Permission: job.Edit,
			Timeout:    conn.Settings.Timeout.Duration,
		},
	}
	if source.Request.Kind.IsOneShot() {
		place := job.Workspace{Directory: source.Result.Directory, Origin: source.Result.Origin}
		apply.Task = &job.TaskPlace{Workspace: place, Worker: source.Worker}
		call.request.Directory = place.UserFolder()
		return t.run(ctx, conn, call)
	}
	if err := t.checkStillExists(ctx, conn, source); err != nil {
		return Reply{}, err
	}
	apply.ConversationUID = source.ConversationUID
	call.contextID = source.Conversation.ID
	return t.run(ctx, conn, call)
}

func checkApplicable(conn Connection, source *job.Job, reverse bool) error {
	result := source.Result
	switch {
	case source.Conversation.Caller != conn.Caller.ID:
		return fmt.Errorf("job %s is another caller's, who alone may apply it", source.ID)
	case !source.Request.Kind.UsesModel():
		return fmt.Errorf("job %s ran no agent: give the job that made the changes", source.ID)
	case !source.State.Final():
		return fmt.Errorf("job %s has not ended: wait for it first", source.ID)
	case result.Changes == nil:
		return fmt.Errorf("job %s has no diff: it ran in a folder outside git, git could not read its files, "+
			"or no worker finished its turn", source.ID)
	case result.Origin == "" && result.Directory == "":
		return fmt.Errorf("job %s worked in no folder of yours, and in no copy of one: push its changes, or read its diff", source.ID)
	case result.Origin == "" && !reverse:
		return fmt.Errorf("job %s worked in %s itself, so there is nothing to apply: give reverse to undo it", source.ID, result.Directory)
	case result.Changes.Head == nil, reverse && len(result.Changes.Files) == 0:
		return fmt.Errorf("job %s changed no file", source.ID)
	case result.Changes.Partial && !reverse:
		return fmt.Errorf("the diff of job %s lacks the changes of an earlier turn: "+
			"get the files with `agentshim sessions export`", source.ID)
	}
	return nil
}

// checkStillExists fails if a turn's conversation has been deleted, and its changes with it.
func (t *Turns) checkStillExists(ctx context.Context, conn Connection, turn *job.Job) error {
	ref := api.ConversationRef{ContextID: turn.Conversation.ID, Agent: turn.Conversation.Agent}
	conversation, err := t.conversations.find(ctx, conn, ref, api.OtherCaller{})
	if errors.Is(err, ErrNotFound) || err == nil && conversation.UID != turn.ConversationUID {
		return fmt.Errorf("the conversation of job %s has been reset or replaced, and its changes were deleted with it", turn.ID)
	}
	return err
}

// describeApply returns what lists show in the place of a prompt.
func describeApply(apply *job.Apply) string {
	if apply.Reverse {
		return "Undo job " + apply.JobID
	}
	return "Apply job " + apply.JobID
}
