// Package chaos_test breaks each part of a deployment under load, and checks the promises.
// The seed fixes the faults and the load, though not how they interleave.
package chaos_test

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/tools/rig"
)

var (
	seed   = flag.Uint64("chaos.seed", 1, "chooses the faults and the load")
	jobs   = flag.Int64("chaos.jobs", 500, "the least number of jobs")
	faults = flag.Int("chaos.faults", 22, "the least number of faults")
)

const lease = 2 * time.Second

type deployment struct {
	*load
	workers               []*rig.Service
	redis                 *testenv.Server
	nats                  []*testenv.Server
	redisLinks, natsLinks [][]*link
	journal               string
}

// deploy starts two gateways and three workers, each with links of its own to Redis and to three NATS servers.
func deploy(t *testing.T) *deployment {
	r := rig.New(t).StandIn()
	d := &deployment{load: &load{t: t}, nats: testenv.NATSCluster(t), journal: filepath.Join(testenv.Dir(t), "journal")}
	d.redis, _ = testenv.Redis(t)
	r.Env = r.Env.With(rig.Env{
		"SHIM_LEASE_S": fmt.Sprint(lease.Seconds()), "SHIM_NATS_REPLICAS": "3", "SHIM_ISOLATION": "user", "SHIM_PERMISSION": "full", "SHIM_IDLE_S": "3",
		"SHIM_NATS_PASSWORD": testenv.Password, "SHIM_REDIS_PASSWORD": testenv.Password, "SHIM_MAX_TURNS": "6", "SHIM_LOG_LEVEL": "warn",
		"SHIM_LOG_DIR": testenv.Dir(t), "STANDIN_JOURNAL": d.journal, "SHIM_PASS_ENV": "STANDIN_*",
	})
	linked := func() rig.Env {
		toRedis := newLink(t, d.redis.Address)
		var toNATS []*link
		var urls []string
		for _, server := range d.nats {
			toNATS = append(toNATS, newLink(t, server.Address))
			urls = append(urls, "nats://agentshim@"+toNATS[len(toNATS)-1].address)
		}
		d.redisLinks, d.natsLinks = append(d.redisLinks, []*link{toRedis}), append(d.natsLinks, toNATS)
		return rig.Env{"SHIM_REDIS_URL": "redis://" + toRedis.address, "SHIM_NATS_URL": strings.Join(urls, ",")}
	}
	d.gateways = []*rig.Service{r.Gateway(linked()), r.Gateway(linked())}
	d.workers = []*rig.Service{r.Worker("claude", linked()), r.Worker("claude", linked()), r.Worker("claude", linked())}
	return d
}

// faults returns each kind of fault, as a function that causes it and undoes it after a while.
func (d *deployment) faults(random *rand.Rand) (all []func(time.Duration)) {
	servers := func(services []*rig.Service) (servers []*testenv.Server) {
		for _, service := range services {
			servers = append(servers, service.Server)
		}
		return servers
	}
	for _, part := range [][]*testenv.Server{servers(d.gateways), servers(d.workers), servers(d.workers), d.nats, {d.redis}} {
		for _, stop := range []func(*testenv.Server){(*testenv.Server).Kill, func(s *testenv.Server) { s.Stop() }} {
			all = append(all, func(lasting time.Duration) {
				server := part[random.IntN(len(part))]
				stop(server)
				time.Sleep(lasting / 4)
				server.Start()
			})
		}
		all = append(all, func(lasting time.Duration) {
			server := part[random.IntN(len(part))]
			server.Signal(syscall.SIGSTOP)
			time.Sleep(lasting)
			server.Signal(syscall.SIGCONT)
		})
	}
	for _, groups := range [][][]*link{d.redisLinks, d.natsLinks} {
		all = append(all, func(lasting time.Duration) {
			links := groups[random.IntN(len(groups))]
			for _, l := range links {
				l.down.Store(true)
				l.cut()
				defer l.down.Store(false)
			}
			time.Sleep(lasting)
		})
	}
	return append(all, func(time.Duration) {
		for _, links := range d.redisLinks {
			links[0].swallow.Add(3)
		}
	})
}

func TestThePromisesHoldWhileEachPartBreaks(t *testing.T) {
	d := deploy(t)
	random := rand.New(rand.NewPCG(*seed, 1<<32))
	var calm atomic.Bool
	var running sync.WaitGroup
	defer running.Wait()
	defer calm.Store(true)
	running.Go(func() { d.run(12, *seed, calm.Load) })
	kinds := d.faults(random)
	caused := 0
	for ; (caused < *faults || d.accepted.Load() < *jobs) && !t.Failed(); caused++ {
		if caused%len(kinds) == 0 { // each kind comes once in a round
			random.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
		}
		time.Sleep(time.Duration(random.Int64N(int64(lease / 4))))
		kinds[caused%len(kinds)](time.Duration(random.Int64N(int64(2 * lease))))
	}
	calm.Store(true)
	running.Wait()
	outcomes := d.check(d.journal)
	t.Logf("seed %d: %d jobs and %d faults; outcomes: %v", *seed, d.accepted.Load(), caused, outcomes)
	if int64(outcomes["completed"]) < d.accepted.Load()*8/10 {
		t.Errorf("too few turns completed: %v", outcomes)
	}
	d.wantNoProcessLeft()
}

func (d *deployment) wantNoProcessLeft() {
	for _, worker := range d.workers {
		worker.Kill()
	}
	testenv.Eventually(d.t, 5*time.Second, "no process is left", func() bool {
		environments, _ := filepath.Glob("/proc/[0-9]*/environ")
		return !slices.ContainsFunc(environments, func(file string) bool {
			environment, _ := os.ReadFile(file) // it may have ended
			return bytes.Contains(environment, []byte(d.journal)) && bytes.Contains(environment, []byte(job.TurnVariable))
		})
	})
}

func TestARollingRestartUnderLoadFailsNoTurn(t *testing.T) {
	d := deploy(t)
	var done atomic.Bool
	var running sync.WaitGroup
	defer running.Wait()
	defer done.Store(true)
	running.Go(func() { d.run(12, *seed, done.Load) })
	for _, service := range slices.Concat(d.workers, d.gateways) {
		target := d.accepted.Load() + 60
		testenv.Eventually(t, time.Minute, "turns go on", func() bool { return d.accepted.Load() > target })
		rig.Equal(t, service.Stop(), 0)
		service.LoseDisk() // a new pod has a new disk
		service.Start()
	}
	done.Store(true)
	running.Wait()
	rig.Equal(t, d.check(d.journal), map[string]int{"completed": int(d.accepted.Load())})
}
