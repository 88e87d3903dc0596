package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/agentshim/agentshim/pkg/job"
)

func followErrand(conversationUID, repo string, number int64) string {
	return "follow-" + hash(fmt.Sprintf("%s %q %d", conversationUID, repo, number))
}

// follow begins or ends the errand of a pull request. If there is one, it gets the new terms and keeps its progress.
func (t *txn) follow(wanted job.Follow, ends bool) {
	id := followErrand(wanted.ConversationUID, wanted.Source.Repo, wanted.Number)
	if ends {
		t.setErrand(id, nil)
		return
	}
	queue := job.WorkerQueue(wanted.Conversation.Agent)
	if earlier := t.errand(id); earlier != nil {
		terms := wanted.FollowTerms
		wanted = *earlier.Follow
		wanted.FollowTerms = terms
		wanted.Paused = false
		wanted.Rounds = 0
		queue = earlier.Queue
	}
	wanted.ActiveAt = t.now
	// With the token gone, whoever is at work on the errand cannot put the old terms back.
	t.setErrand(id, &job.Errand{ID: id, Queue: queue, Due: t.now, Follow: &wanted})
}

// Followed returns the conversation that follows a pull request, or nil if that has expired or been reset.
func (b *Broker) Followed(ctx context.Context, follow *job.Follow) (*job.Conversation, error) {
	conversation, err := b.Conversation(ctx, follow.Conversation)
	if errors.Is(err, ErrNotFound) || err == nil && (conversation.Expired || conversation.UID != follow.ConversationUID) {
		return nil, nil
	}
	return conversation, err
}

// Following returns how the pull request that a conversation has last pushed to is followed, or nil if it is not.
func (b *Broker) Following(ctx context.Context, c *job.Conversation) (*job.Follow, error) {
	if c.Published == nil || c.Published.Number == 0 {
		return nil, nil
	}
	t := newTxn(ctx, b, nil, nil)
	errand := t.errand(followErrand(c.UID, c.Published.Repo, c.Published.Number))
	if errand == nil {
		return nil, t.readErr
	}
	return errand.Follow, nil
}
