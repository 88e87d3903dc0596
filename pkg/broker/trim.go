package broker

import (
	"context"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
)

// To trim a conversation is to delete a part of its blobs, by mark and sweep. That is rare: it follows a compaction, a lost turn,
// and the end of a fork or of a fork's source.
//
// The blobs are listed first, and the records are read afterwards. Whatever a later turn or fork refers to is then either
// marked from those records, or newer than the listing.

// listings are the blobs of a conversation's owners at one time.
type listings struct {
	byOwner map[string]blob.Listing
	madeAt  time.Time
	// jobUID is that of the job whose worker may have been storing some of them, or "".
	jobUID string
}

func (b *Broker) list(ctx context.Context, owners []string) (listings, error) {
	listed := listings{byOwner: map[string]blob.Listing{}, madeAt: time.Now()}
	for _, owner := range owners {
		listing, err := b.blobs.List(ctx, owner)
		if err != nil {
			return listings{}, err
		}
		listed.byOwner[owner] = listing
	}
	return listed, nil
}

// sweep deletes the listed blobs that are not marked, and returns the size of those that their owners keep.
func (l listings) sweep(ctx context.Context, marked *marker) (int64, error) {
	var size int64
	for owner, listing := range l.byOwner {
		kept := marked.ownedBy(owner)
		for _, ref := range kept {
			size += ref.Size
		}
		if err := listing.DeleteExcept(ctx, kept); err != nil {
			return 0, err
		}
	}
	return size, nil
}

// trimDeleted deletes those blobs of a deleted conversation that its forks do not hold, and counts the rest against its caller.
func (c *collector) trimDeleted(ctx context.Context, uid string) error {
	b := c.broker
	listed, err := b.list(ctx, ownersOf(uid))
	if err != nil {
		return err
	}
	seen := newTxn(ctx, b, nil, nil)
	seen.fetch(accountKey(uid))
	if seen.readErr != nil {
		return seen.readErr
	}
	marked := newMarker(b)
	if err := marked.markHeld(ctx, uid); err != nil {
		return err
	}
	kept, err := listed.sweep(ctx, marked)
	if err != nil {
		return err
	}
	return b.update(ctx, func(t *txn) error { return t.setExtra(seen, uid, kept) })
}

// trimLiving deletes the packs that neither a conversation's checkpoints nor its forks hold, and lets go of what it has inherited
// and no longer needs. Its change sets all stay, since its finished jobs refer to them.
func (c *collector) trimLiving(ctx context.Context, uid string) error {
	b := c.broker
	listed, err := c.listBetweenTurns(ctx, uid)
	if err != nil {
		return err
	}
	seen := newTxn(ctx, b, nil, nil)
	conversation := seen.conversationOf(uid)
	if conversation == nil {
		return orNotNow(seen.readErr)
	}
	heads := treeHeads(conversation.Checkpoint, seen.earlierCheckpoints(conversation))
	if seen.readErr != nil {
		return seen.readErr
	}

	marked := newMarker(b)
	if err := marked.mark(ctx, b.options.PackLinks, heads...); err != nil {
		return err
	}
	inherited, err := stillInherited(ctx, conversation.Inherited, marked)
	if err != nil {
		return err
	}
	if err := marked.markHeld(ctx, uid); err != nil {
		return err
	}
	kept, err := listed.sweep(ctx, marked)
	if err != nil {
		return err
	}

	counted := treeBytes(conversation.Checkpoint.Chains()) - treeBytes(inherited.Chains)
	return b.update(ctx, func(t *txn) error {
		current := t.conversationOf(uid)
		if current == nil || current.Checkpoint.Revision != conversation.Checkpoint.Revision {
			return errNotNow // what was kept may include a later turn
		}
		current.Inherited = inherited
		return t.setExtra(seen, uid, kept-counted)
	})
}

// listBetweenTurns lists a conversation's packs. What a running turn has stored is in no checkpoint yet,
// so the listing is put by until that turn has ended. Waiting for a time with no turn at all might take for ever.
func (c *collector) listBetweenTurns(ctx context.Context, uid string) (listings, error) {
	if c.waiting == nil {
		return listings{}, errNotNow
	}
	listed, wasWaiting := c.waiting.Get(uid)
	if !wasWaiting {
		var err error
		listed, err = c.broker.list(ctx, []string{TranscriptOwner(uid), WorkspaceOwner(uid)})
		if err != nil {
			return listings{}, err
		}
	}
	t := newTxn(ctx, c.broker, nil, nil)
	conversation := t.conversationOf(uid)
	if conversation == nil {
		return listings{}, orNotNow(t.readErr)
	}
	running := t.jobUnderWay(conversation)
	if t.readErr != nil {
		return listings{}, t.readErr
	}
	if !wasWaiting {
		listed.jobUID = running
	}
	if running != "" && running == listed.jobUID {
		c.waiting.Add(uid, listed)
		return listings{}, errNotNow
	}
	c.waiting.Remove(uid)
	return listed, nil
}

// jobUnderWay returns the UID of a conversation's job if a worker holds that, or if it has saved a step. Otherwise it returns "".
func (t *txn) jobUnderWay(c *job.Conversation) string {
	if len(c.Jobs) == 0 {
		return ""
	}
	if j := t.job(c.Jobs[0]); j != nil && (j.State.Leased() || j.Step != nil) {
		return j.UID
	}
	return ""
}

// fencingToken returns that of the claim on a conversation's job, or "" if no worker holds one.
func (t *txn) fencingToken(c *job.Conversation) string {
	if len(c.Jobs) == 0 {
		return ""
	}
	if j := t.job(c.Jobs[0]); j != nil && j.State.Leased() {
		return j.FencingToken
	}
	return ""
}

func orNotNow(err error) error {
	if err != nil {
		return err
	}
	return errNotNow
}

// setExtra corrects an account that is still as it was seen. Otherwise the figure may be out of date, and it fails with errNotNow.
func (t *txn) setExtra(seen *txn, uid string, extra int64) error {
	key := accountKey(uid)
	found := load(t, t.accounts, key).after
	if found == nil || t.entries[key].Version != seen.entries[key].Version {
		return errNotNow
	}
	found.Extra = extra
	found.UpdatedAt = t.now
	return nil
}

// treeHeads returns the heads of all the chains of packs that a conversation can go on from.
func treeHeads(last job.Checkpoint, earlier []job.Checkpoint) []*blob.Ref {
	var heads []*blob.Ref
	for _, checkpoint := range append(earlier, last) {
		chains := checkpoint.Chains()
		for _, tree := range chains.Trees() {
			heads = append(heads, tree.Head)
		}
	}
	for _, session := range last.History.Earlier {
		heads = append(heads, session.Transcript.Head)
	}
	if setAside := last.History.SetAside; setAside != nil {
		heads = append(heads, setAside.Transcript.Head)
	}
	return heads
}

func treeBytes(chains job.Chains) int64 { return chains.Stored() - chains.Changes.Stored }

// stillInherited returns the part of an inheritance that a conversation needs, given the packs that its own checkpoints reach.
func stillInherited(ctx context.Context, inherited job.Inheritance, reached *marker) (job.Inheritance, error) {
	for _, tree := range inherited.Chains.Trees() {
		if !reached.has(tree.Head) {
			*tree = job.Chain{}
		}
	}
	needed := newMarker(reached.broker)
	if err := needed.markChains(ctx, inherited.Chains); err != nil {
		return job.Inheritance{}, err
	}
	inherited.From = slices.DeleteFunc(slices.Clone(inherited.From), func(ancestor string) bool {
		return !slices.ContainsFunc(ownersOf(ancestor), needed.hasAnyOf)
	})
	if len(inherited.From) == 0 {
		return job.Inheritance{}, nil
	}
	return inherited, nil
}
