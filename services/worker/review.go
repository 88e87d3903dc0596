package worker

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/git"
)

// What fits the smallest of the models, with room to read on.
const maxReviewBytes = 400 << 10

// withChanges adds the changes that are to be reviewed to the prompt, so that the agent needs no
// command to see them. If there are none, it gives the job its answer and returns "".
func (t *turn) withChanges(ctx context.Context, prompt string) (string, error) {
	patch, unshown, err := t.changesToReview(ctx)
	if err != nil {
		return "", job.Errorf(job.WorkspaceError, "the changes to review cannot be had: %v", err)
	}
	if patch == "" && len(unshown) == 0 {
		t.outcome.Output = `{"summary":"There are no changes to review. To review commits, give base.","findings":[]}`
		return "", nil
	}
	if len(unshown) > 0 {
		prompt += fmt.Sprintf("\n\nThese changed too, and cannot be shown here, so read them: %q", unshown[:min(len(unshown), maxListed)])
		t.notes = append(t.notes, fmt.Sprintf("The diff of %d paths could not be handed over, or was too large, so the agent was only told their names.", len(unshown)))
	}
	return prompt + "\n\nThe changes:\n\n" + patch, nil
}

// changesToReview returns as much of the patch as fits, and the paths that it leaves out.
func (t *turn) changesToReview(ctx context.Context) (patch string, unshown []string, err error) {
	_, err = t.where().FindTop()
	if err != nil && !t.claim.Conversation.Workspace.Private {
		return "", nil, fmt.Errorf("%w, so give working_directory, repo or fork_from", err)
	}
	if err := t.follow(); err != nil {
		return "", nil, err
	}
	tracker := t.resident.tracker
	request := git.PatchRequest{All: true, Limit: t.changeSource().Limit, ForReading: true}
	if request.From, err = t.reviewBase(ctx, tracker.Shadow); err != nil {
		return "", nil, err
	}
	look := tracker.Shadow.Look()
	if request.To, err = tracker.Snapshot(ctx, t.changeSource(), look); err != nil {
		return "", nil, err
	}
	files, err := tracker.Shadow.Compare(ctx, request.From, request.To)
	if err != nil {
		return "", nil, err
	}
	for i := range files {
		request.Files = append(request.Files, &files[i])
	}
	var shown strings.Builder
	err = tracker.Shadow.Patches(ctx, request, func(file *diff.File, part []byte) error {
		if shown.Len()+len(part) > maxReviewBytes {
			file.LeftOut = diff.TooLarge
		} else {
			shown.Write(part)
		}
		return nil
	})
	t.noteFiltered(ctx, look, files)
	files = slices.DeleteFunc(files, func(file diff.File) bool { return file.LeftOut == "" })
	unshown = diff.Paths(files)
	if tracker.Shadow.HasSubmodules() {
		unshown = append(unshown, t.noteDirtySubmodules(ctx, look, nil)...)
	}
	return shown.String(), unshown, err
}

// reviewBase returns the commit that the files are compared with, or "" if all of them are new.
func (t *turn) reviewBase(ctx context.Context, shadow *git.Shadow) (string, error) {
	base := t.claim.Job.Request.Review.Base
	if base == "" && t.claim.Conversation.Workspace.Private { // for a fork it is all that its conversation has done, committed or not
		return t.memory.BaseCommit, nil
	}
	if base == "" {
		return shadow.Head(ctx), nil
	}
	for _, name := range []string{base, "origin/" + base} { // a clone has only one branch of its own
		if from, err := shadow.Ask(ctx, "merge-base", "--", "HEAD", name); err == nil {
			return from, nil
		}
	}
	return "", fmt.Errorf("base %q is no branch, tag or commit that HEAD shares history with", base)
}
