package worker

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentshim/agentshim/pkg/bus"
)

// intake counts the turns that a worker has taken on.
type intake struct {
	// slots holds one token for each running turn.
	slots chan struct{}
	// freed wakes the puller when a turn has ended.
	freed   chan struct{}
	closing chan struct{}
	tasks   sync.WaitGroup
	// caughtUp says that the queue was seen empty, and that there has been room for its work since.
	caughtUp atomic.Bool

	mu sync.Mutex
	// pokes has a channel for each job in hand, which makes its turn read the job again.
	pokes map[string]chan struct{}
	// lastChange is when a turn last began or ended.
	lastChange time.Time
}

func (in *intake) init(turns int) {
	in.slots = make(chan struct{}, turns)
	in.freed = make(chan struct{}, 1)
	in.closing = make(chan struct{})
	in.pokes = map[string]chan struct{}{}
}

func (in *intake) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	close(in.closing)
}

func (in *intake) wait() { in.tasks.Wait() }

func (in *intake) isClosing() bool {
	select {
	case <-in.closing:
		return true
	default:
		return false
	}
}

func (in *intake) trySlot() bool {
	select {
	case in.slots <- struct{}{}:
		return true
	default:
		return false
	}
}

func (in *intake) waitForSlot() bool {
	select {
	case in.slots <- struct{}{}:
		return true
	case <-in.closing:
		return false
	}
}

// quietFor returns how long ago a turn last began or ended.
func (in *intake) quietFor() time.Duration {
	in.mu.Lock()
	defer in.mu.Unlock()
	return time.Since(in.lastChange)
}

// forget is called before a job's outcome is committed, so that the context's next job, which
// that commit sends here, finds room.
func (in *intake) forget(jobID string, hadSlot bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.pokes, jobID)
	in.lastChange = time.Now()
	if hadSlot {
		<-in.slots
		signal(in.freed)
	}
}

// signal wakes whoever waits on a channel with a buffer of one, and never blocks.
func signal(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

// take starts on work if there is room for it, and never blocks.
func (w *Worker) take(work bus.Work) bool {
	in := &w.intake
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.isClosing() {
		return false
	}
	if in.pokes[work.JobID] != nil {
		return true // the same job was offered again
	}
	hasSlot := in.trySlot()
	if len(in.slots) == cap(in.slots) {
		in.caughtUp.Store(false)
	}
	if !hasSlot && !work.Pinned {
		return false
	}
	poke := make(chan struct{}, 1)
	in.pokes[work.JobID] = poke
	in.lastChange = time.Now()
	in.tasks.Go(func() {
		hasSlot = hasSlot || in.waitForSlot()
		makeRoom := sync.OnceFunc(func() { in.forget(work.JobID, hasSlot) })
		defer makeRoom()
		if hasSlot {
			// After a panic, the job's lease runs out, and the sweeper ends it.
			_ = recovered(func() error {
				w.runJob(work, poke, makeRoom)
				return nil
			})
		}
	})
	return true
}

// takeOffer is take for work that has not been in the queue, and must not get ahead of what is there.
func (w *Worker) takeOffer(work bus.Work) bool {
	if !work.Pinned && w.isFull() {
		w.intake.caughtUp.Store(false)
		return false
	}
	if !work.Pinned && !w.intake.caughtUp.Load() {
		if w.Bus.HasQueued(w.turns, w.about.Name) {
			return false
		}
		w.intake.caughtUp.Store(true)
	}
	return w.take(work)
}

func (w *Worker) onNotice(notice bus.Notice) bool {
	if notice.Work != nil {
		return w.takeOffer(*notice.Work)
	}
	in := &w.intake
	in.mu.Lock()
	defer in.mu.Unlock()
	signal(in.pokes[notice.Stop])
	if notice.Drop != "" && !in.isClosing() {
		in.tasks.Go(func() { w.dropFolder(w.turns, notice.Drop) })
	}
	return true
}

// pullWork takes work from the agent's queue whenever there is room.
func (w *Worker) pullWork(ctx context.Context) {
	var queue *bus.Queue
	var full fullDisk
	for failing := false; ctx.Err() == nil; {
		if len(w.intake.slots) == cap(w.intake.slots) {
			select {
			case <-w.intake.freed:
			case <-ctx.Done():
			}
			continue
		}
		var err error
		if queue == nil {
			queue, err = w.Bus.Queue(ctx, w.about.Name)
		}
		if err == nil && full.holdsOff(ctx, w) {
			continue
		}
		if err == nil {
			err = queue.Next(ctx, func(work bus.Work) bool { return full.admits(ctx, w) && w.take(work) })
		}
		if err != nil && ctx.Err() == nil {
			if !failing {
				slog.WarnContext(ctx, "cannot take work; trying on", "agent", w.about.Name, "error", err)
			}
			queue = nil
			time.Sleep(250 * time.Millisecond)
		}
		failing = err != nil
	}
}
