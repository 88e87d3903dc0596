package broker

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

// ErrForkExists means that a fork was to go by the ID of a context that exists.
var ErrForkExists = errors.New("a fork is a new context, and one with this context_id exists: choose another")

// fork copies what a new context takes from another, as that was after its last turn.
func (b *Broker) fork(ctx context.Context, s *Submission, uid string) (forked *job.Context, err error) {
	for range 2 { // a turn that ends meanwhile may replace the packs
		var from *job.Context
		if from, err = b.Context(ctx, *s.ForkFrom); err != nil {
			return nil, err
		}
		if forked, err = b.copyContext(ctx, from, s, uid); !errors.Is(err, bus.ErrDamaged) {
			return forked, err
		}
	}
	return nil, job.Errorf(job.SessionLost, "the context to fork: %v", err)
}

func (b *Broker) copyContext(ctx context.Context, from *job.Context, s *Submission, uid string) (_ *job.Context, err error) {
	old := from.Memory
	switch {
	case old.Unsaved:
		return nil, job.Errorf(job.StoreError, "the last turn of the context to fork could not be saved: send it another first")
	case old.Revision == "":
		return nil, job.Errorf(job.Busy, "the context to fork has not finished a turn yet: wait for that")
	}
	c := &job.Context{
		Format: job.Format, Address: s.Context, UID: uid, OneShot: s.Request.OneShot, Place: job.Place{Private: from.Place.Directory == "", Source: from.Place.Source},
		Memory: job.Memory{Revision: job.NewToken(), Path: old.Path, LeftOut: old.LeftOut, BaseCommit: old.BaseCommit, Tree: old.Tree},
	}
	c.Memory.SetUpIgnored = old.SetUpIgnored
	var copying errgroup.Group
	copying.Go(func() (err error) {
		c.Memory.Workspace, err = snapshot.Copy(ctx, b.bus, old.Workspace, WorkspaceOwner(uid))
		return err
	})
	if from.Address.Agent == s.Context.Agent && !c.OneShot {
		c.Turns, c.Memory.SessionID, c.Memory.Answered = from.Turns, old.SessionID, old.Answered
		c.Memory.History = old.History.ForFork()
		copying.Go(func() (err error) {
			c.Memory.Transcript, err = snapshot.Copy(ctx, b.bus, old.Transcript, TranscriptOwner(uid))
			return err
		})
	}
	if old.Changes.Head != nil && !c.OneShot {
		copying.Go(func() (err error) {
			c.Memory.Changes, err = diff.Copy(ctx, b.bus, old.Changes.Head, ChangesOwner(uid))
			return err
		})
	}
	return c, copying.Wait()
}
