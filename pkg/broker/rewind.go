package broker

import (
	"context"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/recap"
)

// FilesNotRewound is for the caller who goes back to an earlier turn in a folder of their own.
const FilesNotRewound = "Only the conversation went back, since its files are in a folder of yours. " +
	"To undo a turn there, call apply_changes with its job and reverse."

const filesAheadNotice = "Later turns were taken out of this conversation, but the files are as those turns left them."

// Rewind makes a conversation go on from after one of its last turns, and returns it. It deletes nothing and reuses no turn's
// number, so a rewind to one of the later turns undoes it.
func (b *Broker) Rewind(ctx context.Context, address job.Address, turn int) (*job.Conversation, error) {
	var c *job.Conversation
	err := b.update(ctx, func(t *txn) error {
		c = t.conversation(address)
		switch {
		case !isListed(c):
			return ErrNotFound
		case len(c.Jobs) > 0:
			return job.Errorf(job.Busy, "job %s of this conversation has not ended: wait for it, or stop it", c.Jobs[0])
		}
		earlier, err := t.backTo(c, turn)
		if err != nil {
			return err
		}
		earlier.Pushes = c.Checkpoint.Pushes
		earlier.PushedCommits = c.Checkpoint.PushedCommits
		earlier.Applied = c.Checkpoint.Applied
		earlier.Undone = withTurnsUndone(earlier.Undone, turn, c.Turns)
		earlier.Revision = job.NewToken()

		// As after a compaction, the later turns' packs count and stay for as long as their checkpoints do.
		t.account(c).Extra += max(treeBytes(c.Checkpoint.Chains())-treeBytes(earlier.Chains()), 0)
		c.Compactions = slices.Concat(c.Compactions, []int{turn + 1, c.Turns + 1})
		slices.Sort(c.Compactions)
		c.Compactions = slices.Compact(c.Compactions)
		t.collectAt(t.now, c)
		c.Checkpoint = earlier
		c.UpdatedAt = t.now
		return nil
	})
	return c, err
}

// backTo returns the checkpoint with which a conversation, or a fork of it, goes on from after that turn.
func (t *txn) backTo(c *job.Conversation, turn int) (job.Checkpoint, error) {
	earlier, isKept := t.checkpointAfter(c, turn)
	switch {
	case !isKept:
		return job.Checkpoint{}, &TurnNotKeptError{Turn: turn, Turns: c.Turns}
	case earlier.Unsaved || len(earlier.Bases) < len(c.Checkpoint.Bases):
		return job.Checkpoint{}, job.Errorf(job.StoreError, "turn %d could not be saved: choose another", turn)
	case c.Workspace.Directory == "" || turn == c.Turns && len(c.Checkpoint.Undone) == 0:
		return earlier, nil
	}
	// A folder of the user's is never put back, so what is known of its files stays as it is.
	earlier.Changes = c.Checkpoint.Changes
	earlier.BaseCommit = c.Checkpoint.BaseCommit
	earlier.Tree = c.Checkpoint.Tree
	earlier.Notice = filesAheadNotice
	return earlier, nil
}

// withTurnsUndone adds the turns after one, up to the last. Only a recap needs them, so it drops those that are too old for that.
func withTurnsUndone(undone []int, after, last int) []int {
	undone = slices.Clone(undone)
	for turn := after + 1; turn <= last; turn++ {
		undone = append(undone, turn)
	}
	return undone[max(len(undone)-recap.MaxJobs, 0):]
}
