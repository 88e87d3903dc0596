package broker

import (
	"context"
	"errors"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
)

// Reset stops a context's jobs, waits until they have ended, and deletes the context with all
// that is stored for it. It reports whether there was one.
func (b *Broker) Reset(ctx context.Context, address job.Address) (bool, error) {
	var uid string
	for {
		var running string
		err := b.update(ctx, func(t *txn) error {
			running = ""
			c := t.conversation(address)
			if c == nil || uid != "" && c.UID != uid {
				return nil
			}
			uid = c.UID
			running = t.stopAll(c.Jobs, job.Errorf(job.Killed, "the context was reset"))
			if running == "" {
				t.setConversation(address, nil)
			}
			return nil
		})
		if err != nil || uid == "" {
			return false, err
		}
		if running == "" {
			break
		}
		if _, err := b.Wait(ctx, running); err != nil && !errors.Is(err, ErrNotFound) {
			return false, err
		}
	}
	b.purgeNow(ctx, uid)
	return true, nil
}

// Kill asks for a job to end with that cause, and returns it as it is then. One that a worker
// holds has yet to end.
func (b *Broker) Kill(ctx context.Context, id string, cause *job.Error) (j *job.Job, err error) {
	err = b.update(ctx, func(t *txn) error {
		j = t.job(id)
		if j == nil {
			return ErrNotFound
		}
		t.stop(j, cause)
		return nil
	})
	return j, err
}

// stopAll returns the ID of the job that a worker has yet to end, if there is one.
func (t *txn) stopAll(ids []string, cause *job.Error) (running string) {
	for _, id := range slices.Backward(ids) {
		if j := t.job(id); j != nil {
			t.stop(j, cause)
			if !j.State.Final() {
				running = id
			}
		}
	}
	return running
}
