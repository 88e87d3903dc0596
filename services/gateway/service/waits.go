package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/budget"
)

const (
	longestWait    = time.Hour
	maxWaitedJobs  = 100
	streamInterval = 40 * time.Millisecond
)

// ErrInterrupted means that following a job ended early, because the client has gone or the gateway is stopping. The job goes on.
var ErrInterrupted = errors.New("the wait was interrupted")

// Waits waits for jobs that were started earlier.
type Waits struct {
	jobs    *Jobs
	results *Results
	events  *eventReader
	waiter  *waiter
}

// Begin must be called before a call waits for jobs that were started earlier. It fails as busy if too many calls wait already.
func (w *Waits) Begin(ctx context.Context, conn Connection, jobs ...*job.Job) error {
	budget.ReleaseRequest(ctx)
	unfinished := 0
	for _, j := range jobs {
		if !j.State.Final() {
			unfinished++
		}
	}
	if unfinished == 0 {
		return nil
	}
	return budget.BeginWait(ctx, unfinished*conn.watchesPerJob())
}

// ForJob returns a job's answer once it has ended, or what it asks. If the wait is over first, it fails, and the job goes on.
func (w *Waits) ForJob(ctx context.Context, conn Connection, args api.WaitForJob) (Answer, error) {
	j, err := w.jobs.Find(ctx, conn, args.JobID)
	if err != nil {
		return Answer{}, err
	}
	limits := Limits{MaxChars: args.MaxChars}
	if err := limits.Check(); err != nil {
		return Answer{}, err
	}
	limits = limits.withDefaults(conn.Defaults)
	waitMS := float64(longestWait.Milliseconds())
	if args.TimeoutMS != nil {
		waitMS = min(waitMS, *args.TimeoutMS)
	}
	if limits.WaitS != nil { // the client would give up before a longer wait ends
		waitMS = min(waitMS, *limits.WaitS*1000)
	}
	if waitMS < 0 {
		return Answer{}, errors.New("timeout_ms must be 0 or more")
	}
	if waitMS > 0 {
		if err := w.Begin(ctx, conn, j); err != nil {
			return Answer{}, err
		}
	}

	waiting, cancel := w.waiter.limit(ctx, seconds(waitMS/1000))
	defer cancel()
	j = w.waiter.waitToDeliver(waiting, conn, j)
	switch {
	case j.State.Final():
		w.results.markDelivered(ctx, conn, j)
		return w.results.answer(ctx, conn, j, pageSizeOf(conn, limits.MaxChars))
	case j.Awaits() != nil:
		return Answer{Waiting: new(turnOf(j, api.TextPage{}))}, nil
	case w.waiter.stopping.Err() != nil:
		return Answer{}, fmt.Errorf("the server is stopping, and job %s goes on: call wait_for_job again", j.ID)
	default:
		return Answer{}, fmt.Errorf("wait_for_job timed out after %.0fms", waitMS)
	}
}

// ForJobs waits until all of the jobs have ended, or the first of them, and returns those that have.
// It returns at once when one of them waits for an answer.
func (w *Waits) ForJobs(ctx context.Context, conn Connection, args api.WaitForJobs) (api.WaitedJobs, error) {
	limits := Limits{WaitS: args.WaitS, MaxChars: args.MaxChars}
	until, untilErr := parseChoice("until", args.Until, "all", "first")
	if err := errors.Join(checkJobCount(args.JobIDs), untilErr, limits.Check()); err != nil {
		return api.WaitedJobs{}, err
	}
	jobs, err := w.findDistinct(ctx, conn, args.JobIDs)
	if err != nil {
		return api.WaitedJobs{}, err
	}
	limits = limits.withDefaults(conn.Defaults).withDefaults(Limits{WaitS: new(longestWait.Seconds())})
	if *limits.WaitS > 0 {
		if err := w.Begin(ctx, conn, jobs...); err != nil {
			return api.WaitedJobs{}, err
		}
	}

	waiting, cancel := w.waiter.limit(ctx, limits.timeout())
	defer cancel()
	var waiters sync.WaitGroup
	for i := range jobs {
		waiters.Go(func() {
			jobs[i] = w.waiter.wait(waiting, conn, jobs[i])
			if until == "first" || jobs[i].Awaits() != nil {
				cancel()
			}
		})
	}
	waiters.Wait()
	return w.deliverEnded(ctx, conn, jobs, pageSizeOf(conn, limits.MaxChars))
}

func checkJobCount(ids []string) error {
	if len(ids) == 0 || len(ids) > maxWaitedJobs {
		return fmt.Errorf("job_ids must hold 1 to %d ids", maxWaitedJobs)
	}
	return nil
}

func (w *Waits) findDistinct(ctx context.Context, conn Connection, ids []string) ([]*job.Job, error) {
	var jobs []*job.Job
	for _, id := range ids {
		j, err := w.jobs.Find(ctx, conn, id)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(jobs, func(other *job.Job) bool { return other.ID == j.ID }) {
			jobs = append(jobs, j)
		}
	}
	return jobs, nil
}

// deliverEnded shares the room of one reply equally among the jobs that have ended.
func (w *Waits) deliverEnded(ctx context.Context, conn Connection, jobs []*job.Job, room pageSize) (api.WaitedJobs, error) {
	result := api.WaitedJobs{Done: []api.Turn{}, Pending: []string{}}
	var ended []*job.Job
	for _, j := range jobs {
		if j.State.Final() {
			ended = append(ended, j)
		} else {
			result.Pending = append(result.Pending, j.ID)
		}
		if j.Awaits() != nil {
			result.Waiting = append(result.Waiting, turnOf(j, api.TextPage{}))
		}
	}
	share := pageSize{bytes: room.bytes, chars: max(min(room.bytes, room.chars)/max(len(ended), 1), 1)}
	_, err := budget.Run(ctx, func(memory *budget.Reservation) error {
		result.Done = result.Done[:0]
		for _, j := range ended {
			turn, err := w.results.readTurn(ctx, memory, j, share)
			if err != nil {
				turn = turnWithoutAnswer(j, err)
			}
			turn.Agent = j.Conversation.Agent
			result.Done = append(result.Done, turn)
		}
		return nil
	})
	if err != nil {
		return api.WaitedJobs{}, err
	}
	for _, j := range ended {
		w.results.markDelivered(ctx, conn, j)
	}
	return result, nil
}

// ForReply returns what the call that started a job would, once that has ended, waits for an answer, or has taken too long.
func (w *Waits) ForReply(ctx context.Context, conn Connection, j *job.Job, args api.Waiting) (Reply, error) {
	limits := Limits{WaitS: args.WaitS, MaxChars: args.MaxChars}.withDefaults(conn.Defaults)
	return w.results.Deliver(ctx, conn, w.waitWithin(ctx, conn, j, limits), limits)
}

// ForTurn waits as ForReply does, and presents a job of any kind as a turn.
func (w *Waits) ForTurn(ctx context.Context, conn Connection, args api.AwaitJob) (api.Turn, error) {
	limits := Limits{WaitS: args.WaitS, MaxChars: args.MaxChars}
	j, err := w.jobs.Find(ctx, conn, args.JobID)
	if err := cmp.Or(limits.Check(), err); err != nil {
		return api.Turn{}, err
	}
	limits = limits.withDefaults(conn.Defaults)
	j = w.waitWithin(ctx, conn, j, limits)
	w.results.markDelivered(ctx, conn, j)
	turn := w.results.turn(ctx, j, pageSizeOf(conn, limits.MaxChars))
	turn.Agent = j.Conversation.Agent
	return turn, nil
}

// waitWithin does not wait if too many calls do. The reply then says that the job goes on.
func (w *Waits) waitWithin(ctx context.Context, conn Connection, j *job.Job, limits Limits) *job.Job {
	if limits.timeout() == 0 || w.Begin(ctx, conn, j) != nil {
		return j
	}
	waiting, cancel := w.waiter.limit(ctx, limits.timeout())
	defer cancel()
	return w.waiter.waitToDeliver(waiting, conn, j)
}

// UntilEnded returns a job once it has ended or waits for an answer, or returns j when the connection's wait_s is over.
// As for Follow and Stream, the job must be one that Jobs or Turns has returned for the same connection, and the wait must have begun.
func (w *Waits) UntilEnded(ctx context.Context, conn Connection, j *job.Job) *job.Job {
	waiting, cancel := w.waiter.limit(ctx, conn.Defaults.timeout())
	defer cancel()
	return w.waiter.wait(waiting, conn, j)
}

// Follow reports a job's events as they come, and returns the job once it has ended. It may fail with ErrInterrupted.
func (w *Waits) Follow(ctx context.Context, j *job.Job, following Following) (*job.Job, error) {
	waiting, cancel := w.waiter.limit(ctx, noTimeout)
	defer cancel()
	ended, err := w.events.follow(waiting, j.ID, following)
	if err != nil && waiting.Err() != nil {
		return nil, ErrInterrupted
	}
	return ended, err
}

// Stream sends a job's updates, from that position on, at least every ten seconds or so.
// The last update has the result, and counts as its delivery.
func (w *Waits) Stream(ctx context.Context, conn Connection, j *job.Job, from api.Position, send func(api.JobUpdate) error) error {
	next := api.Position{Next: max(from.Next, api.NoEvents), Crashes: from.Crashes}
	onUpdate := func(j *job.Job, progress job.Progress) error {
		update := updateOf(conn, j, progress)
		next = update.Position
		return send(update)
	}
	ended, err := w.Follow(ctx, j, Following{From: next.Next, Crashes: next.Crashes, Interval: streamInterval, OnUpdate: onUpdate})
	if err != nil {
		return err
	}
	w.results.markDelivered(ctx, conn, ended)
	turn := w.results.turn(ctx, ended, pageSizeOf(conn, nil))
	turn.Hint = hintOf(ended, 0) // our own clients fetch the rest of a cut answer without being told
	return send(api.JobUpdate{Job: statusOf(conn, ended, job.Progress{}), Position: next, Result: &turn})
}

// Look is Stream that does not wait: it sends what has happened so far. So a browser's tab need not hold a connection.
func (w *Waits) Look(ctx context.Context, conn Connection, j *job.Job, from api.Position, send func(api.JobUpdate) error) error {
	if j.State.Final() {
		return w.Stream(ctx, conn, j, from, send)
	}
	onUpdate := func(j *job.Job, progress job.Progress) error { return send(updateOf(conn, j, progress)) }
	return w.events.report(ctx, j, &Following{From: max(from.Next, api.NoEvents), Crashes: from.Crashes, OnUpdate: onUpdate})
}

func updateOf(conn Connection, j *job.Job, progress job.Progress) api.JobUpdate {
	next := api.Position{Next: progress.Next, Crashes: j.Resumption.Crashes}
	return api.JobUpdate{Job: statusOf(conn, j, progress), Events: progress.Events, Position: next}
}
