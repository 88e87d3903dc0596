package broker

import (
	"context"
	"errors"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
)

// ErrFenced means that the job is not, or is no longer, this worker's to run.
var ErrFenced = errors.New("the job is not this worker's")

// Worker identifies the worker that claims a job.
type Worker struct {
	ID string
	// Name is shown to admins.
	Name string
}

// Offer is a job and its conversation, as a worker sees them before it claims the job.
type Offer struct {
	Job job.Job
	// Conversation is the one that the job will run in.
	Conversation job.Conversation

	broker *Broker
	// read holds the two records, so that Claim needs no read of its own.
	read map[string]versioned
}

// Inspect reads the job that a message names, and changes nothing. It fails with ErrFenced if the job is gone.
func (b *Broker) Inspect(ctx context.Context, work bus.Work) (*Offer, error) {
	ofJob := jobKey(work.JobID)
	ofConversation := conversationKey(work.Conversation)
	t := newTxn(ctx, b, nil, nil)
	t.fetch(ofJob, ofConversation)
	j := t.job(work.JobID)
	c := t.conversation(work.Conversation)
	if t.readErr != nil {
		return nil, t.readErr
	}
	if j == nil || c == nil || j.ConversationUID != c.UID {
		return nil, ErrFenced
	}
	read := map[string]versioned{
		ofJob:          {version: t.entries[ofJob].Version, value: *j},
		ofConversation: {version: t.entries[ofConversation].Version, value: *c},
	}
	return &Offer{Job: *j, Conversation: *t.conversationFor(j), broker: b, read: read}, nil
}

// Claim takes the job for a worker, or fails with ErrFenced.
//
// With warm, the worker says that it has a CLI ready for the offer's job and conversation. The same commit then begins the turn,
// unless the conversation has changed since Inspect. If the claimed job is not Running, the worker must call Begin.
func (o *Offer) Claim(ctx context.Context, worker string, warm bool) (*Claim, error) {
	return o.claim(ctx, Worker{ID: worker}, warm, func(*txn, *job.Job) error { return nil })
}

// claim calls admit just before it leases the job, and fails with its error.
func (o *Offer) claim(ctx context.Context, worker Worker, warm bool, admit func(*txn, *job.Job) error) (*Claim, error) {
	token := newFencingToken()
	var claim *Claim
	err := o.broker.updateAssuming(ctx, o.read, func(t *txn) error {
		claim = nil
		t.fetch(jobKey(o.Job.ID), conversationKey(o.Job.Conversation))
		j := t.job(o.Job.ID)
		current := t.conversation(o.Job.Conversation)
		if j == nil || current == nil || j.ConversationUID != current.UID {
			return ErrFenced
		}
		c := t.conversationFor(j)
		if j.State == job.Dispatched && o.broker.mayClaim(j, c, worker.ID) {
			if refusal := t.checkQuotas(j); refusal != nil && !j.HasBegun() {
				t.fail(j, refusal)
				return nil
			}
			if err := admit(t, j); err != nil {
				return err
			}
			t.lease(j, worker, token)
			noteRepos(j, c) // an earlier turn may have fixed the workspace since the job was accepted
			if warm && o.isCurrent(j, c) {
				t.begin(j, c)
			}
		}
		// The token is also ours if an earlier attempt was committed and its answer was lost.
		if j.FencingToken != token || !j.State.Leased() {
			return ErrFenced
		}
		claim = &Claim{Job: *j, Conversation: *c, broker: o.broker}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if claim == nil {
		return nil, ErrFenced
	}
	return claim, nil
}

// isCurrent reports whether a CLI that suited the offer still suits the job and its conversation.
func (o *Offer) isCurrent(j *job.Job, c *job.Conversation) bool {
	return j.UID == o.Job.UID && j.Replacement == nil && !j.HasBegun() &&
		c.UID == o.Conversation.UID && c.Checkpoint.Revision == o.Conversation.Checkpoint.Revision
}

// isPinned reports whether a conversation's jobs must go to its last worker. With an embedded bus, every worker is in this process.
// A pin to another worker can then only come from an earlier data folder, such as the one that a backup was made of.
func (b *Broker) isPinned(c *job.Conversation) bool {
	return c.Workspace.Pinned && !b.bus.IsEmbedded()
}

// mayClaim reports whether the conversation's pin, if it has one, lets that worker run the job.
func (b *Broker) mayClaim(j *job.Job, c *job.Conversation, worker string) bool {
	return !b.isPinned(c) || worker == c.LastWorker || worker == j.Successor
}
