package worker

import (
	"cmp"
	"runtime"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// capacity is how much a worker takes on.
type capacity struct {
	turns, starts, spares int
	// memory is the bytes that its CLIs may use before idle ones are closed.
	memory int64
}

// measure fills in from the machine what the settings leave open.
func measure(settings *config.Settings, about agent.Description, sharing int) capacity {
	// A container is ours alone, but for the agents' commands. Of a whole machine we take half.
	system, _ := memlimit.FromSystem() // unknown is 0, which gives the least of everything
	usable := system / 2
	if container, err := memlimit.FromCgroup(); err == nil && container < system {
		usable = container * 3 / 4
	}
	memoryMB := cmp.Or(int(settings.MemoryMB), int(usable>>20)/sharing)
	// A CLI doubles as its conversation grows, and its commands need room too.
	const commandsMB = 100
	fit := memoryMB / (2*about.MemoryMB + commandsMB)
	c := capacity{
		turns:  cmp.Or(int(settings.MaxTurns), min(max(fit, 2), 64)),
		starts: 2 * runtime.GOMAXPROCS(0),
		spares: min(max(fit/3, 1), 2),
		memory: int64(memoryMB) << 20,
	}
	if settings.Spares != nil {
		c.spares = int(*settings.Spares)
	}
	if settings.OneContext {
		c.turns = 1
		c.spares = 0
	}
	return c
}
