package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
)

// A best_of is a job without a worker. Its attempts are ordinary turns, each of which wakes its errand when it ends.

func bestOfErrand(j *job.Job) string { return "best-of-" + j.UID }

// SubmitBestOf is Submit for a job and its attempts, which are accepted together or not at all.
func (b *Broker) SubmitBestOf(ctx context.Context, whole Submission, attempts []Submission) (*job.Job, bool, error) {
	var all []*pendingJob
	for _, submission := range append([]Submission{whole}, attempts...) {
		pending, err := b.prepare(ctx, submission)
		if err != nil {
			return nil, false, err
		}
		all = append(all, pending)
	}
	all[0].attempts = all[1:]
	return b.submitAll(ctx, all, func(t *txn) (*job.Job, error) { return t.accept(all[0]) })
}

func (t *txn) createBestOf(pending *pendingJob) (*job.Job, error) {
	j := new(*pending.draft)
	j.State = job.Supervising
	j.AcceptedAt = t.now
	j.StartedAt = t.now
	j.Due = t.now.Add(t.broker.options.KeepJobs)
	t.setJob(j.ID, j)
	t.link(j)
	t.cancelledTrash = append(t.cancelledTrash, pending.trash...)
	errand := bestOfErrand(j)
	t.setErrand(errand, &job.Errand{ID: errand, Queue: job.GatewayQueue, Due: j.Due, BestOf: j.ID})
	for _, attempt := range pending.attempts {
		attempt.draft.Wakes = errand
		accepted, err := t.accept(attempt)
		if err != nil {
			return nil, err
		}
		j.Attempts = append(j.Attempts, accepted.ID)
	}
	return j, nil
}

var errNeedsNoJudge = errors.New("the job has a judge, or has been stopped")

// AddJudge starts the task that decides among a job's attempts, unless that has one or has been stopped.
func (b *Broker) AddJudge(ctx context.Context, jobID string, judge Submission) error {
	pending, err := b.prepare(ctx, judge)
	if err != nil {
		return err
	}
	_, _, err = b.submitAll(ctx, []*pendingJob{pending}, func(t *txn) (*job.Job, error) {
		j := t.job(jobID)
		isOwnCommit := j != nil && j.JudgeJob == pending.draft.ID // its answer was lost
		if !isOwnCommit && (j == nil || j.JudgeJob != "" || j.Stop != nil || j.State.Final()) {
			return nil, errNeedsNoJudge
		}
		pending.draft.Wakes = bestOfErrand(j)
		accepted, err := t.accept(pending)
		if err == nil {
			j.JudgeJob = accepted.ID
		}
		return accepted, err
	})
	if errors.Is(err, errNeedsNoJudge) {
		return nil
	}
	return err
}

// Decide ends a best_of whose members have ended. It fails with the result's error, if there is one.
func (b *Broker) Decide(ctx context.Context, jobID string, ranked []string, result job.Result) error {
	return b.update(ctx, func(t *txn) error {
		j := t.job(jobID)
		if j == nil || j.State.Final() {
			return nil
		}
		j.Attempts = slices.Clone(ranked)
		result.Error = cmp.Or(j.Stop, result.Error)
		if result.Error != nil {
			t.end(j, job.Failed, result)
		} else {
			t.end(j, job.Completed, result)
		}
		return nil
	})
}
