package broker

import (
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
)

// A job that begins its conversation anew waits in the old conversation, and carries the new one as its Replacement.
// Only a worker can tell whether the repository, the folder and the CLI are usable, so the two are swapped when the turn begins.

const keptNote = "The turn did not begin, so the earlier conversation under this context_id is kept."

// conversationFor returns the conversation that a job will run in.
func (t *txn) conversationFor(j *job.Job) *job.Conversation {
	if j.Replacement != nil {
		return j.Replacement
	}
	return t.conversation(j.Conversation)
}

// replace deletes a conversation in favour of the job's Replacement, which takes over the unfinished jobs.
func (t *txn) replace(old *job.Conversation, j *job.Job) *job.Conversation {
	fresh := new(*j.Replacement)
	fresh.Jobs = old.Jobs
	fresh.UpdatedAt = t.now
	for _, id := range fresh.Jobs {
		if waiting := t.job(id); waiting != nil {
			waiting.ConversationUID = fresh.UID
		}
	}
	j.Replacement = nil
	t.setConversation(fresh.Address, fresh)
	t.shortenAncestry(fresh)
	return fresh
}

// dropReplacement takes the unused Replacement from a job that has ended, and tells its caller.
func dropReplacement(ended *job.Job) {
	if ended.Replacement == nil {
		return
	}
	ended.Replacement = nil
	if ended.Stop == nil {
		ended.Result.Notes = append(slices.Clone(ended.Result.Notes), keptNote)
	}
}

// failDependants ends the jobs that relied on a failed job to set their conversation up.
// They would otherwise run in the conversation that it was to replace, or without its repository.
func (t *txn) failDependants(failed *job.Job, c *job.Conversation) {
	replaces := failed.Replacement != nil
	choosesWorkspace := c.Turns == 0 && namesWorkspace(failed)
	if failed.Result.Error == nil || (!replaces && !choosesWorkspace) {
		return
	}
	var dependants []*job.Job
	for _, id := range c.Jobs[slices.Index(c.Jobs, failed.ID)+1:] {
		next := t.job(id)
		if next == nil || next.Replacement != nil {
			break
		}
		if !replaces && namesWorkspace(next) && !leavesCopy(failed, next) {
			break // it can set the conversation up by itself
		}
		dependants = append(dependants, next)
	}
	for _, dependant := range slices.Backward(dependants) {
		t.fail(dependant, job.Errorf(failed.Result.Error.Code,
			"this message was not run, since job %s, which was to begin the conversation, did not start: send both again", failed.ID))
	}
}

func namesWorkspace(j *job.Job) bool {
	return len(j.Request.Repos()) > 0 || j.Request.Directory != "" || j.Request.Isolate
}

// leavesCopy reports whether next would work in the folder itself, where the job before it was to make a copy.
func leavesCopy(failed, next *job.Job) bool { return failed.Request.Isolate && !next.Request.Isolate }
