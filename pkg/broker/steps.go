package broker

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

// A running turn keeps its last step in its job, and leaves its conversation's checkpoint alone until it ends. So a fork still goes on
// from the turn before. A job that ends without its worker gives the conversation the checkpoint of that step.

// maxCrashes bounds how often a turn loses its worker. One that keeps doing so is probably what kills them.
const maxCrashes = 3

const workIsKept = "what it had done up to its last step is saved, so you can ask it to go on"

// SaveStep stores how far the turn has come. It keeps trying until ctx ends or the job has been taken away.
// If events is not nil, it has all of the turn's events so far, and those that the step lacks are added.
// It returns the step as it was stored.
func (c *Claim) SaveStep(ctx context.Context, step job.Step, events []job.Event) (job.Step, error) {
	step.Events = c.broker.addEvents(ctx, c.Job.UID, step.Events, events)
	return step, c.updateRunning(ctx, func(t *txn, j *job.Job) error {
		t.setStep(j, step)
		t.replicated = slices.ContainsFunc(step.Calls, func(call job.Call) bool { return !call.Finished })
		return nil
	})
}

// Move is a turn that its worker has stopped, for another process to go on with.
type Move struct {
	Cause job.Interruption
	// NotBefore, if set, is when the turn may go on. Until then it takes no slot.
	NotBefore time.Time
	// Limit is set if Cause is FellBack. The turn ends with it if no agent can take the turn over.
	Limit *job.Error
	// Step and Events are as for SaveStep.
	Step   job.Step
	Events []job.Event
}

// HandOver gives back a turn that has begun. No process of the turn's may be left. It keeps trying as SaveStep does.
func (c *Claim) HandOver(ctx context.Context, move Move) error {
	move.Step.Events = c.broker.addEvents(ctx, c.Job.UID, move.Step.Events, move.Events)
	if move.Cause == job.FellBack {
		return c.fallBack(ctx, move)
	}
	return c.updateRunning(ctx, func(t *txn, j *job.Job) error {
		t.setStep(j, move.Step)
		t.interrupt(j, move.Cause)
		if c := t.conversation(j.Conversation); c != nil && !move.Step.Closed {
			t.collectLostTurn(c) // the save that failed may have left blobs
		}
		t.goOn(j, move.NotBefore)
		return nil
	})
}

// Postpone gives back an interrupted turn that this worker cannot go on with now, to be offered again a little later.
func (c *Claim) Postpone(ctx context.Context) error {
	return c.updateRunning(ctx, func(t *txn, j *job.Job) error {
		j.Claims = 1 // no worker was lost
		j.FencingToken = ""
		t.goOn(j, t.now.Add(c.broker.offerTime()))
		return nil
	})
}

// Condemn records that the turn is being stopped for good, so that it does not go on if its worker is lost before it has ended.
func (c *Claim) Condemn(ctx context.Context, cause *job.Error) error {
	return c.updateRunning(ctx, func(t *txn, j *job.Job) error {
		t.stop(j, cause)
		return nil
	})
}

// addEvents returns parts with the events that they lack. A new part takes in the last ones unless they are over twice as long,
// so the list stays short and each event is written only a few times. If that fails, it returns parts as they were,
// and the next step tries again.
func (b *Broker) addEvents(ctx context.Context, owner string, parts []job.EventPart, events []job.Event) []job.EventPart {
	from := (&job.Step{Events: parts}).EventCount()
	if from >= len(events) {
		return parts
	}
	kept := parts
	for len(kept) > 0 && kept[len(kept)-1].Count <= 2*(len(events)-from) {
		from -= kept[len(kept)-1].Count
		kept = kept[:len(kept)-1]
	}
	lines, err := b.storeText(ctx, owner, job.EncodeEvents(events[from:]))
	if err != nil {
		return parts
	}
	return append(slices.Clone(kept), job.EventPart{Count: len(events) - from, Lines: lines})
}

func (t *txn) setStep(j *job.Job, step job.Step) {
	c := t.conversation(j.Conversation)
	if c != nil && step.Checkpoint != nil {
		step.Compacted = leavesPacksBehind(j, c, *step.Checkpoint)
	}
	j.Step = &step
}

// leavesPacksBehind reports whether the turn, up to the next checkpoint, has stored packs that this does not need.
func leavesPacksBehind(j *job.Job, c *job.Conversation, next job.Checkpoint) bool {
	if j.Step == nil || j.Step.Checkpoint == nil {
		return supersededBytes(c.Checkpoint.Chains(), next.Chains()) > 0
	}
	last := j.Step.Checkpoint
	return j.Step.Compacted || last.Unsaved || supersededBytes(last.Chains(), next.Chains()) > 0
}

// interrupt takes a turn that has begun from its worker.
func (t *txn) interrupt(j *job.Job, cause job.Interruption) {
	j.FencingToken = ""
	j.Claims = 1
	j.Resumption.Cause = cause
	if j.Step == nil {
		j.Step = &job.Step{}
	}
	if cause == job.Crashed {
		j.Resumption.Crashes++
		j.Resumption.KeptEvents = j.Step.EventCount()
	}
}

// goOn offers an interrupted turn to the workers, now or at that time, unless it has been asked to stop.
// One that waits for an answer goes on when that comes, or when the time for it is up.
func (t *txn) goOn(j *job.Job, notBefore time.Time) {
	if open := j.Inbox.Open; open != nil && !t.expireInput(j) {
		notBefore = open.ExpiresAt
	}
	switch {
	case j.Stop != nil:
		t.fail(j, j.Stop)
	case notBefore.After(t.now):
		j.State = job.Deferred
		j.Worker = ""
		j.WorkerName = ""
		j.Due = notBefore
	default:
		t.dispatch(j)
	}
}

// takeBackTurn is takeBack for a running turn, whose worker may have done anything since its last step.
func (t *txn) takeBackTurn(j *job.Job) {
	wasResumable := j.Resumable
	t.interrupt(j, job.Crashed)
	if c := t.conversation(j.Conversation); c != nil {
		t.collectLostTurn(c)
		c.Checkpoint.Revision = job.NewToken() // the worker's copy now holds more than the checkpoint
	}
	switch {
	case j.Stop != nil:
		t.fail(j, j.Stop)
	case !wasResumable:
		t.fail(j, job.Errorf(job.WorkerLost,
			"the worker vanished during this turn, which is not run again; the conversation goes on from the turn before"))
	case !j.Request.OutlivesWorker():
		t.fail(j, job.Errorf(job.WorkerLost, "the worker vanished during this turn; "+workIsKept))
	case j.Resumption.Crashes >= maxCrashes:
		t.fail(j, job.Errorf(job.WorkerLost,
			"%d workers vanished during this turn: see their logs and memory limits; "+workIsKept, j.Resumption.Crashes))
	default:
		t.goOn(j, time.Time{})
	}
}

// keepLastStep adds what a turn had saved to the result with which it ends, and to its conversation.
// It is for an interrupted turn that no worker has gone on with.
func (t *txn) keepLastStep(j *job.Job, result job.Result) job.Result {
	step := j.Step
	result.EventParts = step.EventTexts()
	result.Usage = step.Usage
	result.Notes = slices.Concat(step.Notes, result.Notes)
	c := t.conversation(j.Conversation)
	if c == nil {
		return result
	}

	isUserDir := c.Workspace.Directory != ""
	if step.Checkpoint != nil && holdsBases(j, c, *step.Checkpoint) {
		kept := *step.Checkpoint
		if !step.Closed {
			kept.Revision = job.NewToken() // the worker's copy may hold more
		}
		t.setCheckpointAfter(j, c, kept)
		result.Changes = step.Changes
		result.Directory = c.Workspace.Directory
		result.Origin = c.Workspace.Origin
	}
	if calls := step.DescribeCalls(!isUserDir && !step.Closed); calls != "" {
		c.Checkpoint.Notice = strings.TrimSpace(c.Checkpoint.Notice + " Your last turn was interrupted, and not by the user. " + calls)
	}
	hasUnseenWork := isUserDir && !step.Closed && !step.Gated
	if hasUnseenWork && c.Checkpoint.History.UnreportedWork == nil {
		c.Checkpoint.History.UnreportedWork = &job.LostWork{}
	}
	return result
}

// setCheckpointAfter is setCheckpoint at the end of a job, whose steps may have left packs behind too.
func (t *txn) setCheckpointAfter(j *job.Job, c *job.Conversation, next job.Checkpoint) {
	if c.OneShot {
		return // it is deleted with its job
	}
	if j.Step != nil && j.Step.Checkpoint != nil && leavesPacksBehind(j, c, next) {
		c.Compactions = append(slices.Clone(c.Compactions), c.Turns)
		t.collectAt(t.now, c)
	}
	t.setCheckpoint(c, next)
}

// dropStep is called as a job ends. A one-shot job's steps lie in a conversation that ends with it.
func (t *txn) dropStep(j *job.Job, c *job.Conversation) {
	switch {
	case j.Step == nil || c == nil:
	case c.OneShot:
		// The second visit is for what a worker that has lost the job may still be writing.
		t.collectKeys = append(t.collectKeys, collectKey(t.now, c.UID), collectKey(t.now.Add(trashGrace), c.UID))
	case j.Step.Checkpoint != nil && leavesPacksBehind(j, c, c.Checkpoint):
		t.collectAt(t.now, c) // the turn may have ended without a checkpoint
	}
	j.Step = nil
}

// waitDeadline returns when a job that has no worker is given up.
func (b *Broker) waitDeadline(j *job.Job) time.Time {
	if !j.HasBegun() {
		return j.AcceptedAt.Add(b.options.QueueTime)
	}
	waits := j.Inbox.Waited
	if open := j.Inbox.Open; open != nil {
		waits += open.ExpiresAt.Sub(open.AskedAt)
	}
	return j.StartedAt.Add(j.Request.Timeout + b.options.PauseTime + waits)
}

func (b *Broker) waitedTooLong(j *job.Job) *job.Error {
	if j.HasBegun() {
		return job.Errorf(job.WorkerLost,
			"the turn was interrupted, and no worker went on with it within %v (SHIM_PAUSE_S); "+workIsKept, b.options.PauseTime)
	}
	return job.Errorf(job.Busy, "the job waited %v without starting (SHIM_QUEUE_S): send it again, or add workers", b.options.QueueTime)
}
