package broker

import (
	"context"
	"errors"
	"time"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// ErrFenced means that the job is not, or is no longer, this worker's to run.
var ErrFenced = errors.New("the job is not this worker's")

// Claim is a worker's hold on a job. Job and Context are as they were when it was made.
type Claim struct {
	Job          job.Job
	Conversation job.Conversation
	broker       *Broker
	// awaited is set by Ending.
	awaited chan time.Time
}

// Offer is a dispatched job and its conversation, as a worker sees them before it claims the job.
type Offer struct {
	Job job.Job
	// Conversation is the one that the job will run in.
	Conversation job.Conversation
	broker       *Broker
	// read lets Claim do without a read of its own.
	read map[string]store.Entry
}

// Inspect reads the job that a message names. It fails with ErrFenced if that is gone.
func (b *Broker) Inspect(ctx context.Context, work bus.Work) (*Offer, error) {
	var offer *Offer
	err := b.update(ctx, func(t *txn) error {
		t.fetch(jobKey(work.JobID), conversationKey(work.Conversation))
		j := t.job(work.JobID)
		if j == nil || t.conversation(work.Conversation) == nil {
			return ErrFenced
		}
		offer = &Offer{Job: *j, Conversation: *t.conversationFor(j), broker: b, read: t.entries}
		return nil
	})
	return offer, err
}

// Claim takes the job for a worker. With warm, the worker says that it has a CLI ready for the offered job and conversation.
// The same write then begins the turn, unless the conversation has changed since. Otherwise the worker must call Begin.
func (o *Offer) Claim(ctx context.Context, worker string, warm bool) (*Claim, error) {
	b := o.broker
	work := bus.Work{JobID: o.Job.ID, Conversation: o.Job.Conversation}
	fence := job.NewToken()
	var claim *Claim
	err := b.update(ctx, func(t *txn) error {
		t.fetch(jobKey(work.JobID), conversationKey(work.Conversation))
		j := t.job(work.JobID)
		c := t.conversation(work.Conversation)
		claim = nil
		if j == nil || c == nil || j.ConversationUID != c.UID {
			return ErrFenced
		}
		c = t.conversationFor(j)
		if j.State == job.Dispatched && b.mayClaim(j, c, worker) {
			if over := t.checkTokens(j); over != nil {
				t.fail(j, over)
				return nil
			}
			j.State = job.Claimed
			j.Worker = worker
			j.FencingToken = fence
			j.Claims++
			j.Due = t.now.Add(b.options.Lease)
			j.UnservedSince = time.Time{}
			if warm && j.Replacement == nil && j.UID == o.Job.UID && c.Checkpoint.Revision == o.Conversation.Checkpoint.Revision {
				t.begin(j, c)
			}
		}
		if j.FencingToken != fence || !j.State.Leased() {
			return ErrFenced
		}
		claim = &Claim{Job: *j, Conversation: *c, broker: b}
		return nil
	})
	if err == nil && claim == nil {
		err = ErrFenced
	}
	return claim, err
}

// Lease is how long the claim lasts from the start of the call that made or renewed it.
func (c *Claim) Lease() time.Duration { return c.broker.options.Lease }

// update runs rule on the job and its context, if the claim still holds.
func (c *Claim) update(ctx context.Context, rule func(*txn, *job.Job) error) error {
	ours := jobKey(c.Job.ID)
	itsContext := conversationKey(c.Job.Conversation)
	return c.broker.update(ctx, func(t *txn) error {
		t.fetch(ours, itsContext)
		j := t.job(c.Job.ID)
		if j == nil || j.FencingToken != c.Job.FencingToken {
			return ErrFenced
		}
		return rule(t, j)
	}, ours, itsContext)
}

// Begin fixes where the context runs, and allows the prompt to be sent. If the job has been
// asked to stop, it returns the cause instead. A context that the job replaces is deleted here.
func (c *Claim) Begin(ctx context.Context, place job.Workspace) error {
	err := c.update(ctx, func(t *txn, j *job.Job) error {
		if j.State != job.Claimed {
			return nil
		}
		if j.Stop != nil {
			return j.Stop
		}
		conversation := t.conversation(j.Conversation)
		if conversation == nil {
			return ErrFenced
		}
		if j.Replacement != nil {
			conversation = t.replace(conversation, j)
		}
		conversation.Workspace = place
		t.begin(j, conversation)
		return nil
	})
	if err == nil && c.Job.Replacement != nil {
		c.broker.purgeNow(ctx, c.Job.ConversationUID)
	}
	return err
}

// Renew extends the lease, and returns the cause if the job has been asked to stop.
func (c *Claim) Renew(ctx context.Context) (stop *job.Error, err error) {
	err = c.update(ctx, func(t *txn, j *job.Job) error {
		if j.State.Leased() {
			j.Due = t.now.Add(c.Lease())
			stop = j.Stop
		}
		return nil
	})
	return stop, err
}

// Release gives back a job whose prompt has not been sent, for another worker to run.
func (c *Claim) Release(ctx context.Context) error {
	return c.update(ctx, func(t *txn, j *job.Job) error {
		if j.State.Leased() {
			t.takeBack(j)
		}
		return nil
	})
}

// A job that keeps losing its worker before it begins is probably what kills them.
const maxClaims = 5

// takeBack takes a job from its worker. One that has not begun goes to another; one that has
// is never run again, because a turn costs money and edits files.
func (t *txn) takeBack(j *job.Job) {
	begun := j.State == job.Running
	j.FencingToken = ""
	if c := t.conversation(j.Conversation); c != nil && begun {
		c.Checkpoint.Revision = job.NewToken() // the worker's copy now holds a turn that did not count
		if c.Workspace.Directory != "" && c.Checkpoint.History.UnreportedWork == nil {
			c.Checkpoint.History.UnreportedWork = &job.LostWork{} // the user's folder keeps what that turn did
		}
	}
	switch {
	case j.Stop != nil:
		t.fail(j, j.Stop)
	case begun:
		t.fail(j, job.Errorf(job.WorkerLost, "the worker vanished during this turn, which is not run again; the conversation goes on from the turn before"))
	case j.Claims >= maxClaims:
		t.fail(j, job.Errorf(job.WorkerLost, "%d workers vanished while they prepared this turn: see their logs and memory limits", j.Claims))
	default:
		t.dispatch(j)
	}
}
