package steps

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/panics"
)

const (
	// maxResultWait bounds the wait for a result to show in the transcript. Claude Code takes up to 100 ms to write one.
	maxResultWait = 2 * time.Second
	// maxEventWait bounds the wait for the CLI's events to catch up with its requests.
	maxEventWait = 100 * time.Millisecond
	// ungatedDelay puts off a save without a gate, since a turn that ends this soon saves everything anyway.
	ungatedDelay = 50 * time.Millisecond
	pollInterval = 5 * time.Millisecond
)

// save is the saving of one step.
type save struct {
	// hasBegun is guarded by the keeper's lock. A step that ends before then joins this save, which is fixed from then on.
	hasBegun bool
	// requestSent says that the gate has let the step's request through, so that the turn is not to move before the next.
	requestSent bool
	// isAtRest says that the CLI has ended its reply, and has written all of it down.
	isAtRest bool
	// done is closed when the step is stored, or has been given up.
	done chan struct{}

	mark           mark
	withTranscript bool
}

// askToSave must be called with mu held.
func (k *Keeper) askToSave() {
	if k.save == nil || k.save.hasBegun {
		k.save = &save{done: make(chan struct{})}
	}
	signal(k.wakeSaver)
}

// SaveAtRest stores a turn whose CLI has ended a reply and waits for the next message. It returns early if the turn is stopped.
func (k *Keeper) SaveAtRest() {
	k.locate(k.working)
	k.mu.Lock()
	k.hasRested = true
	k.callLog.answer(func(*entry) bool { return true })
	k.askToSave()
	s := k.save
	s.isAtRest = true
	k.mu.Unlock()
	select {
	case <-s.done:
	case <-k.working.Done():
	}
}

// SaveEvents stores the events and the calls so far, for a turn whose CLI waits in the middle of a step.
func (k *Keeper) SaveEvents() {
	_ = k.awaitSave(k.working) // Both fail only once the turn is over.
	k.locate(k.working)
	_ = k.commit(k.working, true)
}

// goSafely runs a task that End waits for. A panic ends the turn, and not the worker.
func (k *Keeper) goSafely(task func()) {
	k.tasks.Go(func() {
		err := panics.Catch(func() error {
			task()
			return nil
		})
		if err != nil {
			k.config.Stop(job.AsError(err, job.WorkerLost))
		}
	})
}

// keepSaving makes the saves that are asked for. Without a gate, it also stores each call as soon as it can.
func (k *Keeper) keepSaving(saving context.Context) {
	for {
		select {
		case <-k.working.Done():
			return
		case <-k.wakeSaver:
		}
		if !k.isGated() {
			k.locate(k.working)
			_ = k.commit(k.working, false) // It fails only once the turn is over.
		}
		if s := k.takeSave(); s != nil {
			k.saveStep(saving, s)
			k.held.Store(0)
			close(s.done)
		}
	}
}

func (k *Keeper) takeSave() *save {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.save == nil || k.save.hasBegun {
		return nil
	}
	k.save.hasBegun = true
	k.save.mark = k.callLog.mark(k.openResponses > 1) // One response is that to the request which ended the step.
	return k.save
}

// saveStep stores a step, or moves the turn if it is time to. After a failure, the next step stores both.
func (k *Keeper) saveStep(saving context.Context, s *save) {
	s.withTranscript = s.isAtRest || k.awaitStep(s)
	if k.working.Err() != nil {
		return
	}

	if err := k.store(saving, s); err != nil && k.working.Err() == nil {
		slog.WarnContext(saving, "a step of a turn was not saved", "error", err)
	}
	_ = k.commit(k.working, true) // It fails only once the turn is over.
}

// awaitStep waits for the CLI to write a step down, and reports whether it has. It then moves the turn if it is time to.
func (k *Keeper) awaitStep(s *save) bool {
	if !k.isGated() && k.dueMove() == nil && !k.sleep(ungatedDelay) {
		return false
	}
	isWritten := k.awaitResults(s.mark.ended)
	if s.mark.settled {
		k.await(maxEventWait, func() bool { return k.countCommands() == 0 })
	}
	if move := k.dueMove(); move != nil && s.mark.settled && !s.requestSent {
		k.MoveIfIdle(move)
	}
	return isWritten
}

// store saves the files, and brings the step and the call log in memory up to date.
func (k *Keeper) store(ctx context.Context, s *save) error {
	k.mu.Lock()
	step := k.step
	callsBefore := k.callCount
	background := k.unlistedCommands()
	wasBusy := len(k.commands)+len(k.callLog.in(running)) > 0
	k.mu.Unlock()

	saved, err := k.config.Turn.Save(ctx, step, s.withTranscript)
	start, head := k.config.Turn.Locate(ctx)

	k.mu.Lock()
	defer k.mu.Unlock()
	if wasBusy || k.callCount != callsBefore {
		k.config.Turn.MarkUnsaved()
		if err == nil {
			saved.Checkpoint.Tree = "" // git may have seen other files than those that are stored.
		}
	}
	if err != nil {
		return err
	}
	k.step.Checkpoint = saved.Checkpoint
	k.step.HasPrompt = saved.HasPrompt
	k.step.Changes = saved.Changes
	k.step.Start = start
	k.step.Head = head
	k.background = background
	k.callLog.cover(s.mark, s.withTranscript)
	return nil
}

// locate sets the step's Start and Head, once. It comes before the first call is stored, and so before any save.
func (k *Keeper) locate(ctx context.Context) {
	k.located.Do(func() {
		start, head := k.config.Turn.Locate(ctx)
		k.mu.Lock()
		defer k.mu.Unlock()
		k.step.Start = start
		k.step.Head = head
	})
}

// commit writes the step to the store, and waits for as long as that is out of reach. It stops a turn that has been taken away.
func (k *Keeper) commit(ctx context.Context, withEvents bool) error {
	k.committing.Lock()
	defer k.committing.Unlock()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	step, events := k.current()
	if !withEvents {
		events = nil // They may need a blob, which a waiting call has no time for.
	}
	stored, err := k.config.Claim.SaveStep(ctx, step, events)
	if err != nil && ctx.Err() == nil {
		k.config.Stop(job.AsError(err, job.WorkerLost))
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.step.Events = stored.Events
	return err
}

// awaitResults reports whether the transcript has the results of the calls that have just ended, or gets them in time.
func (k *Keeper) awaitResults(ended []*entry) bool {
	if k.config.IsResult == nil {
		return false
	}
	return k.await(maxResultWait, func() bool {
		k.config.Turn.ReadTranscript(k.noteResult)
		k.mu.Lock()
		defer k.mu.Unlock()
		return !slices.ContainsFunc(ended, func(e *entry) bool { return e.phase == answered && !e.written && !e.orphaned })
	})
}

func (k *Keeper) noteResult(line []byte) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, e := range k.callLog.entries {
		if e.phase != past && !e.written {
			e.written = k.config.IsResult(line, e.id)
		}
	}
}

func (k *Keeper) countCommands() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.commands)
}

// await reports whether a condition comes to hold within that time, and before the turn ends.
func (k *Keeper) await(limit time.Duration, holds func() bool) bool {
	for range limit / pollInterval { // Unlike a deadline, a count outlasts a freeze.
		if holds() {
			return true
		}
		if !k.sleep(pollInterval) {
			return false
		}
	}
	return false
}

// sleep reports false if the turn has ended first.
func (k *Keeper) sleep(duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-k.working.Done():
		return false
	}
}
