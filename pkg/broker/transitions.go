package broker

import (
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

// This file, steps.go, inbox.go, bestof.go and fallback.go have every change of a job's state. docs/architecture.md draws them.

// maxClaims bounds how often a job is claimed. One that keeps losing its worker before it begins is probably what kills them.
const maxClaims = 5

// wait leaves a job queued or parked until its time in the queue is up.
func (t *txn) wait(j *job.Job, state job.State) {
	j.State = state
	j.Due = t.broker.waitDeadline(j)
}

// dispatch offers the first job of a conversation to the workers, or parks it if its caller has no free slot.
func (t *txn) dispatch(j *job.Job) {
	if !holdsSlot(j) && t.atLimit[runningCounter(j.Conversation.Caller)] {
		t.wait(j, job.Parked)
		return
	}
	t.conversation(j.Conversation) // it is read now, since the message after the commit goes to its last worker
	j.State = job.Dispatched
	j.Worker = ""
	j.WorkerName = ""
	j.FencingToken = ""
	j.Due = t.now.Add(t.broker.offerTime())
}

// offerTime is how long a dispatched job waits for a claim before it is offered again.
func (b *Broker) offerTime() time.Duration { return b.options.Lease / 2 }

// lease gives a dispatched job to a worker.
func (t *txn) lease(j *job.Job, worker Worker, fencingToken string) {
	j.State = job.Claimed
	j.Worker = worker.ID
	j.WorkerName = worker.Name
	j.FencingToken = fencingToken
	j.Claims++
	j.Due = t.now.Add(t.broker.options.Lease)
	j.UnservedSince = time.Time{}
}

// noteRepos copies the conversation's repositories to a job that names none, so that a list of jobs need not read conversations.
func noteRepos(j *job.Job, c *job.Conversation) {
	if len(j.Request.Repos()) > 0 {
		return
	}
	j.ConversationRepos = nil
	for _, source := range c.Workspace.Repos() {
		j.ConversationRepos = append(j.ConversationRepos, source.Repo)
	}
}

const titleChars = 120

// begin marks the point from which the prompt may have reached a CLI, or from which an interrupted turn may have gone on.
func (t *txn) begin(j *job.Job, c *job.Conversation) {
	t.replicated = true
	c.LastWorker = j.Worker
	j.State = job.Running
	j.Resumable = true
	if j.HasBegun() {
		j.Resumption.Count++
		j.Step = new(*j.Step)
		j.Step.Closed = false
		return
	}
	c.Turns++
	if c.Title == "" && !c.OneShot {
		c.Title = job.OneLine(j.Request.Preview, titleChars)
	}
	j.StartedAt = t.now
	j.Turn = c.Turns
}

// takeBack takes a job from its worker, for another to run. A turn that has begun goes on from its last step.
func (t *txn) takeBack(j *job.Job) {
	if j.State == job.Running {
		t.takeBackTurn(j)
		return
	}
	j.FencingToken = ""
	if !j.HasBegun() {
		j.HeldBases = nil
	}
	switch {
	case j.Stop != nil:
		t.fail(j, j.Stop)
	case j.Claims >= maxClaims:
		t.fail(j, job.Errorf(job.WorkerLost,
			"%d workers vanished while they prepared this turn: see their logs and memory limits", j.Claims))
	default:
		t.dispatch(j)
	}
}

// stop ends a job at once, unless a worker holds it. That worker must first end the job's processes.
func (t *txn) stop(j *job.Job, cause *job.Error) {
	if j.State.Final() || j.Stop != nil {
		return
	}
	j.Stop = cause
	if j.State == job.Supervising {
		t.stopAll(j.Members(), cause)
		t.wakeErrand(bestOfErrand(j))
		return
	}
	if !j.State.Leased() {
		t.fail(j, cause)
	}
}

// fail ends a job that has nothing to show but the steps that it has saved.
func (t *txn) fail(j *job.Job, cause *job.Error) {
	result := job.Result{Error: cause}
	if j.Step != nil {
		result = t.keepLastStep(j, result)
	}
	t.end(j, job.Failed, result)
}

// end gives a job its one outcome, and lets the next job of its conversation move up.
func (t *txn) end(j *job.Job, state job.State, result job.Result) {
	j.State = state
	j.Result = withAcceptanceNotes(result, j)
	j.Result.Usage.CostUSD = max(j.Result.Usage.CostUSD, j.SpentUSD) // a crash may have lost the events that had it
	closeInbox(j)
	j.HeldBases = nil
	j.EndedAt = t.now
	j.Due = t.now.Add(t.broker.options.KeepJobs)

	c := t.conversation(j.Conversation)
	t.dropStep(j, c)
	if c == nil {
		return
	}
	if j.Turn > 0 {
		t.collectOutlivedChains(c)
	}
	t.failDependants(j, c)
	dropReplacement(j)
	if j.Result.SessionID == "" {
		j.Result.SessionID = c.Checkpoint.SessionID
	}
	t.leave(j, c)
}

// leave takes a job out of its conversation, and lets the next one move up.
func (t *txn) leave(j *job.Job, c *job.Conversation) {
	c.UpdatedAt = t.now
	c.Jobs = slices.DeleteFunc(slices.Clone(c.Jobs), func(id string) bool { return id == j.ID })
	switch {
	case len(c.Jobs) > 0:
		// The next job is parked and not dispatched, so that the slot goes to whichever of the caller's jobs has waited longest.
		if next := t.job(c.Jobs[0]); next != nil && next.State == job.Queued {
			t.wait(next, job.Parked)
		}
	case c.Turns == 0, c.OneShot:
		t.setConversation(c.Address, nil) // there is no conversation to go on with
	}
}
