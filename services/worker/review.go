package worker

import (
	"context"
	"fmt"
	"strings"

	"github.com/agentshim/agentshim/pkg/diff"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/git"
)

// What fits the smallest of the models, with room to read on.
const maxReviewBytes = 400 << 10

// withChanges adds the changes that are to be reviewed to the prompt, so that the agent needs no
// command to see them. If there are none, it gives the job its answer and returns "".
func (t *turn) withChanges(ctx context.Context, prompt string) (string, error) {
	changes, err := t.changesToReview(ctx)
	if err != nil {
		return "", job.Errorf(job.WorkspaceError, "there is nothing to review: %v", err)
	}
	if len(changes.Paths()) == 0 {
		t.outcome.Output = `{"summary":"There are no changes to review. To review commits, give base.","findings":[]}`
		return "", nil
	}
	var patch strings.Builder
	unshown := changes.TooLarge
	for _, change := range changes.Changes {
		part := (&diff.Set{Changes: []diff.Change{change}}).Patch()
		if header, _, isBinary := strings.Cut(part, "\nGIT binary patch\n"); isBinary {
			part = header + "\nBinary files differ\n"
		}
		if patch.Len()+len(part) > maxReviewBytes {
			unshown = append(unshown, change.Path)
		} else {
			patch.WriteString(part)
		}
	}
	if len(unshown) > 0 {
		prompt += fmt.Sprintf("\n\nThese files changed too, and are too large to show, so read them: %q", unshown[:min(len(unshown), maxListed)])
		t.notes = append(t.notes, fmt.Sprintf("The diff of %d files was too large to hand over, so the agent was only told their names.", len(unshown)))
	}
	return prompt + "\n\nThe changes:\n\n" + patch.String(), nil
}

func (t *turn) changesToReview(ctx context.Context) (changes diff.Set, err error) {
	where := t.where()
	_, err = where.FindTop()
	isFork := t.claim.Context.Place.Private
	if err != nil && !isFork {
		return changes, fmt.Errorf("%w, so give working_directory, repo or fork_from", err)
	}
	shadow, err := git.NewShadow(t.key.Launcher.Settings, where)
	if err != nil {
		return changes, err
	}
	// For a fork it is all that its conversation has done, committed or not.
	from := t.memory.BaseCommit
	if base := t.claim.Job.Request.Review.Base; base != "" {
		if from, err = shadow.Ask(ctx, "merge-base", "--", "HEAD", base); err != nil {
			from, err = shadow.Ask(ctx, "merge-base", "--", "HEAD", "origin/"+base) // a clone has only one branch of its own
		}
		if err != nil {
			return changes, fmt.Errorf("base %q is no branch, tag or commit that HEAD shares history with", base)
		}
	} else if !isFork {
		from, _ = shadow.Ask(ctx, "rev-parse", "--verify", "--quiet", "HEAD") // in a new repository, all is new
	}
	now, err := shadow.Snapshot(ctx)
	if err != nil {
		return changes, err
	}
	return shadow.Changes(ctx, from, now, t.diffLimit())
}
