package broker

import (
	"context"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
)

// The outbox holds errands, which are written in the commit that calls for them. errands.go has them done.

// maxReceivers is how many receivers one job may have.
const maxReceivers = 5

var errTooManyReceivers = job.Errorf(job.QuotaExceeded, "a task may have %d push notifications: delete one", maxReceivers)

func errandIndexes(errand *job.Errand) []string {
	if errand == nil {
		return nil
	}
	return []string{errandQueuePrefix(errand.Queue) + oldestFirst(errand.Due) + errand.ID}
}

func errandQueuePrefix(queue job.Queue) string { return errandDuePrefix + string(queue) + "/" }

// errand returns one for editing, or nil.
func (t *txn) errand(id string) *job.Errand { return load(t, t.errands, errandPrefix+id).after }

// setErrand creates or replaces an errand, or deletes it if that is nil.
func (t *txn) setErrand(id string, errand *job.Errand) {
	load(t, t.errands, errandPrefix+id).after = errand
}

// sendErrands makes the edits that follow from each job that has ended, or has begun to wait.
func (t *txn) sendErrands() {
	for _, e := range t.jobs {
		if isEnding(e) && e.after.Wakes != "" {
			t.wakeErrand(e.after.Wakes)
		}
		if isEnding(e) || isAsking(e) {
			t.postNews(e.after)
		}
	}
}

// isAsking reports whether the edit opens an input.
func isAsking(e *edit[job.Job]) bool {
	if e.before == nil || e.after == nil || e.after.Awaits() == nil {
		return false
	}
	return e.before.Inbox.Open == nil || e.before.Inbox.Open.ID != e.after.Inbox.Open.ID
}

func (t *txn) wakeErrand(id string) {
	switch errand := t.errand(id); {
	case errand == nil:
	case errand.Token != "":
		errand.Woken = true
	default:
		errand.Due = t.now
	}
}

func (t *txn) postNews(j *job.Job) {
	receivers := j.Receivers
	if j.Request.NotifyURL != "" {
		receivers = append(slices.Clone(receivers), job.Receiver{URL: j.Request.NotifyURL})
	}
	for _, receiver := range receivers {
		id := job.NewToken()
		t.setErrand(id, &job.Errand{ID: id, Queue: job.PostQueue, Due: t.now, Post: &job.Post{To: receiver, Job: withoutTexts(*j)}})
	}
}

// withoutTexts leaves out all that is large, and each reference to a blob, since an errand holds none.
func withoutTexts(j job.Job) job.Job {
	j.Request.Prompt = nil
	j.Request.Schema = ""
	j.Replacement = nil
	j.Receivers = nil
	j.Step = nil
	j.Inbox.Messages = nil
	j.Result.Output = job.Text{}
	j.Result.Events = job.Text{}
	j.Result.EventParts = nil
	j.Request.Apply = nil
	if changes := j.Result.Changes; changes != nil {
		j.Result.Changes = &job.Changes{Files: changes.Files}
	}
	return j
}

// SetReceiver adds a receiver to a job, in place of any with that ID. With no URL, it only removes that.
func (b *Broker) SetReceiver(ctx context.Context, jobID string, receiver job.Receiver) error {
	return b.update(ctx, func(t *txn) error {
		j := t.job(jobID)
		if j == nil {
			return ErrNotFound
		}
		j.Receivers = slices.DeleteFunc(slices.Clone(j.Receivers), func(other job.Receiver) bool { return other.ID == receiver.ID })
		if receiver.URL == "" {
			return nil
		}
		if c := t.conversation(j.Conversation); c != nil && !j.State.Final() && t.isRunByFirstRelease(c) {
			return errRunByFirstRelease
		}
		if len(j.Receivers) >= maxReceivers {
			return errTooManyReceivers
		}
		j.Receivers = append(j.Receivers, receiver)
		return nil
	})
}
