package broker

import (
	"context"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// This file has what the broker does for the sake of the first release's processes, which run beside it during an upgrade.

// fencingTokenPrefix tells a claim from one of the first release's. A field of its own would be dropped by that release's gateways.
const fencingTokenPrefix = "2-"

var errRunByFirstRelease = job.Errorf(job.Busy,
	"a worker that has yet to be upgraded is running this conversation's turn: send the call again when that has ended")

func newFencingToken() string { return fencingTokenPrefix + job.NewToken() }

// isRunByFirstRelease reports whether such a worker holds a conversation's job. To end the job, it has to read the conversation
// and the next job, so neither may get a newer format until then.
func (t *txn) isRunByFirstRelease(c *job.Conversation) bool {
	token := t.fencingToken(c)
	return token != "" && !strings.HasPrefix(token, fencingTokenPrefix)
}

// deleteStrayCheckpoints deletes the checkpoints and the accounts of conversations that the first release has deleted,
// since it knows of neither.
func (b *Broker) deleteStrayCheckpoints(ctx context.Context) error {
	return store.EachPage(ctx, b.store, checkpointPrefix, store.End(checkpointPrefix), func(keys []string) error {
		t := newTxn(ctx, b, nil, nil)
		conversationKeys := make([]string, len(keys))
		uids := make([]string, len(keys))
		for i, key := range keys {
			conversationKeys[i], uids[i] = splitCheckpointKey(key)
		}
		t.fetch(conversationKeys...)

		write := store.Txn{ID: store.NewVersion(), Urgent: true, Put: map[string][]byte{}}
		for i, key := range keys {
			if c := load(t, t.conversations, conversationKeys[i]).before; c == nil || c.UID != uids[i] {
				write.Delete = append(write.Delete, key)
				write.Put[collectKey(t.now, uids[i])] = nil
			}
		}
		if t.readErr != nil || len(write.Delete) == 0 {
			return t.readErr
		}
		return b.store.Commit(ctx, write)
	})
}
