package broker

import (
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
)

// dispatch offers the first job of a context to the workers, or parks it if its caller has no
// free slot.
func (t *txn) dispatch(j *job.Job) {
	if !holdsSlot(j) && t.full[runningCounter(j.Conversation.Caller)] {
		t.wait(j, job.Parked)
		return
	}
	t.conversation(j.Conversation) // read now, for publish to find the holder
	j.State = job.Dispatched
	j.Worker = ""
	j.FencingToken = ""
	j.Due = t.now.Add(t.broker.options.Lease / 2)
}

// wait leaves a job waiting until its time in the queue is up.
func (t *txn) wait(j *job.Job, state job.State) {
	j.State, j.Due = state, j.AcceptedAt.Add(t.broker.options.QueueTime)
}

// begin marks the point from which the prompt may have reached a CLI.
func (t *txn) begin(j *job.Job, c *job.Conversation) {
	c.Turns++
	c.LastWorker = j.Worker
	j.State = job.Running
	j.StartedAt = t.now
	j.Turn = c.Turns
}

// fail ends a job that has nothing to show.
func (t *txn) fail(j *job.Job, cause *job.Error) {
	t.end(j, job.Failed, job.Result{Error: cause})
}

// end gives a job its one outcome, and lets the next job of its context move up.
func (t *txn) end(j *job.Job, state job.State, result job.Result) {
	j.State = state
	j.Result = result
	j.EndedAt = t.now
	j.Due = t.now.Add(t.broker.options.KeepJobs)

	c := t.conversation(j.Conversation)
	if c == nil {
		return
	}
	t.failDependants(j, c)
	if j.Replacement != nil {
		j.Replacement = nil
		if j.Stop == nil {
			j.Result.Notes = append(slices.Clone(j.Result.Notes), keptNote)
		}
	}
	if j.Result.SessionID == "" {
		j.Result.SessionID = c.Checkpoint.SessionID
	}
	c.UpdatedAt = t.now
	c.Jobs = slices.DeleteFunc(slices.Clone(c.Jobs), func(id string) bool { return id == j.ID })
	switch {
	case len(c.Jobs) > 0:
		// Parked rather than dispatched, so that the slot goes to whichever job has waited longest.
		if next := t.job(c.Jobs[0]); next != nil && next.State == job.Queued {
			t.wait(next, job.Parked)
		}
	case c.Turns == 0, c.OneShot:
		t.setConversation(c.Address, nil) // it leaves no conversation
	}
}

// stop ends a job at once, unless a worker holds it: that worker must first end its processes.
func (t *txn) stop(j *job.Job, cause *job.Error) {
	if j.State.Final() || j.Stop != nil {
		return
	}
	j.Stop = cause
	if !j.State.Leased() {
		t.fail(j, cause)
	}
}
