package run

import (
	"context"
	"strings"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/forge"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/git"
	"github.com/agentshim/agentshim/services/worker/pullrequest"
)

// opener ends a push job with the branch's pull request.
type opener struct {
	job     *Job
	options job.PullRequest
	source  job.Source
	client  forge.Client
}

// newOpener returns nil if the job asks for no pull request. It refuses what it can before anything is pushed.
func newOpener(ctx context.Context, j *Job, remotes git.Remotes, source job.Source) (*opener, error) {
	options := j.Record.Request.Push.PullRequest
	if options == nil {
		return nil, nil
	}
	client, err := remotes.Forge(source.Repo)
	if err == nil && options.Follow != nil && *options.Follow {
		_, err = pullrequest.Patiently(ctx, func() (any, error) { return nil, client.CheckCanFollow(ctx) })
	}
	return &opener{job: j, options: *options, source: source, client: client}, err
}

func (o *opener) open(ctx context.Context, pushed git.PushResult, result *api.PushResult, outcome *broker.Outcome) error {
	evidence := pullrequest.Evidence{
		Commit:        pushed.Commit,
		Verification:  o.job.Conversation.Checkpoint.Verification(),
		HasOthersWork: pushed.HasOthersWork,
	}
	order := pullrequest.Order{PullRequest: o.options, Branch: result.Branch, Target: pushed.Target, Evidence: evidence}
	pull, err := pullrequest.Open(ctx, o.client, order)
	if err != nil {
		return err
	}
	result.URL = pull.URL
	result.Number = pull.Number
	result.Draft = pull.Draft
	if pull.Draft && !evidence.Holds() {
		result.Hint = strings.TrimSpace(result.Hint + " It is a draft, since its files have not passed verify.")
	}
	switch {
	case o.options.Follow == nil:
		return nil
	case !*o.options.Follow:
		outcome.Follow = &job.Follow{FollowTerms: o.terms(pull.Number, result.Branch)}
		outcome.Unfollow = true
		return nil
	}
	outcome.Follow, err = pullrequest.Begin(ctx, o.client, o.terms(pull.Number, result.Branch))
	if err == nil && !pushed.HasOthersWork {
		pullrequest.Hold(outcome.Follow, pushed.Commit)
	}
	return err
}

func (o *opener) terms(number int64, branch string) job.FollowTerms {
	record := o.job.Record
	return job.FollowTerms{
		Conversation:    record.Conversation,
		ConversationUID: o.job.Conversation.UID,
		CallerName:      record.CallerName,
		CallerGroup:     o.options.CallerGroup,
		Access:          record.Request.Access,
		Source:          o.source,
		Branch:          branch,
		Exact:           record.Request.Push.Exact,
		Number:          number,
		Draft:           o.options.Draft,
		MaxCostUSD:      o.options.MaxCostUSD,
	}
}
