package pool

import (
	"context"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// followUpTime is how long a conversation's warm CLI keeps prepared workspaces from being made in a sandbox container.
// Programs follow up within seconds. A person who takes longer waits for a CLI's start, which is far less than a checkout.
const followUpTime = time.Minute

// Sandbox is a place that has the files and the processes of one directory at a time. *container.Sandbox documents the methods.
type Sandbox interface {
	TryClaim(dir string, yield func()) bool
	Hold(ctx context.Context, dir string) error
	Release(dir string)
	SetReadOnly(ctx context.Context, readOnly bool) error
}

// Enter must be called before an acquired entry's files are used. If the worker has a sandbox container, it takes that until the
// entry is given back, and ends the CLI of whichever entry had it before.
func (p *Pool[P]) Enter(ctx context.Context, entry *Entry[P]) error {
	if p.config.Sandbox == nil {
		return nil
	}
	p.CloseIdleExcept(entry.Dir.Name)
	return p.config.Sandbox.Hold(ctx, entry.Dir.Path)
}

// SetPermission must be called after Enter and before a CLI is used, while nothing is reading the entry's files.
func (p *Pool[P]) SetPermission(ctx context.Context, permission job.Permission) error {
	if p.config.Sandbox == nil {
		return nil
	}
	return p.config.Sandbox.SetReadOnly(ctx, permission == job.Read)
}

// leave undoes Enter, and does nothing for an entry that has not entered.
func (p *Pool[P]) leave(entry *Entry[P]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leaveLocked(entry)
}

func (p *Pool[P]) leaveLocked(entry *Entry[P]) {
	if p.config.Sandbox == nil {
		return
	}
	p.config.Sandbox.Release(entry.Dir.Path)
	for _, wake := range p.onLeave {
		wake()
	}
}

// lastWarmUse returns when a conversation that still has its CLI was last used, or the zero time.
func (p *Pool[P]) lastWarmUse() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, entry := range p.idleNewestFirst() {
		if entry.hasCLI() {
			return entry.lastUsed
		}
	}
	return time.Time{}
}

// wantsCLI reports whether an assignment's spare is to have its CLI started. In a sandbox container only one can: the most needed
// spare of the Spares that a job has asked last, while no conversation's CLI is there.
func (s *Spares[P]) wantsCLI(a assignment[P]) bool {
	if s.pool.config.Sandbox == nil {
		return !s.config.WithoutCLI
	}
	return a.isFirst && s.pool.lastAsked.Load() == s && s.pool.lastWarmUse().IsZero()
}

// claim reports whether work on a directory may begin for an assignment. A job that then needs the sandbox container calls yield.
// It must be called with mu held.
func (s *Spares[P]) claim(a assignment[P], dir workspace.Dir, yield func()) bool {
	sandbox := s.pool.config.Sandbox
	if sandbox == nil {
		return true
	}
	if !sandbox.TryClaim(dir.Path, yield) {
		return false
	}
	// A turn may have ended, and left its CLI there, since the assignment was looked at.
	if !s.needsSandbox(a) {
		sandbox.Release(dir.Path)
		return false
	}
	return true
}

// needsSandbox is needsWork for a worker with a sandbox container, where all work ends the CLI that is there.
// It must be called with mu held.
func (s *Spares[P]) needsSandbox(a assignment[P]) bool {
	order := a.customer.order
	k := a.customer.kind
	if order.Files != nil && (a.spare == nil || !s.isComplete(a.spare, k)) {
		return time.Since(s.pool.lastWarmUse()) > followUpTime
	}
	if !s.wantsCLI(a) {
		return false
	}
	if a.spare == nil || a.spare.key != order.Key || !a.spare.hasFreshCLI() {
		return true
	}
	return order.Files != nil && time.Since(k.checked) > pollInterval
}
