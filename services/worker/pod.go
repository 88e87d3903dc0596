package worker

import (
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/container"
	"github.com/agentshim/agentshim/services/worker/limits"
	"github.com/agentshim/agentshim/services/worker/pool"
)

// sandboxOf returns nil for no pod, and not an interface that holds nil.
func sandboxOf(pod *container.Pod) pool.Sandbox {
	if pod == nil {
		return nil
	}
	return pod.Sandbox
}

// newGuard watches the memory of the container that the agents run in, which is the worker's own unless there is a pod.
func newGuard(settings *config.Settings, pod *container.Pod) *limits.Guard {
	guard := limits.Config{
		Memory:       limits.FindCgroup("/").Memory,
		DataDir:      settings.DataDir,
		MaxDataBytes: int64(settings.MaxDataMB) << 20,
		ChartValues:  settings.ChartValues,
	}
	if pod != nil {
		guard.Memory = pod.Memory
		guard.OwnContainer = true
	}
	return limits.NewGuard(guard)
}
