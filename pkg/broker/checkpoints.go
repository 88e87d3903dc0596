package broker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/record"
	"github.com/agentshim/agentshim/pkg/store"
)

// keptTurns is how many of a conversation's last turns it keeps the checkpoints of.
const keptTurns = 20

// turnRecord is a conversation's checkpoint as it was after one turn. A conversation has a ring of keptTurns keys for them.
// The commit that ends a turn thus overwrites the oldest without reading it, and the conversation's own record stays small.
type turnRecord struct {
	Turn       int            `json:"turn"`
	Checkpoint job.Checkpoint `json:"checkpoint"`
}

func checkpointKey(c *job.Conversation, turn int) string {
	address := strings.TrimPrefix(conversationKey(c.Address), conversationPrefix)
	return checkpointPrefix + address + "/" + c.UID + "/" + strconv.Itoa(turn%keptTurns)
}

// splitCheckpointKey returns the key and the UID of a checkpoint's conversation.
func splitCheckpointKey(key string) (conversationKey, uid string) {
	withoutTurn := strings.TrimSuffix(key, "/"+lastPart(key))
	uid = lastPart(withoutTurn)
	address := strings.TrimSuffix(strings.TrimPrefix(withoutTurn, checkpointPrefix), "/"+uid)
	return conversationPrefix + address, uid
}

// checkpointKeys returns the keys of the ring that a conversation may have written.
func checkpointKeys(c *job.Conversation) []string {
	keys := make([]string, min(c.Turns, keptTurns))
	for i := range keys {
		keys[i] = checkpointKey(c, c.Turns-i)
	}
	return keys
}

// stageCheckpoints adds the checkpoint after each turn that ends to the write. A turn that was lost leaves that of its last step.
func (t *txn) stageCheckpoints(write *store.Txn) error {
	for _, e := range t.jobs {
		var turn *job.Job
		switch {
		case isFallingBack(e):
			turn = e.before // it ends here for the conversation that it leaves
		case isEnding(e) && e.after.Turn > 0:
			turn = e.after
		default:
			continue
		}
		c := t.conversation(turn.Conversation)
		if !isListed(c) || c.UID != turn.ConversationUID {
			continue
		}
		encoded, err := record.Encode(&turnRecord{Turn: turn.Turn, Checkpoint: detach(c.Checkpoint)})
		if err != nil {
			return err
		}
		write.Put[checkpointKey(c, turn.Turn)] = encoded
	}
	return nil
}

// CheckpointAfter returns a conversation's checkpoint as it was after one of its last 20 turns, without the pushes.
// Its blobs are kept until 20 later turns have ended. It fails with ErrNotFound for any other turn,
// and for one that ran in the source of a fork or under the first release.
func (b *Broker) CheckpointAfter(ctx context.Context, address job.Address, turn int) (job.Checkpoint, error) {
	c, err := b.Conversation(ctx, address)
	if err != nil {
		return job.Checkpoint{}, err
	}
	t := newTxn(ctx, b, nil, nil)
	checkpoint, isKept := t.checkpointAfter(c, turn)
	if !isKept {
		return job.Checkpoint{}, cmp.Or(t.readErr, ErrNotFound)
	}
	return checkpoint, nil
}

func (t *txn) checkpointAfter(c *job.Conversation, turn int) (_ job.Checkpoint, isKept bool) {
	found := load(t, edits[turnRecord]{}, checkpointKey(c, turn)).before
	if found == nil || found.Turn != turn || !containsAll(heldBy(c), baseOwners(found.Checkpoint)) {
		return job.Checkpoint{}, false
	}
	return found.Checkpoint, true
}

// TurnNotKeptError means that a conversation cannot go back to a turn.
type TurnNotKeptError struct {
	Turn int
	// Turns is how many the conversation has had.
	Turns int
}

func (e *TurnNotKeptError) Error() string {
	return fmt.Sprintf("turn %d is not kept: the conversation has had %d, and keeps the last %d that have ended in it. "+
		"Those of a fork's source, and those from before an upgrade, are not among them", e.Turn, e.Turns, keptTurns)
}

// earlierCheckpoints returns all the checkpoints in a conversation's ring.
func (t *txn) earlierCheckpoints(c *job.Conversation) []job.Checkpoint {
	keys := checkpointKeys(c)
	t.fetch(keys...)
	var checkpoints []job.Checkpoint
	for _, key := range keys {
		if found := load(t, edits[turnRecord]{}, key).before; found != nil {
			checkpoints = append(checkpoints, found.Checkpoint)
		}
	}
	return checkpoints
}

// setCheckpoint replaces a conversation's checkpoint, and calls the collector if blobs may have been left behind.
func (t *txn) setCheckpoint(c *job.Conversation, next job.Checkpoint) {
	previous := c.Checkpoint
	c.Checkpoint = next
	if next.Answered {
		c.Recap = c.Recap.WithoutTurns() // the transcript has them now
	}

	if superseded := supersededBytes(previous.Chains(), next.Chains()); superseded > 0 {
		c.Compactions = append(slices.Clone(c.Compactions), c.Turns)
		t.account(c).Extra += superseded // the earlier turns' checkpoints still hold them
		t.collectAt(t.now, c)
	}
	// A save that failed, and a turn that was set aside, leave blobs that nothing refers to.
	if next.Unsaved || previous.History.SetAside != nil {
		t.collectAt(t.now, c)
	}
}

// collectOutlivedChains calls the collector if the turn that ends overwrites the last checkpoint from before a compaction.
func (t *txn) collectOutlivedChains(c *job.Conversation) {
	isOutlived := func(compaction int) bool { return c.Turns-keptTurns >= compaction-1 }
	if slices.ContainsFunc(c.Compactions, isOutlived) {
		c.Compactions = slices.DeleteFunc(slices.Clone(c.Compactions), isOutlived)
		t.collectAt(t.now, c)
	}
}

// supersededBytes returns the size of the trees' chains that the next checkpoint does not go on from.
func supersededBytes(previous, next job.Chains) int64 {
	var total int64
	nextTrees := next.Trees()
	for i, old := range previous.Trees() {
		if !goesOnFrom(*old, *nextTrees[i]) {
			total += old.Stored
		}
	}
	return total
}

// goesOnFrom reports whether a chain has an earlier one in it, given that a save adds at most one pack.
// It decides only when the collector comes and what is counted, never what is deleted.
func goesOnFrom(earlier, chain job.Chain) bool {
	isLonger := chain.Packs > earlier.Packs && chain.Stored > earlier.Stored
	isSame := earlier.Head != nil && chain.Head != nil && chain.Head.Equal(*earlier.Head)
	return isLonger || isSame
}
