package broker

import (
	"context"
	"errors"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
)

// Kill asks for a job to end with that cause, and returns the job as it is then. If a worker holds it, it has not ended yet.
func (b *Broker) Kill(ctx context.Context, id string, cause *job.Error) (*job.Job, error) {
	var j *job.Job
	err := b.update(ctx, func(t *txn) error {
		j = t.job(id)
		if j == nil {
			return ErrNotFound
		}
		t.stop(j, cause)
		return nil
	})
	return j, err
}

// Reset stops a conversation's jobs, waits until they have ended, and deletes the conversation with all that only it holds.
// It reports whether there was one.
func (b *Broker) Reset(ctx context.Context, address job.Address) (bool, error) {
	// uid is fixed by the first read, so that a new conversation under the same address is left alone.
	var uid string
	var held []string
	for {
		var runningJob string
		err := b.update(ctx, func(t *txn) error {
			runningJob = ""
			c := t.conversation(address)
			if c == nil || (uid != "" && c.UID != uid) {
				return nil
			}
			uid = c.UID
			held = heldBy(c)
			runningJob = t.stopAll(c.Jobs, job.Errorf(job.Killed, "the context was reset"))
			if runningJob == "" {
				t.setConversation(address, nil)
			}
			return nil
		})
		if err != nil || uid == "" {
			return false, err
		}
		if runningJob == "" {
			// What only this conversation held goes too, so that its caller has room again when the call returns.
			b.collectNow(ctx, append(held, uid)...)
			return true, nil
		}
		if _, err := b.Wait(ctx, runningJob); err != nil && !errors.Is(err, ErrNotFound) {
			return false, err
		}
	}
}

// stopAll stops the last job first, so that none moves up. It returns the ID of the job that a worker has yet to end, or "".
func (t *txn) stopAll(ids []string, cause *job.Error) string {
	var runningJob string
	for _, id := range slices.Backward(ids) {
		j := t.job(id)
		if j == nil {
			continue
		}
		t.stop(j, cause)
		if !j.State.Final() {
			runningJob = id
		}
	}
	return runningJob
}
