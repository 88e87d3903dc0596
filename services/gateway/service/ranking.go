package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

// recheckInterval is how often an errand that waits for jobs looks at them, although their ends wake it.
const recheckInterval = 10 * time.Minute

// ranker does the errand of a best_of.
type ranker struct {
	broker *broker.Broker
	blobs  blob.Store
}

// attempt is a job with the size of its diff, in bytes.
type attempt struct {
	*job.Job
	size int64
}

// attemptClass orders attempts before their sizes do. The lowest is the best.
type attemptClass int

const (
	attemptChanged attemptClass = iota
	attemptUnchanged
	attemptFailed
)

func (a attempt) class() attemptClass {
	switch {
	case a.State != job.Completed || a.Result.Error != nil:
		return attemptFailed
	case a.size == 0:
		return attemptUnchanged
	}
	return attemptChanged
}

func (a attempt) String() string { return fmt.Sprintf("%s (job %s)", a.Conversation.Agent, a.ID) }

func (r ranker) rank(ctx context.Context, errand job.Errand) (*job.Errand, error) {
	j, err := r.broker.Job(ctx, errand.BestOf)
	if errors.Is(err, ErrNotFound) || err == nil && j.State.Final() {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	members, err := readJobs(ctx, r.broker, j.Members())
	if err != nil {
		return nil, err
	}
	errand.Due = time.Now().Add(recheckInterval)
	if slices.ContainsFunc(members, func(member *job.Job) bool { return !member.State.Final() }) {
		return &errand, nil
	}
	attempts, err := r.sorted(ctx, j, members)
	if err != nil {
		return nil, err
	}

	var result job.Result
	for _, member := range members {
		result.Usage.Add(member.Result.Usage)
	}
	candidates := candidatesAmong(attempts)
	reason := reasonFor(attempts, candidates)
	if j.Request.BestOf.Judge != "" && len(candidates) > 1 && j.Stop == nil {
		choice, err := r.judge(ctx, j, candidates, members)
		switch _, isRefusal := errors.AsType[*job.Error](err); {
		case errors.Is(err, errJudgeStarted):
			return &errand, nil
		case isRefusal:
			result.Notes = []string{fmt.Sprintf("The judge has not decided (%v).", err)}
		case err != nil:
			return nil, err
		default:
			winner := attempts[choice.Winner-1]
			attempts = slices.Insert(slices.Delete(attempts, choice.Winner-1, choice.Winner), 0, winner)
			reason = fmt.Sprintf("The judge has chosen %s: %s", winner, job.OneLine(choice.Reason, maxReasonChars))
		}
	}
	if len(candidates) == 0 {
		result.Error = noWinner(attempts)
	}
	result.Output = job.Text{Inline: reason}
	var ranked []string
	for _, a := range attempts {
		ranked = append(ranked, a.ID)
	}
	return nil, r.broker.Decide(ctx, j.ID, ranked, result)
}

// sorted returns the attempts in the order that holds without a judge. Of equals, the one that was named first is first.
func (r ranker) sorted(ctx context.Context, j *job.Job, members []*job.Job) ([]attempt, error) {
	var attempts []attempt
	for _, member := range members {
		if member.ID == j.JudgeJob {
			continue
		}
		patch, err := r.patchOf(ctx, member)
		if err != nil {
			return nil, err
		}
		a := attempt{Job: member}
		if len(changedFiles(member)) > 0 {
			a.size = max(patch.Size(), 1)
		}
		attempts = append(attempts, a)
	}
	slices.SortStableFunc(attempts, func(a, b attempt) int {
		return cmp.Or(cmp.Compare(a.class(), b.class()), cmp.Compare(a.size, b.size))
	})
	return attempts, nil
}

// patchOf returns an empty patch if the job's is gone, since waiting would not bring it back.
func (r ranker) patchOf(ctx context.Context, j *job.Job) (diff.Patch, error) {
	needsLittle := func(int64) error { return nil }
	patch, err := diff.Open(ctx, r.blobs, cmp.Or(j.Result.Changes, &job.Changes{}), diff.Turn, needsLittle)
	if errors.Is(err, blob.ErrDamaged) {
		return diff.Open(ctx, r.blobs, &job.Changes{}, diff.Turn, needsLittle)
	}
	return patch, err
}

// candidatesAmong returns those of the sorted attempts that could win, which come first.
func candidatesAmong(attempts []attempt) []attempt {
	return slices.DeleteFunc(slices.Clone(attempts), func(a attempt) bool {
		return a.class() == attemptFailed || a.class() != attempts[0].class()
	})
}

func reasonFor(attempts, candidates []attempt) string {
	if len(candidates) == 0 {
		return ""
	}
	best := candidates[0]
	passed := "passed verify"
	if best.Result.Verification == nil {
		passed = "completed"
	}
	switch {
	case len(attempts) == 1 || attempts[1].class() == attemptFailed:
		return fmt.Sprintf("Only %s has %s.", best, passed)
	case len(candidates) == 1:
		return fmt.Sprintf("Of those that have %s, only %s has changed anything.", passed, best)
	case best.size == 0:
		return fmt.Sprintf("None of those that have %s has changed anything, and %s was named first.", passed, best)
	}
	return fmt.Sprintf("Of the %d that have %s, %s has the smallest diff: %d bytes, and the next has %d.",
		len(candidates), passed, best, best.size, candidates[1].size)
}

func noWinner(attempts []attempt) *job.Error {
	code := job.Killed
	for _, a := range attempts {
		if failure := a.Result.Error; failure != nil && code != job.VerifyFailed {
			code = failure.Code
		}
	}
	return job.Errorf(code, "no attempt has passed: each says why in its rawError")
}
