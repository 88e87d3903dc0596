package broker_test

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/record"
	"github.com/agentshim/agentshim/pkg/store"
)

// hookedStore lets a test hold up or refuse commits.
type hookedStore struct {
	store.Store
	beforeCommit func(context.Context, store.Txn) error
}

func (s hookedStore) Commit(ctx context.Context, txn store.Txn) error {
	if err := s.beforeCommit(ctx, txn); err != nil {
		return err
	}
	return s.Store.Commit(ctx, txn)
}

// sweepOn runs another broker's sweeper until the test ends.
func (f *fixture) sweepOn(s store.Store) {
	sweeper := f.brokerOn(s)
	var running sync.WaitGroup
	f.t.Cleanup(running.Wait)
	running.Go(func() { sweeper.RunSweeper(f.t.Context()) })
}

func TestAJobIsRescuedWhileAPurgeIsStuck(t *testing.T) {
	for name, expiredJobs := range map[string]int{"one expired job": 1, "a backlog": 120} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, func(o *broker.Options) {
				o.Lease = 100 * time.Millisecond
				o.KeepJobs = time.Millisecond
			})
			for range expiredJobs {
				f.complete(f.submit("old", ""), job.Usage{})
			}
			lost := f.submit("lost", "")
			_, err := f.claim(lost, warm)
			testenv.Must(t, err)
			f.sweepOn(hookedStore{f.store, func(ctx context.Context, txn store.Txn) error {
				for _, key := range txn.Delete {
					if strings.HasPrefix(key, "job/") {
						<-ctx.Done()
						return ctx.Err()
					}
				}
				return nil
			}})
			testenv.Eventually(t, 15*time.Second, "the lost job has ended", func() bool {
				j, err := f.Job(t.Context(), lost.ID)
				return err == nil && j.State == job.Failed
			})
		})
	}
}

func TestOneCallersUnreadableRecordDoesNotStopAnothersExpiry(t *testing.T) {
	f := setUp(t, func(o *broker.Options) { o.KeepConversations = time.Millisecond })
	j := f.submit("c", "")
	f.complete(j, job.Usage{})
	testenv.Must(t, f.store.Commit(t.Context(), store.Txn{ID: store.NewVersion(), Put: map[string][]byte{
		"recent/another/agent/7fffffffffffffff/0": nil,
		"context/another/agent/0":                 []byte("not JSON"),
	}}))
	testenv.Eventually(t, 10*time.Second, "the context has expired", func() bool {
		_ = f.Sweep(t.Context()) // it reports the bad record
		c, err := f.Conversation(t.Context(), j.Conversation)
		return err == nil && c.Expired
	})
}

// The keys and counters here are written out, since they are what earlier releases have stored.
func TestOldUsageAndExpiryMarksAreDeleted(t *testing.T) {
	f := setUp(t, func(o *broker.Options) { o.Lease = 100 * time.Millisecond })
	daysAgo := func(days int) time.Time { return time.Now().UTC().AddDate(0, 0, -days) }
	seed := store.Txn{ID: store.NewVersion(), Put: map[string][]byte{}, Add: map[string]store.Delta{}}
	addUsage := func(age int) (key string, counters []string) {
		day := daysAgo(age).Format(time.DateOnly)
		key = "usage/" + day + "/oidc:a%2Fb/agent/"
		counters = []string{key + "turns", key + "failed", key + "input", key + "cached", key + "output", key + "microusd"}
		counters = append(counters, "tokens/"+day+"/oidc:a/b")
		seed.Put[key] = []byte("A")
		for _, counter := range counters {
			seed.Add[counter] = store.Delta{By: 7}
		}
		return key, counters
	}
	addContext := func(id string, age int, expired bool) string {
		sum := sha256.Sum256([]byte(id))
		key := "context/a/agent/" + hex.EncodeToString(sum[:16])
		address := job.Address{Caller: "a", Agent: "agent", ID: id}
		encoded, err := record.Encode(&job.Conversation{Address: address, UID: job.NewToken(), Expired: expired, UpdatedAt: daysAgo(age)})
		testenv.Must(t, err)
		seed.Put[key] = encoded
		return key
	}
	oldUsage, oldCounters := addUsage(401)
	keptUsage, keptCounters := addUsage(399)
	gone := []string{oldUsage, addContext("1", 91, true)}
	kept := []string{keptUsage, addContext("2", 89, true), addContext("3", 500, false)}
	seed.Put["context/a/agent/0"] = []byte("not JSON")
	testenv.Must(t, f.store.Commit(t.Context(), seed))

	f.sweepOn(f.store)
	testenv.Eventually(t, 15*time.Second, "the old records are gone", func() bool {
		entries, err := f.store.Get(t.Context(), gone...)
		return err == nil && entries[0].Version == "" && entries[1].Version == ""
	})
	entries, entriesErr := f.store.Get(t.Context(), kept...)
	old, oldErr := f.store.Counts(t.Context(), oldCounters...)
	recent, err := f.store.Counts(t.Context(), keptCounters...)
	testenv.Must(t, errors.Join(entriesErr, oldErr, err))
	for i, entry := range entries {
		if entry.Version == "" {
			t.Errorf("%s was deleted", kept[i])
		}
	}
	for i := range old {
		if old[i] != 0 || recent[i] != 7 {
			t.Errorf("%s is %d, and %s is %d", oldCounters[i], old[i], keptCounters[i], recent[i])
		}
	}
}

func TestAJobFailsOnceItsAgentHasHadNoWorkerForTooLong(t *testing.T) {
	f := setUp(t, func(o *broker.Options) {
		o.Lease = 40 * time.Millisecond
		o.WorkerWait = 100 * time.Millisecond
	})
	ended := f.sweepUntil(f.submit("c", ""), job.Failed)
	wantCode(t, ended.Result.Error, job.AgentUnavailable)
	if waited := ended.EndedAt.Sub(ended.AcceptedAt); waited < f.options.WorkerWait {
		t.Errorf("the job failed after %v, before its %v were up", waited, f.options.WorkerWait)
	}
}

func TestAJobThatBusyWorkersLeaveWaitsItsWholeTimeInTheQueue(t *testing.T) {
	f := setUp(t, func(o *broker.Options) {
		o.Lease = 40 * time.Millisecond
		o.WorkerWait = time.Millisecond
		o.QueueTime = 200 * time.Millisecond
	})
	stop, err := f.bus.OnReadiness("agent", func(string) bus.Readiness { return bus.Readiness{Ready: true} })
	testenv.Must(t, err)
	defer stop()
	wantCode(t, f.sweepUntil(f.submit("c", ""), job.Failed).Result.Error, job.Busy)
}

func TestADrainingWorkerCountsAsItsAgentsWorker(t *testing.T) {
	f := setUp(t, func(o *broker.Options) { o.Lease = time.Microsecond })
	answerAs := func(agent string) (stop func()) {
		stop, err := f.bus.OnLoadRequest(func() bus.WorkerLoad { return bus.WorkerLoad{Agent: agent, Running: 1} })
		testenv.Must(t, err)
		return stop
	}
	j := f.submit("c", "")
	isUnserved := func() bool {
		testenv.Must(t, f.Sweep(t.Context()))
		return !f.wantState(j, job.Dispatched).UnservedSince.IsZero()
	}
	defer answerAs("another")()
	testenv.Eventually(t, 10*time.Second, "the job has no worker", isUnserved)
	defer answerAs("agent")()
	testenv.Eventually(t, 10*time.Second, "the job has a worker", func() bool { return !isUnserved() })
}

// sleepingStore holds up every read while its lock is taken, as if the process that uses it were asleep.
type sleepingStore struct {
	store.Store
	asleep sync.RWMutex
}

func (s *sleepingStore) waitUntilAwake() {
	s.asleep.RLock()
	defer s.asleep.RUnlock()
}

func (s *sleepingStore) Get(ctx context.Context, keys ...string) ([]store.Entry, error) {
	s.waitUntilAwake()
	return s.Store.Get(ctx, keys...)
}

func (s *sleepingStore) Keys(ctx context.Context, from, to string, limit int) ([]string, error) {
	s.waitUntilAwake()
	return s.Store.Keys(ctx, from, to, limit)
}

func TestASweeperThatHasSleptGivesLeasesTime(t *testing.T) {
	const lease = time.Second
	f := setUp(t, func(o *broker.Options) { o.Lease = lease })
	sleeper := &sleepingStore{Store: f.store}
	f.sweepOn(sleeper)
	waitUntilTaken := func(j *job.Job) *job.Job {
		ended, err := f.Await(t.Context(), j.ID)
		testenv.Must(t, err)
		return ended
	}
	waitUntilTaken(&f.mustClaim(f.submit("before", ""), warm).Job) // which shows that the sweeper has settled

	sleeper.asleep.Lock()
	claim := f.mustClaim(f.submit("during", ""), warm)
	time.Sleep(time.Until(claim.Job.Due))
	woke := time.Now()
	sleeper.asleep.Unlock()
	if given := waitUntilTaken(&claim.Job).EndedAt.Sub(woke); given < lease/2 {
		t.Errorf("the lease was taken %v after the sleep, want at least %v", given, lease/2)
	}
}
