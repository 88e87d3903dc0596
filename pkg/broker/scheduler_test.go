package broker_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
)

func isWarm(*broker.Offer) bool { return true }

func sharedSubmission(caller, conversationID string, reserved int) broker.Submission {
	s := submission(conversationID, "")
	s.Conversation.Caller = caller
	s.Slots = 8
	s.ReservedSlots = reserved
	return s
}

// submitShared submits a turn whose caller leaves one slot to others.
func (f *fixture) submitShared(caller, conversationID string) *job.Job {
	f.t.Helper()
	j, _, err := f.Submit(f.t.Context(), sharedSubmission(caller, conversationID, 1))
	testenv.Must(f.t, err)
	return j
}

func (f *fixture) scheduler(worker string, capacity int) *broker.Scheduler {
	return f.NewScheduler("agent", broker.Worker{ID: worker}, func() int { return capacity })
}

func (f *fixture) wantChosen(s *broker.Scheduler, next, want *job.Job) {
	f.t.Helper()
	if got := s.Choose(f.t.Context(), workFor(next), nil).Work; got == nil || got.JobID != want.ID {
		f.t.Errorf("the choice is %+v, want job %s of %v", got, want.ID, want.Conversation)
	}
}

// fleet is a model of an agent's workers, which all have the same number of slots.
type fleet struct {
	*broker.Broker
	ctx      context.Context
	slots    int
	reserved int
	workers  []*modelWorker
	// unclaimed are the jobs that no worker has had yet.
	unclaimed []*job.Job
}

type modelWorker struct {
	*broker.Scheduler
	claims []*broker.Claim
	// served lists the caller of each of its claims.
	served []string
}

func (m *fleet) submit(t *rapid.T) {
	caller := rapid.SampledFrom([]string{"heavy", "heavy", "heavy", "ann", "bob"}).Draw(t, "caller")
	for range rapid.IntRange(1, 4).Draw(t, "jobs") {
		j, _, err := m.Submit(m.ctx, sharedSubmission(caller, fmt.Sprint(rapid.IntRange(0, 9).Draw(t, "conversation")), m.reserved))
		if err != nil {
			t.Fatal(err)
		}
		m.unclaimed = append(m.unclaimed, j)
	}
}

func (m *fleet) finish(t *rapid.T) {
	w := rapid.SampledFrom(m.workers).Draw(t, "worker")
	if len(w.claims) == 0 {
		t.Skip()
	}
	if err := w.claims[0].Finish(m.ctx, broker.Outcome{State: job.Completed}); err != nil {
		t.Fatal(err)
	}
	w.claims = w.claims[1:]
}

func (m *fleet) running(caller string) int {
	count := 0
	for _, w := range m.workers {
		for _, claim := range w.claims {
			if claim.Job.Conversation.Caller == caller {
				count++
			}
		}
	}
	return count
}

func (m *fleet) mayStart(j *job.Job) bool {
	running := m.running(j.Conversation.Caller)
	return running == 0 || running+m.reserved < m.slots*len(m.workers)
}

// drawWork returns a worker with room, the dispatched jobs, and any one of those.
func (m *fleet) drawWork(t *rapid.T) (w *modelWorker, waiting []*job.Job, drawn *job.Job) {
	w = rapid.SampledFrom(m.workers).Draw(t, "worker")
	for _, j := range m.unclaimed {
		if now, err := m.Job(m.ctx, j.ID); err == nil && now.State == job.Dispatched {
			waiting = append(waiting, j)
		}
	}
	if len(w.claims) == m.slots || len(waiting) == 0 {
		t.Skip()
	}
	return w, waiting, waiting[rapid.IntRange(0, len(waiting)-1).Draw(t, "job")]
}

func (m *fleet) claim(t *rapid.T, w *modelWorker, j *job.Job) {
	var want error
	if !m.mayStart(j) {
		want = broker.ErrOverShare
	}
	claim, err := w.Claim(m.ctx, workFor(j), isWarm)
	if !errors.Is(err, want) {
		t.Fatalf("a claim for %s, who runs %d jobs, gave %v; want %v", j.Conversation.Caller, m.running(j.Conversation.Caller), err, want)
	}
	if err == nil {
		w.claims = append(w.claims, claim)
		w.served = append(w.served, j.Conversation.Caller)
		m.unclaimed = slices.DeleteFunc(m.unclaimed, func(other *job.Job) bool { return other == j })
	}
}

// offer claims a job without asking whose turn it is.
func (m *fleet) offer(t *rapid.T) {
	w, _, j := m.drawWork(t)
	m.claim(t, w, j)
}

// pull fills a slot, with any waiting job as the next in the queue.
func (m *fleet) pull(t *rapid.T) {
	w, waiting, next := m.drawWork(t)
	choice := w.Choose(m.ctx, workFor(next), nil)
	if isChosen := choice.Work != nil && choice.Work.JobID == next.ID; choice.KeepNext == isChosen {
		t.Fatalf("KeepNext is %v for the choice %+v and the next job %s", choice.KeepNext, choice.Work, next.ID)
	}
	startable := slices.DeleteFunc(waiting, func(j *job.Job) bool { return !m.mayStart(j) })
	if choice.Work == nil {
		if len(startable) > 0 {
			t.Fatalf("a slot stays idle while %v waits", startable[0].Conversation)
		}
		return
	}
	at := slices.IndexFunc(startable, func(j *job.Job) bool { return j.ID == choice.Work.JobID })
	if at < 0 {
		t.Fatalf("%+v may not start", choice.Work)
	}
	chosen := choice.Work.Conversation.Caller
	for _, j := range startable {
		other := j.Conversation.Caller
		if m.running(other) < m.running(chosen) || m.running(other) == m.running(chosen) && w.lastServed(other) < w.lastServed(chosen) {
			t.Fatalf("%s (%d jobs) came before %s (%d jobs), after %q", chosen, m.running(chosen), other, m.running(other), w.served)
		}
	}
	m.claim(t, w, startable[at])
}

func (w *modelWorker) lastServed(caller string) int {
	for i, served := range slices.Backward(w.served) {
		if served == caller {
			return i
		}
	}
	return -1
}

func TestAFreeSlotGoesToWhoeverRunsFewestAndNobodyTakesTheReserve(t *testing.T) {
	f := setUp(t)
	testenv.SeedRapid(t)
	rapid.Check(t, func(rt *rapid.T) {
		shared := &backend.Backend{Parts: backend.Parts{Store: newMemoryStore(), Bus: f.bus}}
		m := &fleet{
			Broker:   broker.New(shared, f.options),
			ctx:      t.Context(),
			slots:    rapid.IntRange(1, 3).Draw(rt, "slots"),
			reserved: rapid.IntRange(0, 2).Draw(rt, "reserved"),
		}
		for i := range rapid.IntRange(1, 3).Draw(rt, "workers") {
			scheduler := m.NewScheduler("agent", broker.Worker{ID: fmt.Sprint(i)}, func() int { return m.slots * len(m.workers) })
			m.workers = append(m.workers, &modelWorker{Scheduler: scheduler})
		}
		for range 3 {
			m.submit(rt)
			rt.Repeat(map[string]func(*rapid.T){"submit": m.submit, "finish": m.finish, "offer": m.offer, "pull": m.pull, "again": m.pull})
		}
	})
}

func TestAClaimWithinTheShareCostsNoMoreRoundTrips(t *testing.T) {
	f := setUp(t)
	f.mustClaim(f.submitShared("ann", "running"), warm)
	j := f.submitShared("ann", "follow-up")
	requests := 0
	f.Broker = f.brokerOn(interruptedStore{Store: f.store, interrupt: func(context.Context) { requests++ }})
	_, err := f.scheduler("worker", 3).Claim(t.Context(), workFor(j), isWarm)
	testenv.Must(t, err)
	if requests != 3 { // a read, and the two ends of a commit
		t.Errorf("the claim took %d steps, want 3", requests)
	}
}

func TestTwoWorkersNeverBothGiveACallerItsLastSlot(t *testing.T) {
	f := setUp(t)
	// The second worker's claim comes between any two steps of the first's.
	for step := 1; ; step++ {
		caller := fmt.Sprint("caller-", step)
		f.mustClaim(f.submitShared(caller, "running"), warm)
		first := f.submitShared(caller, "first")
		second := f.submitShared(caller, "second")
		steps := 0
		var secondErr error
		interrupted := f.brokerOn(interruptedStore{Store: f.store, interrupt: func(ctx context.Context) {
			steps++
			if steps == step {
				_, secondErr = f.scheduler("second", 3).Claim(ctx, workFor(second), isWarm)
			}
		}})
		scheduler := interrupted.NewScheduler("agent", broker.Worker{ID: "first"}, func() int { return 3 })
		_, firstErr := scheduler.Claim(t.Context(), workFor(first), isWarm)
		if steps < step {
			return
		}
		if (firstErr == nil) == (secondErr == nil) || !errors.Is(errors.Join(firstErr, secondErr), broker.ErrOverShare) {
			t.Errorf("at step %d, the claims gave %v and %v; want one to be over the share", step, firstErr, secondErr)
		}
	}
}

func TestAConversationsBacklogDoesNotGetAheadOfAnotherConversation(t *testing.T) {
	f := setUp(t)
	first := f.submit("long", "")
	f.submit("long", "")
	other := f.submit("other", "")
	f.complete(first, job.Usage{})
	f.wantChosen(f.scheduler("worker", 1), f.submitShared("ann", "later"), other)
}

func TestWithinOneCallerTheQueuesOrderStands(t *testing.T) {
	f := setUp(t)
	f.submit("with another worker", "")
	next := f.submit("next", "")
	f.wantChosen(f.scheduler("worker", 2), next, next)
}

// useSeparateNATS is for tests of pins, which an embedded bus ignores.
func (f *fixture) useSeparateNATS() {
	options := &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: f.t.TempDir()}
	separate, err := server.NewServer(options)
	testenv.Must(f.t, err)
	separate.Start()
	f.t.Cleanup(separate.Shutdown)
	separate.ReadyForConnections(time.Minute) // If it is not, Prepare fails.
	f.backend.Bus, err = bus.Connect(bus.Remote{URL: separate.ClientURL()})
	testenv.Must(f.t, err)
	f.t.Cleanup(f.backend.Bus.Close)
	testenv.Must(f.t, f.backend.Bus.Prepare(f.t.Context()))
	f.Broker = f.brokerOn(f.store)
}

func TestAWorkerChoosesNoJobThatIsPinnedToAnother(t *testing.T) {
	f := setUp(t)
	f.useSeparateNATS()
	claim := f.mustClaim(f.submitShared("ann", "pinned"), cold)
	testenv.Must(t, claim.Begin(t.Context(), job.Workspace{Directory: "/project", Pinned: true}))
	testenv.Must(t, claim.Finish(t.Context(), broker.Outcome{State: job.Completed}))
	pinned := f.submitShared("ann", "pinned")
	next := f.submitShared("bob", "any")
	f.wantChosen(f.scheduler("another", 3), next, next)
	f.wantChosen(f.scheduler("worker", 3), next, pinned)
}

func TestAJobThatCannotBeClaimedDoesNotHoldUpTheRest(t *testing.T) {
	f := setUp(t)
	stuck := f.submitShared("ann", "stuck")
	next := f.submitShared("bob", "any")
	s := f.scheduler("worker", 3)
	f.wantChosen(s, next, stuck)
	failing, cancel := context.WithCancel(t.Context())
	f.UseStore(interruptedStore{Store: f.store, interrupt: func(context.Context) { cancel() }})
	if _, err := s.Claim(failing, workFor(stuck), isWarm); err == nil {
		t.Fatal("the claim did not fail")
	}
	f.wantChosen(s, next, next)
	f.wantChosen(s, stuck, stuck)
}

func TestTheLoadAsksForTheReserveBesideASecondJob(t *testing.T) {
	f := setUp(t)
	for _, want := range []broker.Load{{Waiting: 1}, {Waiting: 2, Reserved: 1}} {
		f.submitShared("ann", fmt.Sprint(want.Waiting))
		if got, err := f.Load(t.Context(), "agent"); err != nil || got != want {
			t.Errorf("the load is %+v, %v; want %+v", got, err, want)
		}
	}
}
