package worker

import (
	"testing"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/agent"
)

func TestPreparedWorkspacesLeaveHalfOfTheMemoryUnlessTheyAreSet(t *testing.T) {
	about := agent.Description{MemoryMB: 200}
	for name, test := range map[string]struct {
		settings    config.Settings
		memoryMB    int64
		all, forOne int
	}{
		"unknown memory":   {all: 1, forOne: 8},
		"a laptop":         {memoryMB: 4000, all: 10, forOne: 8},
		"a large machine":  {memoryMB: 1 << 20, all: 16, forOne: 8},
		"a set count":      {settings: config.Settings{Prepared: new(config.Number(20))}, all: 20, forOne: 20},
		"one conversation": {settings: config.Settings{OneConversation: true}, memoryMB: 4000, all: 2, forOne: 8},
	} {
		got := capacityFor(&test.settings, about, test.memoryMB<<20)
		if got.prepared != test.all || got.preparedForOne != test.forOne {
			t.Errorf("%s: got %d, and %d for one repository, want %d and %d", name, got.prepared, got.preparedForOne, test.all, test.forOne)
		}
	}
}

func TestCapacityFollowsTheMemoryUnlessItIsSet(t *testing.T) {
	about := agent.Description{MemoryMB: 200}
	for name, test := range map[string]struct {
		settings     config.Settings
		memoryMB     int64
		jobs, spares int
	}{
		"unknown memory":   {jobs: 2, spares: 1},
		"a laptop":         {memoryMB: 4000, jobs: 8, spares: 2},
		"a large machine":  {memoryMB: 1 << 20, jobs: 64, spares: 2},
		"a set budget":     {settings: config.Settings{MemoryMB: 1500}, memoryMB: 1 << 20, jobs: 3, spares: 1},
		"set counts":       {settings: config.Settings{MaxTurns: 100, Spares: new(config.Number)}, jobs: 100, spares: 0},
		"one conversation": {settings: config.Settings{MaxTurns: 100, OneConversation: true}, jobs: 1, spares: 0},
	} {
		got := capacityFor(&test.settings, about, test.memoryMB<<20)
		if got.jobs != test.jobs || got.spares != test.spares {
			t.Errorf("%s: got %d jobs and %d spares, want %d and %d", name, got.jobs, got.spares, test.jobs, test.spares)
		}
	}
}
