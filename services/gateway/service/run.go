package service

import (
	"context"

	"github.com/agentshim/agentshim/pkg/api"
)

// run submits a job, waits for as long as the call may, and returns what there is by then.
func (t *Turns) run(ctx context.Context, conn Connection, call turnCall) (Reply, error) {
	timeout := call.limits.timeout()
	mayDefer := conn.DeferAfter > 0 && timeout == noTimeout && (conn.AsksPerson || !call.request.Interactive)
	if mayDefer {
		timeout = conn.DeferAfter
		conn.OnProgress = nil
	}
	call.waits = !call.background && timeout != 0
	// With these copies, nothing refers to the prompt while the call waits.
	limits := call.limits
	background := call.background
	waiting, cancel := t.waiter.limit(ctx, timeout)
	defer cancel()
	accepted, err := t.submitter.submit(waiting, conn, call)
	if err != nil {
		return Reply{}, err
	}
	var reply Reply
	if background {
		reply.Handle = handleOf(accepted.job, api.StatusSpawned)
	} else {
		j := t.waiter.waitToDeliver(waiting, conn, accepted.job)
		if mayDefer && !j.State.Final() {
			return Reply{Deferred: j}, nil
		}
		if reply, err = t.results.Deliver(ctx, conn, j, limits); err != nil {
			return Reply{}, err
		}
	}
	if accepted.joined {
		reply.markJoined()
	}
	return reply, nil
}
