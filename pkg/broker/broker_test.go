package broker_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// unsureStore loses the answers to some commits, before or after it applies them.
type unsureStore struct {
	store.Store
	mu     sync.Mutex
	random *rand.Rand
}

func (s *unsureStore) Commit(ctx context.Context, txn store.Txn) error {
	s.mu.Lock()
	luck := s.random.IntN(8)
	s.mu.Unlock()
	if luck == 0 {
		return store.ErrUncertain
	}
	err := s.Store.Commit(ctx, txn)
	if luck != 1 {
		return err
	}
	return store.ErrUncertain
}

func TestJobsRunOnceInOrderAndWithinTheSlotsThoughCommitsGoUnanswered(t *testing.T) {
	f := setUp(t, func(o *broker.Options) { o.Lease = 2 * time.Second })
	unsure := &unsureStore{Store: f.store, random: rand.New(rand.NewPCG(1, 2))}
	f.Broker = f.brokerOn(unsure)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var workers, callers sync.WaitGroup
	defer workers.Wait()
	defer cancel()
	workers.Go(func() { f.RunSweeper(ctx) })

	var mu sync.Mutex
	ran := map[string][]string{}
	running := 0
	most := 0
	runTurn := func(work bus.Work) {
		claim, err := f.claimWork(ctx, work, warm)
		if err != nil {
			return
		}
		mu.Lock()
		ran[work.Conversation.ID] = append(ran[work.Conversation.ID], claim.Job.Request.Prompt.Text())
		running++
		most = max(most, running)
		mu.Unlock()
		time.Sleep(5 * time.Millisecond)
		mu.Lock()
		running--
		mu.Unlock()
		_ = claim.Finish(ctx, broker.Outcome{State: job.Completed}) // the waiter checks
	}
	queue, err := f.bus.Queue(ctx, "agent")
	testenv.Must(t, err)
	workers.Go(func() {
		for ctx.Err() == nil {
			_ = queue.Next(ctx, func(work bus.Work) bool {
				workers.Go(func() { runTurn(work) })
				workers.Go(func() { runTurn(work) }) // any message may come twice
				return true
			})
		}
	})

	want := []string{"0", "1", "2", "3", "4", "5", "6", "7"}
	for c := range 8 {
		callers.Go(func() {
			var jobs []*job.Job
			for _, prompt := range want {
				jobs = append(jobs, f.submit(fmt.Sprint(c), prompt))
			}
			for i, j := range jobs {
				if ended, err := f.Wait(ctx, j.ID); err != nil || ended.State != job.Completed || ended.Turn != i+1 {
					t.Errorf("job %d of context %d ended as %+v (%v)", i, c, ended, err)
				}
			}
		})
	}
	callers.Wait()
	mu.Lock()
	defer mu.Unlock()
	for contextID, got := range ran {
		if !slices.Equal(got, want) {
			t.Errorf("context %s ran %v", contextID, got)
		}
	}
	if len(ran) != 8 || most > 3 {
		t.Errorf("%d contexts ran, and %d jobs at once", len(ran), most)
	}
}

func TestALapsedLeaseMovesAJobThatHadNotBegunAndFailsOneThatHad(t *testing.T) {
	f := setUp(t, func(o *broker.Options) { o.Lease = 50 * time.Millisecond })
	j := f.submit("c", "first")
	next := f.submit("c", "second")
	if _, err := f.claim(next, warm); !errors.Is(err, broker.ErrFenced) {
		t.Fatalf("claiming the second job first gave %v", err)
	}
	stale, err := f.claim(j, cold)
	testenv.Must(t, err)
	f.sweepUntil(j, job.Dispatched)
	lost, err := f.claim(j, warm)
	testenv.Must(t, err)
	if err := stale.Begin(t.Context(), job.Workspace{}); !errors.Is(err, broker.ErrFenced) {
		t.Errorf("the first worker could begin too: %v", err)
	}
	if ended := f.sweepUntil(j, job.Failed); ended.Result.Error.Code != job.WorkerLost {
		t.Errorf("the job ended with %v", ended.Result.Error)
	}
	if err := lost.Finish(t.Context(), broker.Outcome{State: job.Completed}); !errors.Is(err, broker.ErrFenced) {
		t.Errorf("a second outcome was taken: %v", err)
	}
	f.sweepUntil(next, job.Dispatched)
}

func TestALostMessageIsSentAgain(t *testing.T) {
	f := setUp(t, func(o *broker.Options) { o.Lease = 50 * time.Millisecond })
	queue, err := f.bus.Queue(t.Context(), "agent")
	testenv.Must(t, err)
	j := f.submit("c", "")
	deliveries := 0
	testenv.Eventually(t, 20*time.Second, "the job is offered a second time", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		testenv.Must(t, errors.Join(f.Sweep(t.Context()), queue.Next(ctx, func(work bus.Work) bool {
			if work.JobID == j.ID {
				deliveries++
			}
			return true
		})))
		return deliveries == 2
	})
}

func TestAJobThatNeverBeganExpiresWithItsTexts(t *testing.T) {
	f := setUp(t, func(o *broker.Options) { o.KeepJobs = 20 * time.Millisecond })
	f.complete(f.submit("c", ""), job.Usage{})
	j := f.submit("c", string(make([]byte, 100_000)))
	_, err := f.Kill(t.Context(), j.ID, &job.Error{Code: job.Killed})
	testenv.Must(t, err)
	f.sweepUntil(j, deleted)
	if _, err := j.Request.Prompt.ReadText(t.Context(), f.bus.Blobs()); !errors.Is(err, blob.ErrDamaged) {
		t.Errorf("reading the prompt gives %v", err)
	}
	if _, err := f.Conversation(t.Context(), j.Conversation); err != nil {
		t.Errorf("the conversation went too: %v", err)
	}
}

func TestARecordOfANewerFormatIsLeftAlone(t *testing.T) {
	f := setUp(t)
	j := f.submit("c", "")
	newer := fmt.Appendf(nil, `{"format":%d,"state":{"shape":"unknown"}}`, 99)
	testenv.Must(t, f.store.Commit(t.Context(), store.Txn{ID: store.NewVersion(), Put: map[string][]byte{"job/" + j.ID: newer}}))
	if _, err := f.claim(j, warm); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("claiming it gave %v", err)
	}
}
