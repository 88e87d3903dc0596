package steps

import (
	"context"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/services/worker/keyproxy"
)

// maxHold is how long a save may keep tool calls waiting. One that takes longer, as the first in a large repository may,
// goes on beside the tools. A write to NATS fails sooner than this, so an outage is known by then.
const maxHold = 15 * time.Second

// Admit implements keyproxy.Gate.
func (k *Keeper) Admit(ctx context.Context) error {
	return k.hold(ctx, k.config.Claim.AwaitLease)
}

// Open implements keyproxy.Gate.
func (k *Keeper) Open() keyproxy.Exchange {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.step.Gated = true
	k.openResponses++
	return &exchange{keeper: k}
}

// hold runs a wait with the turn's clock stopped. Once the turn is over, nothing may pass, so it blocks until ctx ends.
// An error at once would have the CLI try again, while it is being stopped.
func (k *Keeper) hold(ctx context.Context, wait func(context.Context) error) error {
	resume := k.config.Clock.pause()
	defer resume()
	waiting, cancel := context.WithCancel(k.working)
	defer cancel()
	disarm := context.AfterFunc(ctx, cancel)
	defer disarm()

	if err := wait(waiting); err == nil && k.working.Err() == nil {
		return nil
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

// awaitSave blocks until the latest save has ended, or has held the turn up for too long.
func (k *Keeper) awaitSave(ctx context.Context) error {
	k.mu.Lock()
	s := k.save
	k.mu.Unlock()
	if s == nil {
		return nil
	}
	for k.held.Load() < int64(maxHold) {
		select {
		case <-s.done:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(tick):
		}
		// Only the save's own work counts, and neither an outage nor a freeze.
		if !blob.IsWaiting(k.working) && k.config.Claim.HoldsLease() {
			k.held.Add(int64(tick))
		}
	}
	return nil
}

// exchange implements keyproxy.Exchange.
type exchange struct {
	keeper *Keeper
	// calls are those of the response. They are guarded by the keeper's lock.
	calls []*entry
}

func (x *exchange) Awaited() []string {
	k := x.keeper
	k.mu.Lock()
	defer k.mu.Unlock()
	var ids []string
	for _, e := range k.callLog.in(running) {
		if e.id != "" {
			ids = append(ids, e.id)
		}
	}
	return ids
}

func (x *exchange) Send(ctx context.Context, answered []string) error {
	k := x.keeper
	k.mu.Lock()
	endsStep := k.callLog.answer(func(e *entry) bool { return e.id == "" || e.orphaned || slices.Contains(answered, e.id) })
	mayMove := endsStep && k.dueMove() != nil
	if endsStep {
		k.askToSave()
		k.save.requestSent = !mayMove
	}
	k.mu.Unlock()

	return k.hold(ctx, func(ctx context.Context) error {
		// If the save moves the turn, the model's answer would be paid for in vain.
		if mayMove {
			if err := k.awaitSave(ctx); err != nil {
				return err
			}
		}
		return k.config.Claim.AwaitLease(ctx)
	})
}

func (x *exchange) Call(ctx context.Context, call keyproxy.ToolCall) error {
	k := x.keeper
	return k.hold(ctx, func(ctx context.Context) error {
		if err := k.awaitSave(ctx); err != nil {
			return err
		}
		k.locate(k.working)
		k.mu.Lock()
		x.calls = append(x.calls, k.callLog.add(call.ID, newCall(call.Tool, k.config.Secrets.String(call.Input))))
		k.callCount++
		k.mu.Unlock()
		return k.commit(ctx, false)
	})
}

func (x *exchange) End(whole bool) {
	k := x.keeper
	k.mu.Lock()
	defer k.mu.Unlock()
	k.openResponses--
	for _, e := range x.calls {
		e.orphaned = !whole
	}
}
