package service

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

// forker makes a new conversation from the last checkpoint of another.
type forker struct {
	broker *broker.Broker
	blobs  blob.Store
}

// forkTarget describes the conversation to make.
type forkTarget struct {
	address job.Address
	uid     string
	oneShot bool
}

// fork copies the source's blobs, and returns the new conversation's record without storing it.
func (f *forker) fork(ctx context.Context, source job.Address, target forkTarget) (*job.Conversation, error) {
	forked, err := f.copyLatest(ctx, source, target)
	if errors.Is(err, blob.ErrDamaged) { // a turn that ended meanwhile may have replaced the packs
		forked, err = f.copyLatest(ctx, source, target)
	}
	if errors.Is(err, blob.ErrDamaged) {
		return nil, job.Errorf(job.SessionLost, "the conversation to fork: %v", err)
	}
	return forked, err
}

func (f *forker) copyLatest(ctx context.Context, address job.Address, target forkTarget) (*job.Conversation, error) {
	source, err := f.broker.Conversation(ctx, address)
	if err != nil {
		return nil, err
	}
	old := source.Checkpoint
	switch {
	case old.Unsaved:
		return nil, job.Errorf(job.StoreError, "the last turn of the conversation to fork could not be saved: send it another first")
	case old.Revision == "":
		return nil, job.Errorf(job.Busy, "the conversation to fork has not finished a turn yet: wait for that")
	}
	forked := emptyFork(source, target)
	checkpoint := &forked.Checkpoint
	var copying errgroup.Group
	copying.Go(func() (err error) {
		checkpoint.Files, err = snapshot.Copy(ctx, f.blobs, old.Files, broker.WorkspaceOwner(target.uid))
		return err
	})
	// Another agent cannot read this agent's transcript, and a review is meant to see only the files.
	if address.Agent == target.address.Agent && !target.oneShot {
		forked.Turns = source.Turns
		checkpoint.SessionID = old.SessionID
		checkpoint.Answered = old.Answered
		checkpoint.History = old.History.ForFork()
		copying.Go(func() (err error) {
			checkpoint.Transcript, err = snapshot.Copy(ctx, f.blobs, old.Transcript, broker.TranscriptOwner(target.uid))
			return err
		})
	}
	if old.Changes.Head != nil && !target.oneShot {
		copying.Go(func() (err error) {
			checkpoint.Changes, err = diff.Copy(ctx, f.blobs, old.Changes.Head, broker.ChangesOwner(target.uid))
			return err
		})
	}
	return forked, copying.Wait()
}

// emptyFork returns the fork's record with all that describes the workspace, and no blob yet.
func emptyFork(source *job.Conversation, target forkTarget) *job.Conversation {
	old := source.Checkpoint
	return &job.Conversation{
		Address:   target.address,
		UID:       target.uid,
		OneShot:   target.oneShot,
		Workspace: job.Workspace{Private: source.Workspace.Directory == "", Source: source.Workspace.Source},
		Checkpoint: job.Checkpoint{
			Revision:      job.NewToken(),
			WorkspacePath: old.WorkspacePath,
			LeftOut:       old.LeftOut,
			BaseCommit:    old.BaseCommit,
			Tree:          old.Tree,
			SetUpIgnored:  old.SetUpIgnored,
		},
	}
}
