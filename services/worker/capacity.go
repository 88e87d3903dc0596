package worker

import (
	"cmp"
	"math"
	"runtime"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/agent"
)

const (
	// commandsMB is the memory that is allowed for the commands of each running job.
	commandsMB = 100
	// preparedForBurst is how many jobs a caller may run at once by default, and so how many workspaces one repository may need.
	preparedForBurst = 8
)

// capacity is how much a worker takes on.
type capacity struct {
	// jobs is how many jobs run at once, and starts how many CLIs start at once.
	jobs   int
	starts int
	spares int
	// prepared is how many workspaces are kept ready, and preparedForOne how many of them for one set of repositories.
	prepared       int
	preparedForOne int
	// memory is how many bytes the CLIs may use before idle ones are closed.
	memory int64
}

// usableMemory returns how many bytes this process's CLIs may use, or 0 if that is unknown.
// A container is ours alone, except for the agents' commands. Of a whole machine we take half.
func usableMemory() int64 {
	system, _ := memlimit.FromSystem()
	if container, err := memlimit.FromCgroup(); err == nil && container < system {
		return int64(container * 3 / 4)
	}
	return int64(system / 2)
}

// capacityFor works out what the settings leave open from the worker's share of the memory, in bytes.
func capacityFor(settings *config.Settings, about agent.Description, memory int64) capacity {
	memoryMB := cmp.Or(int(settings.MemoryMB), int(memory>>20))
	// A CLI doubles in size as its conversation grows.
	fit := memoryMB / (2*about.MemoryMB + commandsMB)
	c := capacity{
		jobs:   cmp.Or(int(settings.MaxTurns), min(max(fit, 2), 64)),
		starts: 2 * runtime.GOMAXPROCS(0),
		spares: min(max(fit/3, 1), 2),
		// Their CLIs leave half of the memory to the conversations.
		prepared:       min(max(memoryMB/2/about.MemoryMB, 1), 2*preparedForBurst),
		preparedForOne: preparedForBurst,
		memory:         int64(memoryMB) << 20,
	}
	if settings.Spares != nil {
		c.spares = int(*settings.Spares)
	}
	switch {
	case settings.SandboxSocket != "":
		c.jobs = 1
		c.spares = min(c.spares, 1)
		c.prepared = 2
		c.memory = math.MaxInt64 / 2 // The only CLI lies in a container with a limit of its own.
	case bool(settings.OneConversation):
		c.jobs = 1
		c.spares = 0
		c.prepared = min(c.prepared, 2)
	}
	if settings.Prepared != nil {
		c.prepared = int(*settings.Prepared)
		c.preparedForOne = c.prepared
	}
	return c
}
