//go:build cluster

package cluster_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/tools/rig"
)

// newWorker waits until a rollout has made a pod that is none of the old ones, and meets the condition.
func (r release) newWorker(old map[string]int, what string, holds func(pod) bool) pod {
	r.t.Helper()
	var found pod
	r.eventually(what, func() bool {
		return slices.ContainsFunc(r.workers(), func(p pod) bool {
			found = p
			_, isOld := old[p.Metadata.Name]
			return !isOld && holds(p)
		})
	})
	return found
}

func theDenseModeRefusesThisKernel(t *testing.T, r release) {
	r.install(oneWorker)
	old := r.readyWorkers()
	// Nothing listens at this address, so a worker that waited for its servers before it refused would not get to say why.
	r.applyCurrent(oneWorker, "workerDefaults.mode=dense", "workers.claude.env.SHIM_NATS_URL=nats://"+hostAddress+":4222")
	refused := r.newWorker(old, "the dense worker has exited", func(p pod) bool { return p.worker().LastState.Terminated.ExitCode != 0 })
	rig.Contains(t, refused.worker().LastState.Terminated.Message, "6.12", "workers.claude.mode")
	rig.Equal(t, r.readyWorkers(), old)
}

func aWorkerWithNoKeyReplacesNothing(t *testing.T, r release) {
	talk := r.install(oneWorker).Talk("claude")
	old := r.readyWorkers()
	r.kubectl("create", "secret", "generic", "no-key", "--from-literal=ANTHROPIC_BASE_URL="+r.modelURL)
	r.applyCurrent(oneWorker, "workers.claude.existingSecret=no-key")
	r.newWorker(old, "the new worker has named the missing key", func(p pod) bool {
		return strings.Contains(r.try("kubectl", "logs", p.Metadata.Name, "--container=worker").Out, "ANTHROPIC_API_KEY")
	})
	// This is time for several probes, and for minReadySeconds to pass if one of them succeeded.
	r.try("kubectl", "rollout", "status", workerDeployment, "--timeout", (30*time.Second).String()).Want(t, 1, "timed out")
	rig.Equal(t, r.readyWorkers(), old)
	rig.Equal(t, talk.Say("[[say still here]]").Output, "still here")

	// Without the old pod's ReplicaSet, the agent has only the worker with no key.
	for name := range old {
		owner := r.kubectl("get", "pod", name, "--output=jsonpath={.metadata.ownerReferences[0].name}")
		r.kubectl("delete", "replicaset", owner, "--cascade=foreground")
	}
	rig.Equal(t, len(r.readyWorkers()), 0)
	r.helmTest().Want(t, 1, "FAIL", "claude")
}
