// Package apply writes a stored change set to a folder of the user's, or takes one turn out of it.
//
// It is a three-way merge of each file, in git's form: between the version that the change began with, the one that it ended
// with, and the one in the folder. All files are merged before any is written, so a conflict changes nothing.
// git runs only in a shadow repository. The folder is written from here, never in a .git and never through a link.
package apply

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
	"github.com/agentshim/agentshim/services/worker/git/shadow"
)

// Folder is a folder of the user's, which the caller has locked.
type Folder struct {
	// Root is the folder. Nothing outside it is written.
	Root *os.Root
	// View looks at it. The paths of a change set are relative to its top, which is the folder or lies above it.
	View *shadow.Shadow
	// Rights says which files the job may read and replace.
	Rights disk.Rights
}

// Request says what to write.
type Request struct {
	// Changes is a change set. All that its conversation has changed is applied, unless Reverse asks to undo its own turn.
	Changes *blob.Ref
	Reverse bool
	// Earlier, if set, is what the folder was last given of the same conversation.
	Earlier *job.Applied
	// BeforeWrite, if set, can still stop the job with an error. After it, the writing is not interrupted.
	BeforeWrite func() error
}

// Result says what has been written.
type Result struct {
	// Changed are the paths that were written or deleted, in order.
	Changed []string
	// Notes say what else the caller has to know.
	Notes []string
}

// ConflictError names the files that the folder has changed in another way than the change set has.
type ConflictError struct{ Paths []string }

func (e *ConflictError) Error() string {
	return fmt.Sprintf("nothing was changed, since the folder has other changes to %s: "+
		"undo or set aside those, or merge the job's diff by hand", gitcmd.SomeOf(e.Paths))
}

// Apply changes either all files that need it, or none.
func Apply(ctx context.Context, folder Folder, blobs blob.Store, request Request) (Result, error) {
	files, err := newFiles(folder)
	if err != nil {
		return Result{}, err
	}
	wanted, err := loadWanted(ctx, folder.View, blobs, request)
	if errors.Is(err, blob.ErrDamaged) {
		return Result{}, job.Errorf(job.StoreError, "the job's changes cannot be read: %v", err)
	}
	if err != nil {
		return Result{}, err
	}
	p := &planner{files: files, view: folder.View, wanted: wanted}
	edits, err := p.plan(ctx)
	if err != nil {
		return Result{}, err
	}
	result := Result{Notes: slices.Concat(wanted.notes, p.notes)}
	if len(edits) == 0 {
		return result, nil
	}
	w, err := stage(ctx, files, renderer{view: folder.View, files: files, contents: wanted.contents}, edits)
	if err != nil {
		return Result{}, err
	}
	if request.BeforeWrite != nil {
		if err := request.BeforeWrite(); err != nil {
			return Result{}, errors.Join(err, w.discard())
		}
	}
	for _, e := range edits {
		result.Changed = append(result.Changed, e.path)
	}
	return result, w.commit()
}
