package worker

import (
	"context"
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
	hasQueued  func(context.Context) bool
	diskIsFull func() bool
}

// slot is a running job's place in the intake.
type slot struct {
	// stopRequested gets a value when the job may have been asked to stop. Only the store can confirm that.
	stopRequested <-chan struct{}
	// free makes room for another job before execute returns. It may be called again.
	free func()
}

// intake decides which jobs a worker takes, and bounds how many run at once. It is safe for concurrent use.
type intake struct {
	config intakeConfig
	// slots holds a token for each running job, and freed gets a value when one is taken out.
	slots chan struct{}
	freed chan struct{}
	// closed is closed when the intake takes no more.
	closed chan struct{}
	tasks  sync.WaitGroup
	// caughtUp says that the queue was seen empty, and that there has been room for its work ever since.
	caughtUp atomic.Bool

	mu sync.Mutex
	// stopRequests has the channel of each job that has been taken, by the job's ID.
	stopRequests map[string]chan struct{}
}

func newIntake(config intakeConfig) *intake {
	return &intake{
		config:       config,
		slots:        make(chan struct{}, config.slots),
		freed:        make(chan struct{}, 1),
		closed:       make(chan struct{}),
		stopRequests: map[string]chan struct{}{},
	}
}

// takeOffer is take for work that comes straight from a broker. Such work must not get ahead of what waits in the queue,
// unless it is pinned to this worker.
func (in *intake) takeOffer(ctx context.Context, work bus.Work) bool {
	if work.Pinned {
		return in.take(ctx, work)
	}
	if in.config.diskIsFull() {
		in.caughtUp.Store(false)
		return false
	}
	if !in.caughtUp.Load() {
		if in.config.hasQueued(ctx) {
			return false
		}
		in.caughtUp.Store(true)
	}
	return in.take(ctx, work)
}

// take starts a job under ctx if there is a slot for it, and reports whether it did. It never blocks.
// No other worker can run pinned work, so that is taken in any case, and waits for its slot.
func (in *intake) take(ctx context.Context, work bus.Work) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.isClosed() {
		return false
	}
	if _, taken := in.stopRequests[work.JobID]; taken {
		return true // The same job was offered again.
	}
	hasSlot := in.trySlot()
	// A slot may have been freed since the try. The refused work still goes to the queue, and no offer may get ahead of it.
	if !hasSlot || in.isFull() {
		in.caughtUp.Store(false)
	}
	if !hasSlot && !work.Pinned {
		return false
	}
	stopRequested := make(chan struct{}, 1)
	in.stopRequests[work.JobID] = stopRequested
	in.tasks.Go(func() {
		if !hasSlot && !in.waitForSlot() {
			in.forget(work.JobID)
			return
		}
		in.executeInSlot(ctx, work, stopRequested)
	})
	return true
}

func (in *intake) executeInSlot(ctx context.Context, work bus.Work, stopRequested <-chan struct{}) {
	free := sync.OnceFunc(func() {
		in.forget(work.JobID)
		<-in.slots
		signal(in.freed)
	})
	defer free()
	// After a panic, the job's lease runs out and the sweeper ends it.
	_ = panics.Catch(func() error {
		in.config.execute(ctx, work, slot{stopRequested: stopRequested, free: free})
		return nil
	})
}

func (in *intake) trySlot() bool {
	select {
	case in.slots <- struct{}{}:
		return true
	default:
		return false
	}
}

// waitForSlot returns false if the intake is closed first.
func (in *intake) waitForSlot() bool {
	select {
	case in.slots <- struct{}{}:
		return true
	case <-in.closed:
		return false
	}
}

func (in *intake) forget(jobID string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.stopRequests, jobID)
}

// requestStop tells a job that it may have been asked to stop. It does nothing if the job is not here.
func (in *intake) requestStop(jobID string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if stopRequested, taken := in.stopRequests[jobID]; taken {
		signal(stopRequested)
	}
}

// goUnlessClosed runs a task that needs no slot. The drain waits for it.
func (in *intake) goUnlessClosed(task func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.isClosed() {
		in.tasks.Go(task)
	}
}

// running returns how many jobs have a slot.
func (in *intake) running() int { return len(in.slots) }

func (in *intake) isFull() bool { return in.running() == in.config.slots }

// waitForRoom blocks while every slot is taken, or until ctx ends. Only one goroutine may call it.
func (in *intake) waitForRoom(ctx context.Context) {
	for in.isFull() && ctx.Err() == nil {
		select {
		case <-in.freed:
		case <-ctx.Done():
		}
	}
}

// close makes the intake refuse all work, and gives up the jobs that are still waiting for a slot.
func (in *intake) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	close(in.closed)
}

func (in *intake) isClosed() bool {
	select {
	case <-in.closed:
		return true
	default:
		return false
	}
}

// drain is called after close, and waits for all jobs to end. It calls stopJobs if that takes longer than limit, or hurry ends.
func (in *intake) drain(hurry context.Context, limit time.Duration, stopJobs func()) {
	patience, cancel := context.WithTimeout(hurry, limit)
	defer cancel()
	disarm := context.AfterFunc(patience, stopJobs)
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
