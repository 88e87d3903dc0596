package workspace

import (
	"context"
	"fmt"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/git"
)

// PatchRequest says which changes Patch is to show.
type PatchRequest struct {
	// Base, if set, is a branch, tag or commit. The patch starts where HEAD left it.
	Base string
	// IsFork says that the workspace is a copy of another conversation's. Without a Base, the patch then has everything
	// that this conversation did. In any other workspace it has what is not committed.
	IsFork bool
	// MaxBytes bounds the patch's text.
	MaxBytes int
}

// Patch is a workspace's changes, for an agent to read.
type Patch struct {
	Text string
	// LeftOut are the changed paths that Text does not show.
	LeftOut []string
}

// Patch compares the files as they are now with a commit.
func (w *Workspace) Patch(ctx context.Context, j Job, checkpoint job.Checkpoint, request PatchRequest) (Patch, error) {
	if _, err := w.gitView(j.settings(), checkpoint).FindTop(); err != nil && !request.IsFork {
		return Patch{}, fmt.Errorf("%w, so give working_directory, repo or fork_from", err)
	}
	tracker, err := w.trackerFor(j, checkpoint)
	if err != nil {
		return Patch{}, err
	}
	shadow := tracker.Shadow
	from, err := patchBase(ctx, shadow, checkpoint, request)
	if err != nil {
		return Patch{}, err
	}
	gitScan := shadow.Scan()
	options := j.diffOptions(checkpoint)
	to, err := tracker.Snapshot(ctx, options, gitScan)
	if err != nil {
		return Patch{}, err
	}
	files, err := shadow.Compare(ctx, from, to)
	if err != nil {
		return Patch{}, err
	}
	patches := git.PatchRequest{From: from, To: to, All: true, Limit: options.MaxBytes, ForReading: true}
	for i := range files {
		patches.Files = append(patches.Files, &files[i])
	}
	patch, err := joinPatches(ctx, shadow, patches, request.MaxBytes)
	if err != nil {
		return Patch{}, err
	}
	noteFiltered(ctx, j, gitScan, files)
	if shadow.HasSubmodules() {
		patch.LeftOut = append(patch.LeftOut, noteDirtySubmodules(ctx, j, gitScan, nil)...)
	}
	return patch, nil
}

// patchBase returns the commit that the files are compared with, or "" if all of them are new.
func patchBase(ctx context.Context, shadow *git.Shadow, checkpoint job.Checkpoint, request PatchRequest) (string, error) {
	if request.Base == "" && request.IsFork {
		return checkpoint.BaseCommit, nil
	}
	if request.Base == "" {
		return shadow.Head(ctx), nil
	}
	// A clone has only one local branch, so the others are found under origin.
	for _, name := range []string{request.Base, "origin/" + request.Base} {
		if from, err := shadow.Query(ctx, "merge-base", "--", "HEAD", name); err == nil {
			return from, nil
		}
	}
	return "", fmt.Errorf("base %q is no branch, tag or commit that HEAD shares history with", request.Base)
}

// joinPatches joins as many of the files' patches as fit maxBytes.
func joinPatches(ctx context.Context, shadow *git.Shadow, request git.PatchRequest, maxBytes int) (Patch, error) {
	var text strings.Builder
	err := shadow.Patches(ctx, request, func(file *diff.File, part []byte) error {
		if text.Len()+len(part) > maxBytes {
			file.LeftOut = diff.TooLarge
		} else {
			text.Write(part)
		}
		return nil
	})
	if err != nil {
		return Patch{}, err
	}
	patch := Patch{Text: text.String()}
	for _, file := range request.Files {
		if file.LeftOut != "" {
			patch.LeftOut = append(patch.LeftOut, file.Path)
		}
	}
	return patch, nil
}
