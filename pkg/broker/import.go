package broker

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// maxImportTime bounds the storing of an import's blobs. It has to end well before the sweeper may take them for trash.
const maxImportTime = trashGrace * 3 / 4

var errImportTooSlow = job.Errorf(job.Timeout, "an import may take at most %.0f minutes", maxImportTime.Minutes())

// Import is a conversation that begins with a transcript and files from elsewhere, and not with a turn.
type Import struct {
	Address job.Address
	// Replace lets the import take the place of a conversation at that address, which is then deleted with its jobs.
	Replace bool
	// Revision, if set, is the revision that the replaced conversation must be at.
	Revision string
}

// FillFunc stores the blobs of a new conversation under the owners for its UID, and sets its Workspace and its Checkpoint.
// replaced is the conversation that it will take the place of, or nil.
type FillFunc func(ctx context.Context, fresh, replaced *job.Conversation) error

// CheckImport fails if Import would refuse that import now. It returns the conversation that would be replaced, or nil.
func (b *Broker) CheckImport(ctx context.Context, wanted Import) (*job.Conversation, error) {
	caller := wanted.Address.Caller
	counts, err := b.store.Counts(ctx, storedCounter(caller), conversationsCounter(caller))
	if err != nil {
		return nil, job.AsError(err, job.StoreError)
	}
	t := newTxn(ctx, b, map[string]bool{}, nil)
	if old := t.conversation(wanted.Address); isListed(old) {
		counts[0] -= t.storedBy(old)
	}
	limits := b.options
	t.atLimit[storedCounter(caller)] = limits.CallerBytes > 0 && counts[0] >= int64(limits.CallerBytes)
	t.atLimit[conversationsCounter(caller)] = limits.CallerConversations > 0 && counts[1] >= int64(limits.CallerConversations)
	replaced, err := t.checkImport(wanted)
	if t.readErr != nil {
		return nil, job.AsError(t.readErr, job.StoreError)
	}
	return replaced, err
}

// checkImport returns the conversation that an import replaces, or nil.
func (t *txn) checkImport(wanted Import) (*job.Conversation, error) {
	old := t.conversation(wanted.Address)
	if !isListed(old) {
		old = nil // An expired one has nothing left to lose.
	}
	id := wanted.Address.ID
	switch {
	case t.atLimit[storedCounter(wanted.Address.Caller)]:
		return nil, job.Errorf(job.QuotaExceeded,
			"the import would take you past %d MiB stored (SHIM_MAX_STORED_MB): reset the contexts that you no longer need",
			t.broker.options.CallerBytes>>20)
	case old == nil:
		return nil, t.checkLimits(&Submission{Conversation: wanted.Address}, nil)
	case !wanted.Replace:
		return nil, fmt.Errorf("you have a conversation %q already: add --replace to put this in its place, or give another --context", id)
	case len(old.Jobs) > 0:
		return nil, job.Errorf(job.Busy, "the conversation %q has the unfinished job %s: wait for that, or stop it", id, old.Jobs[0])
	case wanted.Revision != "" && wanted.Revision != old.Checkpoint.Revision:
		return nil, fmt.Errorf("the conversation %q has gone on since this session left it, and replacing it would lose those turns: "+
			"give another --context, or reset it first", id)
	}
	return old, nil
}

// Import creates a conversation in one commit, once fill has stored its blobs. After any error but store.ErrUncertain,
// nothing has changed and the blobs are gone. If the process dies, the sweeper deletes them.
func (b *Broker) Import(ctx context.Context, wanted Import, fill FillFunc) (*job.Conversation, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxImportTime, errImportTooSlow)
	defer cancel()
	replaced, err := b.CheckImport(ctx, wanted)
	if err != nil {
		return nil, err
	}
	// The import counts as a turn, since a conversation without one is deleted when a job ends in it.
	fresh := &job.Conversation{Address: wanted.Address, UID: job.NewToken(), Turns: 1}
	if replaced != nil {
		fresh.Turns += replaced.Turns
	}
	trash, err := b.markAsTrash(ctx, fresh.UID)
	if err != nil {
		return nil, job.AsError(err, job.StoreError)
	}
	err = fill(ctx, fresh, replaced)
	if err == nil {
		fresh.Checkpoint.Revision = job.NewToken()
		err = b.commitImport(ctx, wanted, pendingImport{fresh: fresh, replaced: replaced, trash: trash})
	}
	if err != nil && !errors.Is(err, store.ErrUncertain) {
		b.discard(ctx, fresh.UID)
	}
	if err != nil {
		return nil, err
	}
	if replaced != nil {
		b.collectNow(ctx, append(heldBy(replaced), replaced.UID)...)
	}
	return fresh, nil
}

// pendingImport is an import whose blobs have been stored.
type pendingImport struct {
	fresh *job.Conversation
	// replaced is the conversation at the address as it was before, or nil.
	replaced *job.Conversation
	// trash is the key that has the blobs deleted, unless the import is committed.
	trash string
}

func (b *Broker) commitImport(ctx context.Context, wanted Import, pending pendingImport) error {
	var refusal error
	err := b.update(ctx, func(t *txn) error {
		refusal = t.addImport(wanted, pending)
		return refusal
	})
	if err == nil || errors.Is(err, refusal) {
		return err
	}
	return fmt.Errorf("%w: %w", &job.Error{Code: job.StoreError}, err)
}

func (t *txn) addImport(wanted Import, pending pendingImport) error {
	t.fetch(backend.IDKey, conversationKey(wanted.Address))
	if string(t.entries[backend.IDKey].Value) != t.broker.storeID {
		return backend.ErrWiped
	}
	if c := t.conversation(wanted.Address); c != nil && c.UID == pending.fresh.UID {
		return nil // An earlier attempt was committed, and its answer was lost.
	}
	old, err := t.checkImport(wanted)
	if err != nil {
		return err
	}
	if old != nil && !isSameState(old, pending.replaced) {
		return job.Errorf(job.Busy, "the conversation %q was used during the import, and is unchanged by it: try again", wanted.Address.ID)
	}
	fresh := new(*pending.fresh)
	fresh.UpdatedAt = t.now
	t.setConversation(wanted.Address, fresh)
	t.cancelledTrash = []string{pending.trash}
	t.importer = wanted.Address.Caller
	return nil
}

// isSameState reports whether neither a turn nor a push has changed a conversation. earlier may be nil.
func isSameState(now, earlier *job.Conversation) bool {
	return earlier != nil && now.UID == earlier.UID && now.Turns == earlier.Turns && reflect.DeepEqual(now.Checkpoint, earlier.Checkpoint)
}

// discard deletes the blobs of an import that has failed, even if its caller has left. The trash key stays, and covers
// both a failure here and a chunk that was still on its way.
func (b *Broker) discard(ctx context.Context, uid string) {
	const patience = time.Minute
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	_ = b.purgeBlobs(ctx, uid)
}
