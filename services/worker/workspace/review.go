package workspace

import (
	"context"
	"fmt"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/shadow"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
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
	if _, err := w.gitView(j.settings()).FindTop(); err != nil && !request.IsFork && len(j.Sources) == 0 {
		return Patch{}, fmt.Errorf("%w, so give working_directory, repo or fork_from", err)
	}
	tracker, err := w.trackerFor(j, checkpoint)
	if err != nil {
		return Patch{}, err
	}
	view := tracker.Shadow
	from, err := patchBase(ctx, j, view, request)
	if err != nil {
		return Patch{}, err
	}
	gitScan := view.Scan()
	if request.Base != "" {
		gitScan.KeepSubmodules()
	}
	options := j.diffOptions()
	to, err := tracker.Snapshot(ctx, options, gitScan)
	if err == nil && w.copy != nil && request.Base == "" {
		from, err = tracker.Start(ctx, to) // No commit has what the user had not committed.
	}
	if err != nil {
		return Patch{}, err
	}
	files, err := view.Compare(ctx, from, to)
	if err != nil {
		return Patch{}, err
	}
	patches := shadow.PatchRequest{From: from, To: to, Differing: diff.Paths(files), Limit: options.MaxBytes, ForReading: true}
	for i := range files {
		patches.Files = append(patches.Files, &files[i])
	}
	patch, err := joinPatches(ctx, view, patches, request.MaxBytes)
	if err != nil {
		return Patch{}, err
	}
	noteFiltered(ctx, j, gitScan, files)
	if view.HasSubmodules() {
		patch.LeftOut = append(patch.LeftOut, noteDirtySubmodules(ctx, j, gitScan, nil)...)
	}
	return patch, nil
}

// patchBase returns the commit or tree that the files are compared with, or "" if all of them are new.
func patchBase(ctx context.Context, j Job, view *shadow.Shadow, request PatchRequest) (string, error) {
	mounts := view.Mounts()
	if len(mounts) == 0 {
		mounts = []job.Mount{{}} // The top may be a repository all the same.
	}
	commits := map[string]string{}
	var lacking []string
	for _, mount := range mounts {
		commit, found := reviewStart(ctx, view.In(mount), mount, request)
		if !found {
			lacking = append(lacking, mount.Path)
		}
		if err := ensureFiles(ctx, j, view, job.Source{Repo: mount.Base.Repo, Ref: commit}); err != nil {
			return "", err
		}
		commits[mount.Path] = commit
	}
	if len(lacking) == len(mounts) {
		return "", fmt.Errorf("base %q is no branch, tag or commit that HEAD shares history with", request.Base)
	}
	if len(lacking) > 0 {
		j.notef("The repositories %q have no base %q, so they are reviewed as if none were given.", lacking, request.Base)
	}
	return view.Combine(ctx, commits)
}

// reviewStart returns the commit that one repository is compared with. If that lacks the request's base, found is false,
// and the commit is the one that it would have without a base.
func reviewStart(ctx context.Context, view *shadow.Shadow, mount job.Mount, request PatchRequest) (commit string, found bool) {
	if request.Base != "" {
		// A clone has only one local branch, so the others are found under origin.
		for _, name := range []string{request.Base, "origin/" + request.Base} {
			if from, err := view.Query(ctx, "merge-base", "--", "HEAD", name); err == nil {
				return from, true
			}
		}
	}
	if request.IsFork {
		return mount.Base.Commit, request.Base == ""
	}
	return view.Head(ctx), request.Base == ""
}

// ensureFiles fetches the files of an older commit, which a partial clone lacks.
func ensureFiles(ctx context.Context, j Job, view *shadow.Shadow, source job.Source) error {
	if source.Repo == "" || source.Ref == "" || view.HasFilesOf(ctx, source.Ref+"^{tree}") {
		return nil
	}
	return j.Remotes.FetchBase(ctx, source, view)
}

// joinPatches joins as many of the files' patches as fit maxBytes.
func joinPatches(ctx context.Context, view *shadow.Shadow, request shadow.PatchRequest, maxBytes int) (Patch, error) {
	var text strings.Builder
	err := view.Patches(ctx, request, func(file *diff.File, part []byte) error {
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
