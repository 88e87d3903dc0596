package chaos_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/tools/rig"
)

const lease = 2 * time.Second

// deployment is two gateways and three workers, on Redis and a cluster of three NATS servers.
type deployment struct {
	gateways []*rig.Service
	workers  []*rig.Service
	redis    *testenv.Server
	nats     []*testenv.Server
	// redisLinks and natsLinks hold the links of each gateway and worker, so that one can be cut off alone.
	redisLinks [][]*link
	natsLinks  [][]*link
	remote     *remote
	witness    *witness
	journal    *journal
}

func deploy(t *testing.T) *deployment {
	d := &deployment{nats: testenv.NATSCluster(t), remote: newRemote(t), witness: newWitness(t), journal: newJournal(t)}
	d.redis, _ = testenv.Redis(t)
	r := rig.New(t).StandIn()
	r.Env = r.Env.With(rig.Env{
		"SHIM_LEASE_S":        fmt.Sprint(lease.Seconds()),
		"SHIM_INPUT_S":        fmt.Sprint(inputTime.Seconds()),
		"SHIM_INPUT_SLOT_S":   fmt.Sprint(slotTime.Seconds()),
		"SHIM_CLAUDE_TOKEN":   strangersToken,
		"SHIM_NATS_REPLICAS":  "3",
		"SHIM_NATS_PASSWORD":  testenv.Password,
		"SHIM_REDIS_PASSWORD": testenv.Password,
		"SHIM_ISOLATION":      "context",
		"SHIM_PERMISSION":     "full",
		"SHIM_IDLE_S":         "3",
		"SHIM_MAX_TURNS":      "6",
		"SHIM_PREPARED":       "2",
		"SHIM_ALLOWED_REPOS":  d.remote.url(),
		"SHIM_KEEP_BASES_S":   "1",
		"SHIM_LOG_LEVEL":      "warn",
		"SHIM_LOG_DIR":        testenv.Dir(t),
		"SHIM_PASS_ENV":       "STANDIN_*,JOURNAL",
		"STANDIN_ASKS_MODEL":  "1",
		"STANDIN_CALLS_TO":    d.journal.address,
		"JOURNAL":             d.journal.device(),
		"ANTHROPIC_BASE_URL":  d.witness.url,
	})
	for range 2 {
		d.gateways = append(d.gateways, r.Gateway(d.addLinks(t)))
	}
	for range 3 {
		// As root, a worker would scan the system's programs after each restart.
		d.workers = append(d.workers, r.OrdinaryWorker("claude", d.addLinks(t)))
	}
	return d
}

// addLinks makes links to Redis and NATS for one more process, and returns the settings with which it uses them.
func (d *deployment) addLinks(t *testing.T) rig.Env {
	toRedis := newLink(t, d.redis.Address)
	d.redisLinks = append(d.redisLinks, []*link{toRedis})
	var toNATS []*link
	var urls []string
	for _, server := range d.nats {
		l := newLink(t, server.Address)
		toNATS = append(toNATS, l)
		urls = append(urls, "nats://agentshim@"+l.address)
	}
	d.natsLinks = append(d.natsLinks, toNATS)
	return rig.Env{"SHIM_REDIS_URL": "redis://" + toRedis.address, "SHIM_NATS_URL": strings.Join(urls, ",")}
}

// wantNoProcessLeft kills the workers, and sees that all their CLIs end.
func (d *deployment) wantNoProcessLeft(t *testing.T) {
	for _, worker := range d.workers {
		worker.Kill()
	}
	testenv.Eventually(t, 5*time.Second, "no process is left", func() bool {
		environments, _ := filepath.Glob("/proc/[0-9]*/environ")
		return !slices.ContainsFunc(environments, func(file string) bool {
			environment, _ := os.ReadFile(file) // the process may have ended
			return bytes.Contains(environment, []byte(d.journal.device()+"\x00")) && bytes.Contains(environment, []byte(job.TurnVariable))
		})
	})
}
