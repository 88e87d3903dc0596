package pullrequest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/forge"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/git"
)

const (
	// A quiet pull request is looked at after this share of the time that it has been quiet for, up to maxSlowdown intervals.
	quietShare  = 60
	maxSlowdown = 15
)

// Begin returns the errand's state for a pull request that has just been opened or updated. What has been said so far is no news.
func Begin(ctx context.Context, client forge.Client, terms job.FollowTerms) (*job.Follow, error) {
	comments, err := Patiently(ctx, func() ([]forge.Comment, error) { return client.Comments(ctx, terms.Number) })
	if err != nil {
		return nil, err
	}
	follow := &job.Follow{FollowTerms: terms}
	for _, comment := range comments {
		follow.Seen = append(follow.Seen, comment.ID)
	}
	return follow, nil
}

// Follower does the errands of a job.WorkerQueue.
type Follower struct {
	Broker *broker.Broker
	// Remotes have the worker's own settings, and no caller's access.
	Remotes git.Remotes
}

// Do is a broker.ErrandFunc.
func (f Follower) Do(ctx context.Context, errand job.Errand) (*job.Errand, error) {
	if errand.Follow == nil {
		return nil, errors.New("a newer agentshim has left this errand")
	}
	follow := new(*errand.Follow)
	follow.Seen = slices.Clone(follow.Seen)
	goesOn, err := f.look(ctx, follow)
	if refusal, ok := errors.AsType[*forge.Error](err); ok && !refusal.RetryAt.IsZero() {
		return nil, &broker.Postponement{Cause: err, Until: refusal.RetryAt}
	}
	if err != nil || !goesOn {
		return nil, err
	}
	errand.Follow = follow
	errand.Due = time.Now()
	if follow.Round != nil {
		errand.Queue = job.GatewayQueue
		return &errand, nil
	}
	interval := f.Remotes.Settings.FollowInterval.Duration
	errand.Due = errand.Due.Add(min(max(time.Since(follow.ActiveAt)/quietShare, interval), maxSlowdown*interval))
	return &errand, nil
}

// look ends the round that is under way, if any, and begins the next if there is news.
func (f Follower) look(ctx context.Context, follow *job.Follow) (goesOn bool, err error) {
	remotes := f.Remotes
	remotes.Access = follow.Access
	client, err := remotes.Forge(follow.Source.Repo)
	if err != nil {
		return false, err
	}
	pull, err := client.Get(ctx, follow.Number)
	if err != nil || !pull.IsOpen {
		return false, err
	}
	// This is read second, so that it knows of any push of ours that the pull request shows.
	conversation, err := f.Broker.Followed(ctx, follow)
	if conversation == nil {
		return false, err
	}
	if round := follow.Round; round != nil {
		noteOwnCommit(follow, conversation, round.Reply.Commit)
		follow.Round = nil
		follow.ActiveAt = time.Now()
		return !round.Reply.IsLast, reply(ctx, client, follow.Number, round)
	}
	if len(conversation.Jobs) > 0 || follow.Paused && conversation.Turns == follow.Turns {
		return true, nil
	}
	noteOwnCommit(follow, conversation, pull.Head)
	follow.Round, err = newsReader{client: client, remotes: remotes, follow: follow, pull: pull}.nextRound(ctx)
	return true, err
}

// noteOwnCommit keeps a commit from being news if the conversation has pushed it, with exactly its own files.
func noteOwnCommit(follow *job.Follow, conversation *job.Conversation, commit string) {
	isOwn := slices.ContainsFunc(conversation.Checkpoint.Pushes, func(push job.PushRecord) bool {
		return push.Commit == commit && push.Own == ""
	})
	if isOwn {
		Hold(follow, commit)
	}
}

// Hold notes that a commit of the branch has exactly the conversation's files.
func Hold(follow *job.Follow, commit string) {
	follow.Holds = commit
	if id := "commit-" + commit; !slices.Contains(follow.Seen, id) {
		follow.Seen = append(follow.Seen, id)
	}
}

// reply looks first, since a worker may have died just after it had posted.
func reply(ctx context.Context, client forge.Client, number int64, round *job.Round) error {
	comments, err := client.Comments(ctx, number)
	isPosted := slices.ContainsFunc(comments, func(comment forge.Comment) bool { return strings.HasPrefix(comment.Body, replyMark(round)) })
	if err != nil || isPosted {
		return err
	}
	return client.Say(ctx, number, replyMarkdown(round))
}
