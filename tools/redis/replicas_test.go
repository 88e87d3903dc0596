package redis_test

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

const (
	patience = time.Minute
	// documentedACL is what docs/operations.md says is enough. It withholds INFO.
	documentedACL = "~agentshim:* +@read +@write +@scripting +@connection"
)

// replicated is a primary with its replicas.
type replicated struct {
	t        *testing.T
	primary  *testenv.Server
	url      string
	admin    *redis.Client
	replicas []*testenv.Server
}

func startReplicated(t *testing.T, replicas int) *replicated {
	t.Parallel()
	r := &replicated{t: t}
	r.primary, r.url = testenv.Redis(t, "--repl-diskless-sync-delay", "0")
	r.admin = redis.NewClient(&redis.Options{Addr: r.primary.Address, Password: testenv.Password})
	t.Cleanup(func() { testenv.Must(t, r.admin.Close()) })
	for range replicas {
		replica, _ := testenv.Redis(t, "--replicaof", "127.0.0.1", portOf(r.primary.Address), "--masterauth", testenv.Password)
		r.replicas = append(r.replicas, replica)
	}
	r.catchUp()
	return r
}

// catchUp returns once each replica has all that was written on its disk.
func (r *replicated) catchUp() {
	conn := r.admin.Conn()
	defer conn.Close()
	testenv.Must(r.t, conn.Incr(r.t.Context(), "caught-up").Err())
	testenv.Eventually(r.t, patience, "the replicas have caught up", func() bool {
		reached, err := conn.WaitAOF(r.t.Context(), 0, len(r.replicas), time.Second).Result()
		return err == nil && reached[1] == int64(len(r.replicas))
	})
}

// openAs opens the store as a user with those rules.
func (r *replicated) openAs(rules string) *store.Redis {
	command := []any{"ACL", "SETUSER", "user", "on", ">" + testenv.Password}
	for rule := range strings.FieldsSeq(rules) {
		command = append(command, rule)
	}
	testenv.Must(r.t, r.admin.Do(r.t.Context(), command...).Err())
	s := openRedis(r.t, "redis://user:"+testenv.Password+"@"+r.primary.Address)
	testenv.Must(r.t, s.Check(r.t.Context()))
	return s
}

func (r *replicated) wantCommit(s store.Store, txn store.Txn, want error) {
	r.t.Helper()
	if err := s.Commit(r.t.Context(), txn); !errors.Is(err, want) {
		r.t.Fatalf("Commit gave %v, want %v", err, want)
	}
}

func replicatedPut(key string) store.Txn {
	return store.Txn{
		ID:         store.NewVersion(),
		Expect:     map[string]store.Version{key: ""},
		Put:        map[string][]byte{key: nil},
		Urgent:     true,
		Replicated: true,
	}
}

func TestACommitIsUncertainUntilAReplicaHasIt(t *testing.T) {
	for name, rules := range map[string]string{"WithINFO": "~* +@all", "WithTheDocumentedACL": documentedACL} {
		t.Run(name, func(t *testing.T) {
			r := startReplicated(t, 1)
			s := r.openAs(rules)
			r.wantCommit(s, replicatedPut("before"), nil)
			r.replicas[0].Signal(syscall.SIGSTOP)
			r.wantCommit(s, putKey(), nil)
			txn := replicatedPut("during")
			r.wantCommit(s, txn, store.ErrUncertain)

			// Each of these has nothing to write, and a connection that has never written.
			check := store.Txn{ID: store.NewVersion(), Expect: map[string]store.Version{"during": txn.ID}, Replicated: true}
			r.wantCommit(openRedis(t, r.url), txn, store.ErrUncertain)
			r.wantCommit(openRedis(t, r.url), check, store.ErrUncertain)

			r.replicas[0].Signal(syscall.SIGCONT)
			r.catchUp()
			r.wantCommit(s, txn, nil)
			if denied := r.admin.ACLLog(t.Context(), 10).Val(); len(denied) > 1 { // Check's CONFIG is one
				t.Errorf("the ACL's log has %+v", denied[0])
			}
		})
	}
}

func TestOneReplicaIsEnoughOnceTheOthersHaveHadTheirTime(t *testing.T) {
	r := startReplicated(t, 2)
	r.replicas[0].Signal(syscall.SIGSTOP)
	began := time.Now()
	r.wantCommit(openRedis(t, r.url), replicatedPut("key"), nil)
	if waited := time.Since(began); waited < 900*time.Millisecond {
		t.Errorf("the commit waited %v for the other replica, want a second", waited)
	}
}

func TestACommitGoesOnWithoutAReplicaThatIsGoneUnlessRedisForbidsThat(t *testing.T) {
	r := startReplicated(t, 1)
	s := openRedis(t, r.url)
	r.replicas[0].Signal(syscall.SIGSTOP)
	txn := replicatedPut("key")
	r.wantCommit(s, txn, store.ErrUncertain)
	testenv.Must(t, r.admin.ClientKillByFilter(t.Context(), "TYPE", "replica").Err()) // as repl-timeout does

	testenv.Must(t, r.admin.ConfigSet(t.Context(), "min-replicas-to-write", "1").Err())
	if err := s.Commit(t.Context(), txn); err == nil || !strings.Contains(err.Error(), "NOREPLICAS") {
		t.Errorf("with min-replicas-to-write, Commit gave %v, want a refusal", err)
	}
	testenv.Must(t, r.admin.ConfigSet(t.Context(), "min-replicas-to-write", "0").Err())
	r.wantCommit(s, txn, nil)
}

func TestAFullRedisStillConfirmsACommitThatIsSentAgain(t *testing.T) {
	r := startReplicated(t, 1)
	s := openRedis(t, r.url)
	testenv.Must(t, r.admin.ConfigSet(t.Context(), "maxmemory", "1").Err())
	txn := replicatedPut("key")
	r.wantCommit(s, txn, nil)
	r.wantCommit(s, txn, nil)
}

func TestNothingWaitsIfTheACLWithholdsWAIT(t *testing.T) {
	for name, rules := range map[string]string{"Alone": "~* +@all -wait", "AndINFO": documentedACL + " -wait"} {
		t.Run(name, func(t *testing.T) {
			r := startReplicated(t, 1)
			s := r.openAs(rules)
			r.replicas[0].Signal(syscall.SIGSTOP)
			r.wantCommit(s, replicatedPut("key"), nil)
		})
	}
}

func TestARedisWithoutReplicasGetsOneRequestForACommit(t *testing.T) {
	r := startReplicated(t, 0)
	s := r.openAs(documentedACL)
	replies := func() string {
		return r.admin.InfoMap(t.Context(), "stats").Item("Stats", "total_writes_processed")
	}
	testenv.Must(t, r.admin.ConfigResetStat(t.Context()).Err())
	r.wantCommit(s, putKey(), nil)
	plain := replies()
	testenv.Must(t, r.admin.ConfigResetStat(t.Context()).Err())
	r.wantCommit(s, replicatedPut("other"), nil)
	if got := replies(); got != plain || got == "" {
		t.Errorf("Redis has sent %q replies, and %q for a commit that is not replicated", got, plain)
	}
}

// failover is a broker that finds its Redis through Sentinel, with one job.
type failover struct {
	*replicated
	broker *broker.Broker
	job    *job.Job
}

func setUpFailover(t *testing.T) *failover {
	f := &failover{replicated: startReplicated(t, 1)}
	sentinel, url := startSentinel(t, f.primary)
	testenv.Eventually(t, patience, "Sentinel knows the replica", func() bool { return strings.Contains(sentinel.Log(), "+slave") })
	shared, err := backend.Open(t.Context(), openRedis(t, url), testenv.Bus(t), "")
	testenv.Must(t, err)
	f.broker = broker.New(shared, broker.Options{Lease: time.Hour, QueueTime: time.Hour, ConversationJobs: 1})
	f.job, _, err = f.broker.Submit(t.Context(), broker.Submission{
		Conversation: job.Address{Caller: "caller", Agent: "agent", ID: "conversation"},
		Request:      job.Request{Kind: job.KindTurn},
	})
	testenv.Must(t, err)
	return f
}

func (f *failover) claim(ctx context.Context, worker string, warm bool) (*broker.Claim, error) {
	offer, err := f.broker.Inspect(ctx, bus.Work{JobID: f.job.ID, Conversation: f.job.Conversation})
	if err != nil {
		return nil, err
	}
	return offer.Claim(ctx, worker, warm)
}

// during runs a commit that reaches the primary and not the replica, and has the replica promoted. It returns once commit has
// succeeded and the new primary takes writes.
func (f *failover) during(commit func() error, hasArrived func(*job.Job) bool) {
	f.catchUp()
	replica := f.replicas[0]
	replica.Signal(syscall.SIGSTOP)
	committed := make(chan error, 1)
	go func() { committed <- commit() }()
	testenv.Eventually(f.t, patience, "the primary has the commit", func() bool { return hasArrived(f.read()) })

	f.primary.Kill()
	replica.Kill() // which loses what waits in its socket
	replica.Start()
	promoted := openRedis(f.t, "redis://:"+testenv.Password+"@"+replica.Address)
	testenv.Eventually(f.t, patience, "the replica is promoted", func() bool { return promoted.Commit(f.t.Context(), putKey()) == nil })
	testenv.Must(f.t, <-committed)
}

func (f *failover) read() (j *job.Job) {
	testenv.Eventually(f.t, patience, "the job can be read", func() bool {
		j, _ = f.broker.Job(f.t.Context(), f.job.ID)
		return j != nil
	})
	return j
}

func isRunning(j *job.Job) bool { return j.State == job.Running }

func TestAFailoverDoesNotLetASecondWorkerRunATurn(t *testing.T) {
	f := setUpFailover(t)
	f.during(func() error {
		_, err := f.claim(t.Context(), "first", true)
		return err
	}, isRunning)
	f.read()
	if _, err := f.claim(t.Context(), "second", true); !errors.Is(err, broker.ErrFenced) {
		t.Errorf("the second worker's claim gave %v, want %v", err, broker.ErrFenced)
	}
}

func TestAFailoverDoesNotForgetThatAColdTurnHasBegun(t *testing.T) {
	f := setUpFailover(t)
	claim, err := f.claim(t.Context(), "first", false)
	testenv.Must(t, err)
	f.during(func() error { return claim.Begin(t.Context(), job.Workspace{}) }, isRunning)
	if j := f.read(); !isRunning(j) || j.Turn != 1 {
		t.Errorf("the job is %s in turn %d, want running in turn 1", j.State, j.Turn)
	}
}

func TestAFailoverDoesNotForgetAToolCall(t *testing.T) {
	f := setUpFailover(t)
	claim, err := f.claim(t.Context(), "first", true)
	testenv.Must(t, err)
	hasStep := func(j *job.Job) bool { return j.Step != nil }
	f.during(func() error {
		_, err := claim.SaveStep(t.Context(), job.Step{Calls: []job.Call{{Tool: "Bash", Input: "migrate"}}}, nil)
		return err
	}, hasStep)
	if !hasStep(f.read()) {
		t.Error("the call was let through, and the new primary does not have it")
	}
}
