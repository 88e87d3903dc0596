package broker_test

import (
	"context"
	"errors"
	"flag"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/pkg/store"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.checks", "20") // The model is slow under the race detector. The command line may ask for more.
	goleak.VerifyTestMain(m)
}

// fixture is a broker on a real store and a real NATS, with no workers.
type fixture struct {
	*broker.Broker
	t       *testing.T
	store   store.Store
	bus     *bus.Bus
	backend *backend.Backend
	options broker.Options
}

func setUp(t *testing.T, adjustments ...func(*broker.Options)) *fixture {
	t.Parallel()
	s, err := store.OpenBolt(filepath.Join(t.TempDir(), "db"))
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	f := &fixture{t: t, store: s, bus: testenv.Bus(t), options: broker.Options{
		Lease:               time.Minute,
		PauseTime:           time.Hour,
		QueueTime:           time.Hour,
		WorkerWait:          time.Hour,
		KeepJobs:            time.Hour,
		ConversationJobs:    100,
		CallerJobs:          1000,
		CallerConversations: 100,
		PackLinks:           snapshot.Links,
		ChangeSetLinks:      diff.Links,
	}}
	for _, adjust := range adjustments {
		adjust(&f.options)
	}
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

// submission is a turn from a caller with three slots. It ends with its worker.
func submission(conversationID, prompt string) broker.Submission {
	return broker.Submission{
		Conversation: job.Address{Caller: "caller", Agent: "agent", ID: conversationID},
		Request:      job.Request{Kind: job.KindTurn, Prompt: job.TextPrompt(prompt), OnWorkerLost: job.FailTurn},
		Slots:        3,
	}
}

// submit may be called from any goroutine.
func (f *fixture) submit(conversationID, prompt string) *job.Job {
	f.t.Helper()
	j, _, err := f.Submit(f.t.Context(), submission(conversationID, prompt))
	if err != nil {
		f.t.Error(err)
	}
	return j
}

const (
	warm = true
	cold = false
)

func workFor(j *job.Job) bus.Work { return bus.Work{JobID: j.ID, Conversation: j.Conversation} }

func (f *fixture) claimWork(ctx context.Context, work bus.Work, isWarm bool) (*broker.Claim, error) {
	offer, err := f.Inspect(ctx, work)
	if err != nil {
		return nil, err
	}
	return offer.Claim(ctx, "worker", isWarm)
}

func (f *fixture) claim(j *job.Job, isWarm bool) (*broker.Claim, error) {
	return f.claimWork(f.t.Context(), workFor(j), isWarm)
}

func (f *fixture) mustClaim(j *job.Job, isWarm bool) *broker.Claim {
	f.t.Helper()
	claim, err := f.claim(j, isWarm)
	testenv.Must(f.t, err)
	return claim
}

func (f *fixture) complete(j *job.Job, usage job.Usage) {
	f.t.Helper()
	outcome := broker.Outcome{State: job.Completed, Result: job.Result{Usage: usage}}
	testenv.Must(f.t, f.mustClaim(j, warm).Finish(f.t.Context(), outcome))
}

// wantState returns the job as it is now.
func (f *fixture) wantState(j *job.Job, want job.State) *job.Job {
	f.t.Helper()
	now, err := f.Job(f.t.Context(), j.ID)
	testenv.Must(f.t, err)
	if now.State != want {
		f.t.Fatalf("job %s is %s, want %s", j.ID, now.State, want)
	}
	return now
}

// deleted is the state of a job that no longer exists.
const deleted job.State = ""

// sweepUntil sweeps until the job is in that state, and returns it as it is then.
func (f *fixture) sweepUntil(j *job.Job, state job.State) *job.Job {
	f.t.Helper()
	var now *job.Job
	testenv.Eventually(f.t, 10*time.Second, "the job is "+string(state), func() bool {
		testenv.Must(f.t, f.Sweep(f.t.Context()))
		now, _ = f.Job(f.t.Context(), j.ID)
		if now == nil {
			return state == deleted
		}
		return now.State == state
	})
	return now
}

func wantCode(t *testing.T, err error, want job.Code) {
	t.Helper()
	if got, _ := errors.AsType[*job.Error](err); got == nil || got.Code != want {
		t.Errorf("the error is %v, want %s", err, want)
	}
}

// countingStore counts round trips.
type countingStore struct {
	store.Store
	gets, commits atomic.Int32
}

func (s *countingStore) Get(ctx context.Context, keys ...string) ([]store.Entry, error) {
	s.gets.Add(1)
	return s.Store.Get(ctx, keys...)
}

func (s *countingStore) Commit(ctx context.Context, txn store.Txn) error {
	s.commits.Add(1)
	return s.Store.Commit(ctx, txn)
}
