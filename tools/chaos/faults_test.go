package chaos_test

import (
	"math/rand/v2"
	"reflect"
	"syscall"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// fault breaks something for up to that long, and mends it before it returns.
type fault func(duration time.Duration)

// allFaults returns one fault of each kind. Each picks its victim at random when it is called.
func allFaults(d *deployment, random *rand.Rand) []fault {
	workers := serversOf(d.workers)
	parts := [][]*testenv.Server{serversOf(d.gateways), workers, d.nats, {d.redis}}
	var faults []fault
	for _, servers := range parts {
		for _, harm := range []func(*testenv.Server, time.Duration){crash, restart, pause} {
			faults = append(faults, func(duration time.Duration) { harm(pick(random, servers), duration) })
		}
	}
	return append(faults,
		// Workers get a second share, since the most can go wrong with them. This time, they come back as new pods do.
		func(duration time.Duration) { replace(pick(random, d.workers), duration, crashing) },
		func(duration time.Duration) { replace(pick(random, d.workers), duration, draining) },
		// This pause is long enough for another worker to take the turns over, which is what fencing is for.
		func(duration time.Duration) { pause(pick(random, workers), 2*lease+duration/4) },
		func(duration time.Duration) { disconnect(pick(random, d.redisLinks), duration) },
		func(duration time.Duration) { disconnect(pick(random, d.natsLinks), duration) },
		func(time.Duration) { loseCommitReplies(d.redisLinks) },
	)
}

func serversOf(services []*rig.Service) []*testenv.Server {
	servers := make([]*testenv.Server, len(services))
	for i, service := range services {
		servers[i] = service.Server
	}
	return servers
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

func shuffle[T any](random *rand.Rand, items []T) { random.Shuffle(len(items), reflect.Swapper(items)) }

func crash(server *testenv.Server, duration time.Duration) {
	server.Kill()
	time.Sleep(duration / 4)
	server.Start()
}

func restart(server *testenv.Server, duration time.Duration) {
	server.Stop()
	time.Sleep(duration / 4)
	server.Start()
}

// replace ends a worker in one of the ways below, and starts it again on an empty disk.
func replace(worker *rig.Service, duration time.Duration, end func(*testenv.Server)) {
	end(worker.Server)
	worker.LoseDisk()
	time.Sleep(duration / 4)
	worker.Server.Start() // It cannot be ready until earlier faults have healed.
}

func crashing(server *testenv.Server) { server.Kill() }

func draining(server *testenv.Server) { server.Stop() }

func pause(server *testenv.Server, duration time.Duration) {
	server.Signal(syscall.SIGSTOP)
	time.Sleep(duration)
	server.Signal(syscall.SIGCONT)
}

func disconnect(links []*link, duration time.Duration) {
	for _, l := range links {
		l.down.Store(true)
		l.closeConnections()
	}
	time.Sleep(duration)
	for _, l := range links {
		l.down.Store(false)
	}
}

// loseCommitReplies leaves each process in doubt about its next three commits.
func loseCommitReplies(redisLinks [][]*link) {
	for _, links := range redisLinks {
		links[0].repliesToLose.Add(3)
	}
}
