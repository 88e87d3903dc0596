package worker

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentshim/agentshim/pkg/bus"
)

func TestTheSlotsOfAllOfAnAgentsWorkersAreCountedOnceSomeoneAsks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		loads := []bus.WorkerLoad{
			{Agent: "claude", Capacity: 2},
			{Agent: "claude", Capacity: 4, Running: 1},
			{Agent: "claude", Running: 1}, // It is draining.
			{Agent: "codex", Capacity: 8},
		}
		others := newFakePeers(loads)
		count := &slotCount{agent: "claude", peers: others, own: 2, wanted: make(chan struct{}, 1)}
		go count.run(t.Context())
		want := func(slots int) {
			t.Helper()
			synctest.Wait()
			if got := count.get(); got != slots {
				t.Errorf("there are %d slots, want %d", got, slots)
			}
		}
		time.Sleep(time.Hour)
		want(2)
		want(7)
		synctest.Wait()
		others.set(loads[:2])
		time.Sleep(maxCountInterval)
		want(6)
	})
}
