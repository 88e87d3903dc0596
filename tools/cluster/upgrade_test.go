//go:build cluster

package cluster_test

import (
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestUpgradeFromTheLastRelease(t *testing.T) {
	r := newRelease(t).in(t)
	releasedChart := testenv.Root(".cache", "cluster", "released", "deploy", "helm", "agentshim")
	r.apply(releasedChart, "image.tag=released", "settings.SHIM_ONE_CONTEXT=true")
	r.waitForRollout()
	talk := r.client().Talk("claude", rig.Args{"repo": r.repo})
	oldPod := podIn(t, talk.Say("[[note before]] [[shell echo before >work.txt; "+printPod+"]]").Output)

	finish := r.beginTurn(t, talk, "[[note during]] [[shell echo during >>work.txt; "+printPod+"]]")
	r.applyCurrent()
	r.waitForRollout()
	rig.Equal(t, podIn(t, finish()), oldPod)
	r.waitForWorkers()

	talk.Recalls("before, during")
	output := shell(talk, "cat work.txt; git log --format=%s; pwd; "+printPod)
	rig.Contains(t, output, "before\nduring\na commit\n/data/sandbox/work")
	rig.Lacks(t, podIn(t, output), oldPod)
	r.helmTest().Want(t, 0)
}
