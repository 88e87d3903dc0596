package worker

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// fakePeers has work in its queue.
type fakePeers struct {
	loads atomic.Pointer[[]bus.WorkerLoad]
}

func newFakePeers(loads []bus.WorkerLoad) *fakePeers {
	p := &fakePeers{}
	p.set(loads)
	return p
}

func (p *fakePeers) set(loads []bus.WorkerLoad)           { p.loads.Store(&loads) }
func (*fakePeers) HasQueued(context.Context, string) bool { return true }
func (p *fakePeers) WorkerLoads(context.Context) ([]bus.WorkerLoad, error) {
	return *p.loads.Load(), nil
}

func TestAFullWorkerTakesQueuedWorkOnlyWhenNoOtherHasForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const workerWait = 30 * time.Second
		ctx := t.Context()
		ablePeer := []bus.WorkerLoad{{Agent: "claude", Capacity: 1}}
		noAblePeer := []bus.WorkerLoad{{Agent: "claude"}, {Agent: "codex", Capacity: 1}}
		others := newFakePeers(noAblePeer)
		isFull := false
		obstacle := func() error {
			if isFull {
				return workspace.ErrDiskFull
			}
			return nil
		}
		gate := &gate{agent: "claude", peers: others, obstacle: obstacle, workerWait: workerWait}
		if !gate.mayPull(ctx) || !gate.mayTake(ctx) {
			t.Fatal("a worker with room was kept from the queue")
		}

		isFull = true
		if gate.mayTake(ctx) {
			t.Error("work was taken although the disk filled during the pull")
		}
		others.set(ablePeer)
		gate.mayPull(ctx)
		time.Sleep(workerWait)
		if gate.mayPull(ctx) {
			t.Error("a full worker competed with an able one")
		}

		others.set(noAblePeer)
		gate.mayPull(ctx)
		time.Sleep(workerWait - time.Second)
		if gate.mayPull(ctx) {
			t.Error("the work was let through before its time")
		}
		time.Sleep(time.Second)
		if !gate.mayPull(ctx) || !gate.mayTake(ctx) {
			t.Error("work that nobody else can take was left waiting")
		}
		others.set(ablePeer)
		if gate.mayTake(ctx) {
			t.Error("work was taken although a peer started during the pull")
		}
	})
}
