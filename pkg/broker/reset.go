package broker

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// A deleted context's bytes are deleted at once, and again after this long, in case the first
// attempt failed or a worker that had lost its lease was still writing.
const trashGrace = 10 * time.Minute

const resetDetail = "the context was reset"

// Reset stops a context's jobs, waits until they have ended, and deletes the context with all
// that is stored for it. It reports whether there was one.
func (b *Broker) Reset(ctx context.Context, address job.Address) (bool, error) {
	var uid string
	for {
		var running string
		err := b.update(ctx, func(t *txn) error {
			running = ""
			c := t.context(address)
			if c == nil || uid != "" && c.UID != uid {
				return nil
			}
			uid = c.UID
			running = t.stopAll(c)
			if running == "" {
				t.setContext(address, nil)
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
	if err := b.purge(ctx, uid); err != nil {
		slog.WarnContext(ctx, "a reset context's bytes will be deleted later", "error", err)
	}
	return true, nil
}

// Kill asks for a job to end with that cause, and returns it as it is then. One that a worker
// holds has yet to end.
func (b *Broker) Kill(ctx context.Context, id string, cause *job.Error) (j *job.Job, err error) {
	err = b.update(ctx, func(t *txn) error {
		if j = t.job(id); j == nil {
			return ErrNotFound
		}
		t.stop(j, cause)
		return nil
	})
	return j, err
}

// stopAll returns the ID of the job that a worker has yet to end, if there is one.
func (t *txn) stopAll(c *job.Context) (running string) {
	for _, id := range slices.Backward(c.Jobs) {
		if j := t.job(id); j != nil {
			t.stop(j, job.Errorf(job.Killed, resetDetail))
			if !j.State.Final() {
				running = id
			}
		}
	}
	return running
}

// TranscriptOwner names the owner of the packs that hold a context's transcript.
func TranscriptOwner(contextUID string) string { return contextUID + "-transcript" }

// WorkspaceOwner names the owner of the packs that hold a context's private workspace.
func WorkspaceOwner(contextUID string) string { return contextUID + "-workspace" }

// purge deletes the packs and the jobs of a context that is gone. It may be repeated.
func (b *Broker) purge(ctx context.Context, uid string) error {
	if err := errors.Join(b.bus.DeleteBlobs(ctx, TranscriptOwner(uid)), b.bus.DeleteBlobs(ctx, WorkspaceOwner(uid))); err != nil {
		return err
	}
	prefix := turnsPrefix + uid + "/"
	return b.eachKey(ctx, prefix, store.End(prefix), func(key string) error {
		return b.update(ctx, func(t *txn) error {
			j := t.job(lastPart(key))
			if j == nil {
				return nil
			}
			if j.State == job.Failed && (j.Stop != nil || j.BegunAt.IsZero()) {
				// Its caller may yet ask how it ended, so the outcome stays without the texts.
				err := b.deleteTexts(ctx, j)
				j.Request.Prompt, j.Request.Preview = job.Text{}, ""
				j.Result = job.Result{Error: j.Result.Error, Model: j.Result.Model, Usage: j.Result.Usage}
				return err
			}
			return t.deleteJob(j)
		})
	})
}

// deleteJob deletes the texts first, so that a crash in between leaves nothing unaccounted for.
func (t *txn) deleteJob(j *job.Job) error {
	t.unlink(j)
	t.setJob(j.ID, nil)
	return t.broker.deleteTexts(t.ctx, j)
}
