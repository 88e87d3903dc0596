package broker_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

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
	if err := s.Store.Commit(ctx, txn); luck != 1 {
		return err
	}
	return store.ErrUncertain
}

type fixture struct {
	*broker.Broker
	t       *testing.T
	store   store.Store
	bus     *bus.Bus
	backend *backend.Backend
	options broker.Options
}

func setUp(t *testing.T, adjust func(*broker.Options)) *fixture {
	s, err := store.OpenBolt(filepath.Join(t.TempDir(), "db"))
	testenv.Must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	f := &fixture{t: t, store: s, bus: testenv.Bus(t), options: broker.Options{
		Lease: time.Minute, QueueTime: time.Hour, WorkerWait: time.Hour, KeepJobs: time.Hour, ConversationJobs: 100, CallerJobs: 1000, CallerConversations: 100,
	}}
	adjust(&f.options)
	f.backend, err = backend.Open(t.Context(), s, f.bus, "")
	testenv.Must(t, err)
	f.Broker = f.brokerOn(s)
	return f
}

// brokerOn returns another broker, which reaches the fixture's store through s.
func (f *fixture) brokerOn(s store.Store) *broker.Broker {
	shared := *f.backend
	shared.Store = s
	return broker.New(&shared, f.options)
}

func (f *fixture) submit(contextID, prompt string) *job.Job {
	j, _, err := f.Submit(f.t.Context(), broker.Submission{Conversation: job.Address{Caller: "caller", Agent: "agent", ID: contextID}, Request: job.Request{Kind: job.KindTurn, Prompt: job.TextPrompt(prompt)}, Slots: 3})
	if err != nil {
		f.t.Error(err)
	}
	return j
}

func (f *fixture) claim(j *job.Job, begin bool) (*broker.Claim, error) {
	return f.claimWork(f.t.Context(), bus.Work{JobID: j.ID, Conversation: j.Conversation}, begin)
}

func (f *fixture) claimWork(ctx context.Context, work bus.Work, begin bool) (*broker.Claim, error) {
	offer, err := f.Inspect(ctx, work)
	if err != nil {
		return nil, err
	}
	return offer.Claim(ctx, "worker", begin)
}

// sweepUntil sweeps until the job is in that state. No state means that it has been deleted.
func (f *fixture) sweepUntil(j *job.Job, state job.State) (now *job.Job) {
	f.t.Helper()
	testenv.Eventually(f.t, 10*time.Second, "the job is "+string(state), func() bool {
		testenv.Must(f.t, f.Sweep(f.t.Context()))
		now, _ = f.Job(f.t.Context(), j.ID)
		return now == nil && state == "" || now != nil && now.State == state
	})
	return now
}

func TestJobsRunOnceInOrderAndWithinTheSlotsThoughCommitsGoUnanswered(t *testing.T) {
	f := setUp(t, func(o *broker.Options) { o.Lease = 4 * time.Second })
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
		claim, err := f.claimWork(ctx, work, true)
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
	if _, err := f.claim(next, true); !errors.Is(err, broker.ErrFenced) {
		t.Fatalf("claiming the second job first gave %v", err)
	}
	stale, err := f.claim(j, false)
	testenv.Must(t, err)
	f.sweepUntil(j, job.Dispatched)
	lost, err := f.claim(j, true)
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

func TestAFinishedJobExpiresWithItsTexts(t *testing.T) {
	f := setUp(t, func(o *broker.Options) { o.KeepJobs = 20 * time.Millisecond })
	j := f.submit("c", string(make([]byte, 100_000)))
	claim, err := f.claim(j, true)
	testenv.Must(t, err)
	testenv.Must(t, claim.Finish(t.Context(), broker.Outcome{State: job.Completed}))
	f.sweepUntil(j, "")
	if _, err := j.Request.Prompt.ReadText(t.Context(), f.bus.Blobs()); !errors.Is(err, blob.ErrDamaged) {
		t.Errorf("reading the prompt gives %v", err)
	}
	if _, err := f.Conversation(t.Context(), j.Conversation); err != nil {
		t.Errorf("the conversation went too: %v", err)
	}
}

func TestARecordOfANewerFormatIsLeftAlone(t *testing.T) {
	f := setUp(t, func(*broker.Options) {})
	j := f.submit("c", "")
	newer := fmt.Appendf(nil, `{"format":%d,"state":{"shape":"unknown"}}`, 99)
	testenv.Must(t, f.store.Commit(t.Context(), store.Txn{ID: store.NewVersion(), Put: map[string][]byte{"job/" + j.ID: newer}}))
	if _, err := f.claim(j, true); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("claiming it gave %v", err)
	}
}
