package worker

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/services/worker/panics"
)

type intakeConfig struct {
	// slots is how many jobs may run at once.
	slots int
	// execute runs a job. It is called in a goroutine of its own, once the job has a slot.
	execute func(context.Context, bus.Work, slot)
	// hasQueued reports whether work is waiting in the agent's queue.
	hasQueued func(context.Context) bool
	// isAble reports whether the worker can take turns now.
	isAble func() bool
}

// slot is a running job's place in the intake. Each of its functions may be called again.
type slot struct {
	// stopRequested gets a value when the job may have been asked to stop. Only the store can confirm that.
	stopRequested <-chan struct{}
	// mail gets a value when the job may have a new message.
	mail chan struct{}
	// free makes room for an offer before execute returns.
	free func()
	// handOn also makes room for the work that waits. It follows the job's commit, so that the choice among that work
	// no longer counts this job, and knows of its conversation's next.
	handOn func()
	// giveUp frees the slot of a job that has to wait after all. It keeps the job if that is pinned.
	giveUp func()
}

// takenJob is a job that has a slot.
type takenJob struct {
	caller        string
	stopRequested chan struct{}
	mail          chan struct{}
}

// intake decides which jobs a worker takes, and bounds how many run at once. It is safe for concurrent use.
type intake struct {
	config intakeConfig
	tasks  sync.WaitGroup
	// caughtUp says that the queue was seen empty, and that there has been room for its work ever since.
	caughtUp atomic.Bool

	mu sync.Mutex
	// taken has the jobs that have slots, by their IDs.
	taken map[string]takenJob
	// committing counts the slots that are free but not yet handed on.
	committing int
	// pinned is the work that waits for this worker alone, oldest first.
	pinned []bus.Work
	closed bool
	// changed is closed and replaced when there may be new room or new waiting work.
	changed chan struct{}
}

func newIntake(config intakeConfig) *intake {
	return &intake{config: config, taken: map[string]takenJob{}, changed: make(chan struct{})}
}

// takeOffer is take for work that comes straight from a broker. Such work must not get ahead of any that waits.
// No other worker can run pinned work, so that is accepted in any case, and waits here if it must.
func (in *intake) takeOffer(ctx context.Context, work bus.Work) bool {
	isAble := in.config.isAble()
	if !isAble {
		in.caughtUp.Store(false)
	}
	if (isAble || work.Pinned) && !in.hasWaitingWork(ctx) && in.take(ctx, work) {
		return true
	}
	return in.leaveWaiting(work)
}

func (in *intake) hasWaitingWork(ctx context.Context) bool {
	if _, found := in.nextPinned(); found {
		return true
	}
	if in.caughtUp.Load() {
		return false
	}
	hasQueued := in.config.hasQueued(ctx)
	in.caughtUp.Store(!hasQueued)
	return hasQueued
}

// leaveWaiting notes that a job has to wait, and reports whether it will do so here.
func (in *intake) leaveWaiting(work bus.Work) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.caughtUp.Store(false)
	in.announceChange()
	if in.closed || !work.Pinned {
		return false
	}
	_, isTaken := in.taken[work.JobID]
	if !isTaken && !slices.ContainsFunc(in.pinned, isFor(work.JobID)) {
		in.pinned = append(in.pinned, work)
	}
	return true
}

func isFor(jobID string) func(bus.Work) bool {
	return func(work bus.Work) bool { return work.JobID == jobID }
}

// take starts a job under ctx if there is a slot for it, and reports whether it did. It never blocks.
func (in *intake) take(ctx context.Context, work bus.Work) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closed {
		return false
	}
	if _, isTaken := in.taken[work.JobID]; isTaken {
		return true // The same job was offered again.
	}
	// From now on, refused work goes to the queue, and no offer may get ahead of it.
	if len(in.taken)+1 >= in.config.slots {
		in.caughtUp.Store(false)
	}
	if len(in.taken) == in.config.slots {
		return false
	}
	in.pinned = slices.DeleteFunc(in.pinned, isFor(work.JobID))
	taken := takenJob{caller: work.Conversation.Caller, stopRequested: make(chan struct{}, 1), mail: make(chan struct{}, 1)}
	in.taken[work.JobID] = taken
	in.tasks.Go(func() { in.executeInSlot(ctx, work, taken) })
	return true
}

func (in *intake) executeInSlot(ctx context.Context, work bus.Work, taken takenJob) {
	free := sync.OnceFunc(func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		delete(in.taken, work.JobID)
		in.committing++
	})
	handOn := sync.OnceFunc(func() {
		free()
		in.mu.Lock()
		defer in.mu.Unlock()
		in.committing--
		in.announceChange()
	})
	defer handOn()
	giveUp := func() {
		free()
		in.leaveWaiting(work)
	}
	// After a panic, the job's lease runs out and the sweeper ends it.
	_ = panics.Catch(func() error {
		in.config.execute(ctx, work, slot{stopRequested: taken.stopRequested, mail: taken.mail, free: free, handOn: handOn, giveUp: giveUp})
		return nil
	})
}

// announceChange must be called with mu held.
func (in *intake) announceChange() {
	close(in.changed)
	in.changed = make(chan struct{})
}

// nextChange returns a channel that is closed when there may be new room or new waiting work.
func (in *intake) nextChange() <-chan struct{} {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.changed
}

// nextPinned returns the pinned work that has waited longest.
func (in *intake) nextPinned() (work bus.Work, found bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.pinned) == 0 {
		return bus.Work{}, false
	}
	return in.pinned[0], true
}

// dropPinned forgets pinned work that no longer waits.
func (in *intake) dropPinned(jobID string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.pinned = slices.DeleteFunc(in.pinned, isFor(jobID))
}

// callers returns the caller of each job that has a slot, by the job's ID.
func (in *intake) callers() map[string]string {
	in.mu.Lock()
	defer in.mu.Unlock()
	callers := make(map[string]string, len(in.taken))
	for jobID, taken := range in.taken {
		callers[jobID] = taken.caller
	}
	return callers
}

// requestStop tells a job that it may have been asked to stop. It does nothing if the job is not here.
func (in *intake) requestStop(jobID string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if taken, isTaken := in.taken[jobID]; isTaken {
		signal(taken.stopRequested)
	}
}

// announceMail tells a job that it may have a new message. It does nothing if the job is not here.
func (in *intake) announceMail(jobID string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if taken, isTaken := in.taken[jobID]; isTaken {
		signal(taken.mail)
	}
}

// goUnlessClosed runs a task that needs no slot. The drain waits for it.
func (in *intake) goUnlessClosed(task func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.closed {
		in.tasks.Go(task)
	}
}

// running returns how many jobs have a slot.
func (in *intake) running() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.taken)
}

// hasRoom reports whether there is a slot for work that waits.
func (in *intake) hasRoom() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.taken)+in.committing < in.config.slots
}

// waitForRoom blocks until there is a slot for work that waits, or until ctx ends.
func (in *intake) waitForRoom(ctx context.Context) {
	for {
		changed := in.nextChange()
		if in.hasRoom() {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// close makes the intake refuse all work, and gives up the jobs that are still waiting for a slot.
func (in *intake) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
	in.pinned = nil
}

func (in *intake) isClosed() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.closed
}

// drain is called after close, and waits for all jobs to end. It calls stopJobs if that takes longer than limit, or hurry ends.
func (in *intake) drain(hurry context.Context, limit time.Duration, stopJobs func()) {
	waiting, cancel := context.WithTimeout(hurry, limit)
	defer cancel()
	disarm := context.AfterFunc(waiting, stopJobs)
	defer disarm()
	in.tasks.Wait()
}

// signal wakes whoever waits on a channel with a buffer of one. It never blocks.
func signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
