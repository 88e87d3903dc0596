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
	minJobs   = flag.Int64("chaos.jobs", 200, "the least number of jobs")
	minFaults = flag.Int("chaos.faults", 22, "the least number of faults")
)

func TestThePromisesHoldWhileEachPartBreaks(t *testing.T) {
	d := deploy(t)
	random := rand.New(rand.NewPCG(*seed, 1<<32))
	load := startLoad(t, d, *seed)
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

	t.Logf("seed %d: %d faults and %v", *seed, caused, &load.ended)
	t.Logf("steps on the repository: %v", developers.done)
	checkPromises(t, d, load)
	// A run of under a thousand jobs may have one turn that loses its worker too often.
	if failed := len(load.ended.failures); failed > max(1, load.ended.jobs/1000) {
		t.Errorf("too few completed: %d of %d jobs did not, which is over 0.1%%", failed, load.ended.jobs)
	}
	if load.ended.resumed == 0 {
		t.Error("no fault has interrupted a turn")
	}
	checkStorage(t, d, load, developers)
	d.wantNoProcessLeft(t)
}

func randomDuration(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(limit)))
}

func TestARollingRestartUnderLoadFailsNoTurn(t *testing.T) {
	d := deploy(t)
	load := startLoad(t, d, *seed)
	defer load.stop()
	for _, service := range slices.Concat(d.workers, d.gateways) {
		target := load.accepted.Load() + 15
		testenv.Eventually(t, time.Minute, "turns go on", func() bool { return load.accepted.Load() > target })
		rig.Equal(t, service.Stop(), 0)
		service.LoseDisk() // a new pod has a new disk
		service.Start()
	}
	load.stop()
	t.Log(&load.ended)
	checkPromises(t, d, load)
	rig.Equal(t, len(load.ended.failures), 0)
}
