package broker

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
)

// reofferer handles dispatched jobs that no worker has claimed: the workers are busy, gone, or never got the message.
// It serves one pass of the rescuer, in which it asks after each worker only once.
type reofferer struct {
	broker *Broker
	// answers holds whether a worker answered. An empty worker stands for any worker of the agent.
	answers map[agentWorker]bool
}

type agentWorker struct{ agent, worker string }

func newReofferer(b *Broker) *reofferer {
	return &reofferer{broker: b, answers: map[agentWorker]bool{}}
}

// availability is what the workers have said about one job.
type availability struct {
	// served says that a worker that may run the job answers.
	served bool
	// successor is a worker that would run the job in place of the one that it is pinned to.
	successor string
	// overdue says that the job has been without a worker for as long as it may.
	overdue bool
	// failure is what the job ends with if it is overdue and has no successor.
	failure *job.Error
}

// offerAgain asks the workers, and then dispatches the job again or fails it.
func (r *reofferer) offerAgain(ctx context.Context, seen *job.Job) error {
	found, err := r.ask(ctx, seen)
	if err != nil {
		return err
	}
	return r.broker.update(ctx, func(t *txn) error {
		j := t.job(seen.ID)
		if j != nil && j.State == job.Dispatched && j.Due.Equal(seen.Due) {
			t.reoffer(j, found)
		}
		return nil
	})
}

func (t *txn) reoffer(j *job.Job, found availability) {
	j.Successor = found.successor
	if found.served {
		j.UnservedSince = time.Time{}
		t.dispatch(j)
		return
	}
	j.UnservedSince = t.broker.unservedSince(j)
	// A turn's work is worth the wait for a new worker, unless it goes to an agent that may never have had one.
	isWorthWaiting := j.HasBegun() && j.Resumption.Cause != job.FellBack
	switch {
	case found.successor != "", isWorthWaiting:
		t.dispatch(j)
	case found.overdue:
		t.fail(j, found.failure)
	default:
		t.dispatch(j)
		if deadline := j.UnservedSince.Add(t.broker.options.WorkerWait); deadline.Before(j.Due) {
			j.Due = deadline
		}
	}
}

// unservedSince returns when a job was first offered while no worker answered.
func (b *Broker) unservedSince(j *job.Job) time.Time {
	if j.UnservedSince.IsZero() {
		return j.Due.Add(-b.offerTime())
	}
	return j.UnservedSince
}

func (r *reofferer) ask(ctx context.Context, j *job.Job) (availability, error) {
	b := r.broker
	agent := j.Conversation.Agent
	pinned, err := r.pinnedConversation(ctx, j)
	if err != nil {
		return availability{}, err
	}
	if pinned == nil {
		return availability{
			served:  r.isAnswering(ctx, agentWorker{agent: agent}),
			overdue: r.isOverdue(j),
			failure: job.Errorf(job.AgentUnavailable, "%s", bus.NoWorkerProblem(agent)),
		}, nil
	}
	if r.isAnswering(ctx, agentWorker{agent: agent, worker: pinned.LastWorker}) {
		return availability{served: true}, nil
	}
	takeover := bus.Takeover{
		LastWorker: pinned.LastWorker,
		Workspace:  pinned.Workspace,
		Directory:  j.Request.Directory,
		Overdue:    r.isOverdue(j),
	}
	if takeover.LastTurn, err = r.lastTurn(ctx, pinned.Address); err != nil {
		return availability{}, err
	}
	return availability{
		successor: b.bus.FindSuccessor(ctx, agent, takeover),
		overdue:   takeover.Overdue,
		failure: job.Errorf(job.AgentUnavailable, "the worker that has this context's folder does not answer: start it again, "+
			"or start a worker that sees the same folder at %s with SHIM_WORKDIR_SHARED=true", pinned.Workspace.UserFolder()),
	}, nil
}

func (r *reofferer) isOverdue(j *job.Job) bool {
	return time.Since(r.broker.unservedSince(j)) >= r.broker.options.WorkerWait
}

// pinnedConversation returns the conversation that a job will run in if that is pinned to a worker, and otherwise nil.
func (r *reofferer) pinnedConversation(ctx context.Context, j *job.Job) (*job.Conversation, error) {
	c := j.Replacement
	if c == nil {
		var err error
		c, err = r.broker.Conversation(ctx, j.Conversation)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return nil, err
		}
	}
	if c == nil || !r.broker.isPinned(c) || c.LastWorker == "" {
		return nil, nil
	}
	return c, nil
}

// lastTurn returns when a conversation's last completed job was accepted, or the zero time if none is kept.
func (r *reofferer) lastTurn(ctx context.Context, address job.Address) (time.Time, error) {
	last, _, err := r.broker.Turns(ctx, address.Caller, []string{address.Agent}, address.ID, []Class{Completed}, Page{Limit: 1})
	if err != nil || len(last) == 0 {
		return time.Time{}, err
	}
	return last[0].AcceptedAt, nil
}

func (r *reofferer) isAnswering(ctx context.Context, who agentWorker) bool {
	if answers, asked := r.answers[who]; asked {
		return answers
	}
	if who.worker != "" {
		_, err := r.broker.bus.SendToWorker(ctx, who.worker, bus.WorkerMessage{})
		r.answers[who] = err == nil
	} else {
		r.answers[who] = r.hasWorker(ctx, who.agent)
	}
	return r.answers[who]
}

// hasWorker also counts a worker that is draining. Its replacement may start only when it has ended, as under Compose.
func (r *reofferer) hasWorker(ctx context.Context, agent string) bool {
	if _, err := r.broker.bus.Readiness(ctx, agent, ""); err == nil {
		return true
	}
	loads, _ := r.broker.bus.WorkerLoads(ctx) // An error means that none answers.
	return slices.ContainsFunc(loads, func(load bus.WorkerLoad) bool { return load.Agent == agent })
}
