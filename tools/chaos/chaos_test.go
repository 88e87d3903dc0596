// Package chaos_test breaks each part of a deployment under load, and checks the promises.
// The seed fixes the faults and the load, though not how they interleave.
package chaos_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

var (
	seed      = flag.Uint64("chaos.seed", 1, "chooses the faults and the load")
	minJobs   = flag.Int64("chaos.jobs", 500, "the least number of jobs")
	minFaults = flag.Int("chaos.faults", 22, "the least number of faults")
)

func TestThePromisesHoldWhileEachPartBreaks(t *testing.T) {
	d := deploy(t)
	random := rand.New(rand.NewPCG(*seed, 1<<32))
	load := startLoad(t, d.gateways, *seed)
	defer load.stop()
	developers := startTeam(load, d.remote, *seed)
	faults := allFaults(d, random)
	caused := 0
	isEnough := func() bool {
		return caused >= *minFaults && load.accepted.Load() >= *minJobs && developers.hasTakenEachKindOfStep()
	}
	for !isEnough() && !t.Failed() {
		if caused%len(faults) == 0 { // each kind comes once in a round
			shuffle(random, faults)
		}
		time.Sleep(randomDuration(random, lease/4))
		faults[caused%len(faults)](randomDuration(random, 2*lease))
		caused++
	}
	load.stop()

	outcomes := checkPromises(t, load, d.promptLog)
	t.Logf("seed %d: %d jobs and %d faults; outcomes: %v", *seed, load.accepted.Load(), caused, outcomes)
	t.Logf("steps on the repository: %v", developers.done)
	if int64(outcomes["completed"]) < load.accepted.Load()*8/10 {
		t.Errorf("too few turns completed: %v", outcomes)
	}
	checkStorage(t, d, load, developers)
	d.wantNoProcessLeft(t)
}

func randomDuration(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(limit)))
}

func TestARollingRestartUnderLoadFailsNoTurn(t *testing.T) {
	d := deploy(t)
	load := startLoad(t, d.gateways, *seed)
	defer load.stop()
	for _, service := range slices.Concat(d.workers, d.gateways) {
		target := load.accepted.Load() + 60
		testenv.Eventually(t, time.Minute, "turns go on", func() bool { return load.accepted.Load() > target })
		rig.Equal(t, service.Stop(), 0)
		service.LoseDisk() // a new pod has a new disk
		service.Start()
	}
	load.stop()
	rig.Equal(t, checkPromises(t, load, d.promptLog), map[string]int{"completed": int(load.accepted.Load())})
}
