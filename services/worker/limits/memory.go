package limits

import (
	"context"
	"fmt"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

const (
	// fastestGrowth is about how many bytes a second a few cores can fill. The checks come sooner as the room shrinks.
	fastestGrowth  = 8 << 30
	minMemoryPause = 10 * time.Millisecond
	maxMemoryPause = time.Second
	// minMemoryMargin is the least room at which a turn is stopped. With a larger limit, it is a sixteenth of that.
	minMemoryMargin = 64 << 20
)

// checkMemory stops the largest turn if the container is nearly full, and returns the time until the next check.
func (g *Guard) checkMemory(_ context.Context, watches []*Watch) time.Duration {
	memory := g.config.Memory()
	if memory.Limit == 0 {
		return maxMemoryPause
	}
	g.lastLimit.Store(memory.Limit)
	for _, w := range watches {
		w.kills.CompareAndSwap(-1, memory.Kills)
	}
	room := memory.Limit - max(memory.Limit/16, minMemoryMargin) - memory.Used
	if room > 0 {
		return min(max(time.Duration(room/(fastestGrowth/1000))*time.Millisecond, minMemoryPause), maxMemoryPause)
	}
	culprit, bytes := largest(watches, func(w *Watch) int64 { return w.turn.Memory() })
	if !g.config.OwnContainer && bytes < memory.Limit/minShare {
		return maxMemoryPause / 4 // No turn is to blame, and finding that out is costly.
	}
	culprit.stop(g.memoryError("the turn was stopped, since its commands had nearly used up"), false)
	return minMemoryPause
}

// explainExit returns an error if the kernel seems to have killed the turn's program for memory, or else nil.
func (w *Watch) explainExit() *job.Error {
	g := w.guard
	memory := g.config.Memory()
	killsBefore := w.kills.Load()
	switch {
	case memory.Gone && g.lastLimit.Load() > 0:
		return g.memoryError("the agent's container was killed, most likely since the turn's commands passed")
	case killsBefore >= 0 && memory.Kills > killsBefore:
		return g.memoryError("the kernel killed a process, since the commands that were running passed")
	}
	return nil
}

func (g *Guard) memoryError(what string) *job.Error {
	value := "the memory limit of the worker's container"
	if g.config.ChartValues != "" {
		value = g.config.ChartValues + ".resources.limits.memory"
	}
	return job.Errorf(job.LimitExceeded, "%s the memory limit of %s. The conversation can go on: have the agent use less, or raise %s",
		what, mebibytes(g.lastLimit.Load()), value)
}

func mebibytes(bytes int64) string { return fmt.Sprintf("%d MiB", bytes>>20) }
