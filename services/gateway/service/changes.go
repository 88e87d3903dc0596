package service

import (
	"context"
	"errors"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/gateway/budget"
)

// Changes reads what a turn or a whole conversation has changed, file by file. For a running turn, that is up to its last step.
type Changes struct {
	jobs  *Jobs
	files *Files
	blobs blob.Store
}

// List returns the changed files.
func (c *Changes) List(ctx context.Context, conn Connection, ref api.ChangesRef) (api.ChangeList, error) {
	found, err := c.find(ctx, conn, ref)
	if err != nil || found.changes == nil {
		return api.ChangeList{Files: []api.ChangedFile{}, Unknown: true}, err
	}
	return reserving(ctx, func(memory *budget.Reservation) (api.ChangeList, error) {
		list := api.ChangeList{Files: []api.ChangedFile{}, Behind: found.isBehind}
		patch, err := diff.Open(ctx, c.blobs, found.changes, found.scope, memory.Grow)
		if err != nil {
			return list, unreadable(err, "the changes")
		}
		err = patch.EachChange(func(change diff.Change) {
			if len(list.Files) == maxListedFiles {
				list.More++
				return
			}
			file := api.ChangedFile{FileName: fileNameOf(change.Path), Status: verbOf(change), Version: change.Version}
			list.Files = append(list.Files, file)
		})
		if err != nil {
			return list, unreadable(err, "the changes")
		}
		return list, memory.Grow(int64(len(list.Files)) * listedFileBytes)
	})
}

func verbOf(change diff.Change) string {
	switch {
	case change.IsAdded:
		return "added"
	case change.IsDeleted:
		return "deleted"
	}
	return "changed"
}

// Patch returns the patch of one path, or of all if that is empty, with the memory to write it.
func (c *Changes) Patch(ctx context.Context, conn Connection, ref api.ChangesRef, path string) (diff.Patch, error) {
	found, err := c.find(ctx, conn, ref)
	if err != nil {
		return nil, err
	}
	if found.changes == nil {
		return nil, errors.New("no changes are recorded here")
	}
	patch, err := reserving(ctx, func(memory *budget.Reservation) (diff.Patch, error) {
		return diff.Open(ctx, c.blobs, found.changes, found.scope, memory.Grow)
	})
	if err != nil {
		return nil, unreadable(err, "the changes")
	}
	if path != "" {
		return patch.Only(path), nil
	}
	return patch, nil
}

type foundChanges struct {
	// changes is nil if they are not known.
	changes  *job.Changes
	scope    diff.Scope
	isBehind bool
}

func (c *Changes) find(ctx context.Context, conn Connection, ref api.ChangesRef) (foundChanges, error) {
	if ref.JobID != "" {
		j, err := c.jobs.Find(ctx, conn, ref.JobID)
		if err != nil {
			return foundChanges{}, err
		}
		return foundChanges{changes: changesOf(j), scope: diff.Turn}, nil
	}
	conversation, err := c.files.findAtLastStep(ctx, conn, ref.ConversationRef, ref.OtherCaller)
	if err != nil {
		return foundChanges{}, err
	}
	checkpoint := conversation.Checkpoint
	found := foundChanges{scope: diff.SinceStart, isBehind: checkpoint.ChangesBehind || checkpoint.Unsaved}
	isOutsideGit := conversation.Workspace.Directory != "" && checkpoint.BaseCommit == "" && checkpoint.Changes.Head == nil
	if !isOutsideGit {
		found.changes = &job.Changes{Head: checkpoint.Changes.Head}
	}
	return found, nil
}
