//go:build cluster

package cluster_test

import (
	"testing"

	"github.com/agentshim/agentshim/tools/rig"
)

func aHogFailsAlone(t *testing.T, r release) {
	// Each hog asks for more than the kubelet would allow its pod, but not for so much that it could harm the machine.
	for _, hog := range []struct{ name, command, value string }{
		{"Memory", `python3 -c 'kept = [b"x" * 2**20 for _ in range(3000)]; print(len(kept))'`, "workers.claude.resources.limits.memory"},
		{"Disk", "dd if=/dev/zero of=hog bs=1M count=12000", "workers.claude.diskGi"},
		{"DiskInTmp", "dd if=/dev/zero of=/tmp/hog bs=1M count=12000", "workers.claude.diskGi"},
	} {
		t.Run(hog.name, func(t *testing.T) {
			r := r.in(t)
			client := r.install("workers.claude.replicas=2", "workers.claude.resources.limits.memory=1Gi", "workers.claude.diskGi=1")
			workers := r.readyWorkers()
			finishOther := r.beginTurn(t, client.Talk("claude"), "[[shell echo unharmed]]")
			talk := client.Talk("claude", rig.Args{"repo": r.repo})
			talk.Say("[[note before]] [[shell echo work >work.txt]]")

			turn := talk.Send("[[shell " + hog.command + "]]")
			turn.Want(t, "failed", "limit_exceeded")
			rig.Contains(t, turn.RawError, hog.value)

			rig.Contains(t, finishOther(), "unharmed")
			talk.Recalls("before")
			rig.Contains(t, shell(talk, "cat work.txt"), "ok\nwork")
			r.waitForWorkers()
			rig.Equal(t, r.readyWorkers(), workers)
			rig.Equal(t, r.kubectl("get", "events", "--field-selector=reason=Evicted", "--output=name"), "")
		})
	}
}
