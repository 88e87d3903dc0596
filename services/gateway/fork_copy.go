package gateway

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

// copyForFork copies what a new context takes from another, as that was after its last turn.
func (g *Gateway) copyForFork(ctx context.Context, source job.Address, s *broker.Submission, uid string) (forked *job.Conversation, err error) {
	for range 2 { // a turn that ends meanwhile may replace the packs
		var from *job.Conversation
		if from, err = g.broker.Conversation(ctx, source); err != nil {
			return nil, err
		}
		if forked, err = g.copyContext(ctx, from, s, uid); !errors.Is(err, blob.ErrDamaged) {
			return forked, err
		}
	}
	return nil, job.Errorf(job.SessionLost, "the context to fork: %v", err)
}

func (g *Gateway) copyContext(ctx context.Context, from *job.Conversation, s *broker.Submission, uid string) (_ *job.Conversation, err error) {
	old := from.Checkpoint
	switch {
	case old.Unsaved:
		return nil, job.Errorf(job.StoreError, "the last turn of the context to fork could not be saved: send it another first")
	case old.Revision == "":
		return nil, job.Errorf(job.Busy, "the context to fork has not finished a turn yet: wait for that")
	}
	c := &job.Conversation{
		Address: s.Conversation, UID: uid, OneShot: s.Request.Kind.IsOneShot(), Workspace: job.Workspace{Private: from.Workspace.Directory == "", Source: from.Workspace.Source},
		Checkpoint: job.Checkpoint{Revision: job.NewToken(), WorkspacePath: old.WorkspacePath, LeftOut: old.LeftOut, BaseCommit: old.BaseCommit, Tree: old.Tree},
	}
	c.Checkpoint.SetUpIgnored = old.SetUpIgnored
	var copying errgroup.Group
	copying.Go(func() (err error) {
		c.Checkpoint.Files, err = snapshot.Copy(ctx, g.blobs, old.Files, broker.WorkspaceOwner(uid))
		return err
	})
	if from.Address.Agent == s.Conversation.Agent && !c.OneShot {
		c.Turns = from.Turns
		c.Checkpoint.SessionID = old.SessionID
		c.Checkpoint.Answered = old.Answered
		c.Checkpoint.History = old.History.ForFork()
		copying.Go(func() (err error) {
			c.Checkpoint.Transcript, err = snapshot.Copy(ctx, g.blobs, old.Transcript, broker.TranscriptOwner(uid))
			return err
		})
	}
	if old.Changes.Head != nil && !c.OneShot {
		copying.Go(func() (err error) {
			c.Checkpoint.Changes, err = diff.Copy(ctx, g.blobs, old.Changes.Head, broker.ChangesOwner(uid))
			return err
		})
	}
	return c, copying.Wait()
}
