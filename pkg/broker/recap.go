package broker

import (
	"context"
	"errors"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/recap"
)

const missingTurnsNote = "The agent's account of the conversation lacks some earlier turns: " +
	"they did not fit, their jobs are no longer kept, or they ran in another conversation."

// forkRecap is the recap of a fork's source, as that was at a revision. It is read before the commit, since it takes blobs.
type forkRecap struct {
	recap    *job.Recap
	revision string
}

// withRecap returns the submission's fork with the recap that it asks for.
func (b *Broker) withRecap(ctx context.Context, submission *Submission) (*Fork, error) {
	fork := submission.Fork
	if fork == nil || !fork.History || keepsSession(submission) {
		return fork, nil
	}
	t := newTxn(ctx, b, nil, nil)
	source, err := t.asOf(t.conversation(fork.Source), fork.Turn)
	if source == nil || err != nil {
		return fork, t.readErr // the commit refuses the fork, unless the call is a retry
	}
	endedTurns := source.Turns
	if len(source.Jobs) > 0 {
		if first := t.job(source.Jobs[0]); first != nil && first.HasBegun() && !first.State.Final() {
			endedTurns--
		}
	}
	jobs, err := b.endedJobs(ctx, source)
	if err := errors.Join(t.readErr, err); err != nil {
		return nil, err
	}
	told := *fork
	told.told = forkRecap{
		recap:    recap.Make(ctx, b.blobs, recap.Source{Conversation: source, Jobs: jobs, EndedTurns: endedTurns}),
		revision: source.Checkpoint.Revision,
	}
	return &told, nil
}

// endedJobs returns the newest of a conversation's jobs that have ended.
func (b *Broker) endedJobs(ctx context.Context, c *job.Conversation) ([]*job.Job, error) {
	address := c.Address
	ended := []Class{Completed, Failed}
	jobs, _, err := b.Turns(ctx, address.Caller, []string{address.Agent}, address.ID, ended, Page{Limit: recap.MaxJobs})
	return jobs, err
}

// giveRecap gives a fork that lacks its source's session the recap that its submission has asked for.
func giveRecap(fork, source *job.Conversation, submission *Submission) error {
	if !submission.Fork.History {
		return nil
	}
	told := submission.Fork.told
	if told.revision != source.Checkpoint.Revision {
		return job.Errorf(job.Busy, "the conversation to fork has just finished another turn: send the call again")
	}
	fork.Recap = told.recap
	return nil
}

// recapNotes returns what the caller of a fork's first job has to know of its recap.
func recapNotes(submission *Submission) []string {
	if fork := submission.Fork; fork != nil && fork.told.recap != nil && fork.told.recap.Missing > 0 {
		return []string{missingTurnsNote}
	}
	return nil
}
