package broker

import (
	"context"
	"time"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
)

const successorNote = "The worker that had this conversation does not answer, so the turn ran on another worker that has its folder."

// isPinned reports whether a context's jobs must go to its holder. With an embedded bus every worker is in this process,
// so a pin to another can only be to an earlier data folder, such as the one that a backup was made of.
func (b *Broker) isPinned(c *job.Conversation) bool { return c.Workspace.Pinned && !b.bus.IsEmbedded() }

// mayClaim reports whether the context's pin, if it has one, lets that worker run the job.
func (b *Broker) mayClaim(j *job.Job, c *job.Conversation, worker string) bool {
	return !b.isPinned(c) || worker == c.LastWorker || worker == j.Successor
}

// offerAgain handles a job that no worker has claimed: they are busy, gone, or never heard of it.
func (t *txn) offerAgain(j *job.Job, present map[string]bool) {
	c := t.conversationFor(j)
	pinnedTo := ""
	if c != nil && t.broker.isPinned(c) {
		pinnedTo = c.LastWorker
	}
	j.Successor = ""
	if t.broker.isServed(t.ctx, j.Conversation.Agent, pinnedTo, present) {
		j.UnservedSince = time.Time{}
		t.dispatch(j)
		return
	}
	if j.UnservedSince.IsZero() {
		j.UnservedSince = j.Due.Add(-t.broker.options.Lease / 2) // when it was last offered
	}
	deadline := j.UnservedSince.Add(t.broker.options.WorkerWait)
	overdue := !t.now.Before(deadline)
	if pinnedTo != "" {
		j.Successor = t.findSuccessor(j, c, overdue)
	}
	switch {
	case j.Successor != "":
		t.dispatch(j)
	case !overdue:
		t.dispatch(j)
		if deadline.Before(j.Due) {
			j.Due = deadline
		}
	case pinnedTo != "":
		t.fail(j, job.Errorf(job.AgentUnavailable, "the worker that has this context's folder does not answer: start it again, "+
			"or start a worker that sees the same folder at %s with SHIM_WORKDIR_SHARED=true", c.Workspace.Directory))
	default:
		t.fail(j, job.Errorf(job.AgentUnavailable, "%s", bus.NoWorkerProblem(j.Conversation.Agent)))
	}
}

// findSuccessor returns a worker that would run the job in place of its context's holder, or "".
func (t *txn) findSuccessor(j *job.Job, c *job.Conversation, overdue bool) string {
	vacancy := bus.Takeover{LastWorker: c.LastWorker, Workspace: c.Workspace, Directory: j.Request.Directory, Overdue: overdue}
	address := c.Address
	last, _, err := t.broker.Turns(t.ctx, address.Caller, []string{address.Agent}, address.ID, []Class{Completed}, Page{Limit: 1})
	if err != nil {
		t.err = err
		return ""
	}
	if len(last) > 0 {
		vacancy.LastTurn = last[0].AcceptedAt
	}
	return t.broker.bus.FindSuccessor(t.ctx, address.Agent, vacancy)
}

// isServed reports whether the worker, or without one any worker of the agent, answers.
// It asks once a pass, and keeps the answer in present.
func (b *Broker) isServed(ctx context.Context, agent, worker string, present map[string]bool) bool {
	key := agent + "/" + worker
	if _, asked := present[key]; !asked {
		var err error
		if worker != "" {
			_, err = b.bus.Notify(ctx, worker, bus.Notice{})
		} else {
			_, err = b.bus.Readiness(ctx, agent, "")
		}
		present[key] = err == nil
	}
	return present[key]
}
